"""Time the COBA network in petapy and in Brian2's C++ standalone mode, one thread each.

Both record every spike. Brian2 needs an environment of its own:

    python -m venv /tmp/brian && /tmp/brian/bin/pip install brian2 'numpy<2.3' setuptools
    python benchmarks/coba.py --brian2 /tmp/brian/bin/python
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from petapy.analysis.spikes import read_spikes

HERE = Path(__file__).resolve().parent
NEURONS = 4000
STEPS_PER_SECOND = 10_000
WANTED_LOOP_RATIO = 2
WANTED_PROCESS_RATIO = 4


class Result(NamedTuple):
    name: str
    # Seconds of processor time, which is what Brian2 reports for its loop.
    loop: float
    # Wall-clock seconds.
    process: float
    spikes: int


def timed(command: list[object], **variables: str) -> tuple[float, str]:
    began = time.perf_counter()
    done = subprocess.run(list(map(str, command)), env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr}")
    return time.perf_counter() - began, done.stdout


def processor_time() -> float:
    """Of all child processes that have ended."""
    return os.times().children_user + os.times().children_system


def run_petapy(name: str, seconds: float, cache: Path) -> Result:
    def run(duration: float, folder: str) -> tuple[float, float]:
        command = [sys.executable, "-m", "petapy", "run", HERE.parent / "configs" / "coba.yaml", "-o", folder]
        command += ["--backend", "cpu", "-t", "1", "--set", f"vars.duration={duration}"]
        before = processor_time()
        process, _ = timed(list(command), PETAPY_CACHE_DIR=str(cache))
        return process, processor_time() - before

    with tempfile.TemporaryDirectory() as folder:
        process, whole = run(1000 * seconds, folder)
        spikes = sum(len(read_spikes(Path(folder, f"{layer}.pvp"))) for layer in "EI")
        _, one_step = run(0.1, folder)
    return Result(name, whole - one_step, process, spikes)


def run_brian2(python: Path, seconds: float) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        process, printed = timed([python, HERE / "coba_brian2.py", seconds, folder])
    found = json.loads(printed.splitlines()[-1])
    return Result(f"Brian2 {found['version']}, with its build", found["loop"], process, found["spikes"])


def best(results: list[Result]) -> Result:
    return results[0]._replace(loop=min(x.loop for x in results), process=min(x.process for x in results))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--brian2", type=Path, metavar="PYTHON", help="the Python of an environment with Brian2"
    )
    parser.add_argument("--seconds", type=float, default=10, help="simulated time (default: 10)")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each, of which the best counts")
    arguments = parser.parse_args()
    if arguments.repeats < 1 or not arguments.seconds > 0:
        parser.error("--seconds and --repeats must be above 0")
    if arguments.brian2 and not arguments.brian2.is_file():
        parser.error(f"there is no {arguments.brian2}")
    seconds, ours, theirs = arguments.seconds, [], []
    with tempfile.TemporaryDirectory() as cache:
        first = run_petapy("petapy", seconds, Path(cache))
        for _ in range(arguments.repeats):
            ours.append(run_petapy("petapy", seconds, Path(cache)))
            theirs += [run_brian2(arguments.brian2, seconds)] if arguments.brian2 else []
    print(f"{'':32}{'µs a step':>10}{'process, s':>12}{'rate, Hz':>10}")
    for name, loop, process, spikes in [best(ours), *([best(theirs)] if theirs else [])]:
        per_step = loop / (seconds * STEPS_PER_SECOND) * 1e6
        print(f"{name:32}{per_step:10.1f}{process:12.2f}{spikes / NEURONS / seconds:10.1f}")
    print(f"petapy's first run, which compiles, took {first.process:.2f} s")
    if not theirs:
        return 0
    loop_ratio, process_ratio = best(theirs).loop / best(ours).loop, best(theirs).process / best(ours).process
    print(f"petapy is {loop_ratio:.1f} times as fast in the loop, and {process_ratio:.1f} times as a process")
    return int(loop_ratio < WANTED_LOOP_RATIO or process_ratio < WANTED_PROCESS_RATIO)


if __name__ == "__main__":
    sys.exit(main())
