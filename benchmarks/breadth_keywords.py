"""Time each family of keywords as a whole process beside PetaVision, compare the results, and print a table.

    python benchmarks/breadth_keywords.py --petavision BINARY --keep FOLDER [FAMILY ...]

PetaVision runs once for each model. Its time and its output stay in the folder, and later calls use those.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import MODELS, pvpread
from models.families import FAMILIES

CORES = 2
WANTED_RATIO = 8
HEADING = "| Family | Work | Seconds | PetaVision | Times as fast | Difference |\n|---|---|--:|--:|--:|--:|"
SHORT_FRACTION = 0.04
# An installed package has its bytecode.
ENVIRONMENT = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
NUMBER = re.compile(rb"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")


def seconds_of(command, folder, params):
    """Run a model in a folder that is emptied first."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "data").symlink_to(MODELS / "data")
    (folder / "model.params").write_text(params)
    with (folder / "log.txt").open("w+", errors="backslashreplace") as log:
        start = time.perf_counter()
        if subprocess.call(
            [*command, "-p", "model.params"], cwd=folder, env=ENVIRONMENT, stdout=log, stderr=log
        ):
            log.seek(0)
            sys.exit(f"{shlex.join(command)} failed: {log.read()[-400:].strip()}")
        return time.perf_counter() - start


def petavision_command(binary, mpiexec, split):
    if split == "threads":
        return [binary, "-t", str(CORES)]
    rows, batches = (CORES, 1) if split == "rows" else (1, CORES)
    grid = ["-rows", str(rows), "-columns", "1", "-batchwidth", str(batches)]
    return [*shlex.split(mpiexec), "-n", str(CORES), binary, "-t", "1", *grid]


def kept_run(name, params, split, options):
    """PetaVision's seconds and its output folder, or None if it has not run this model and cannot."""
    folder = options.keep / f"{name}-{split}-{hashlib.sha256(params.encode()).hexdigest()[:8]}"
    record = folder / "seconds.json"
    if not record.exists():
        if not options.petavision:
            return None
        command = petavision_command(options.petavision, options.mpiexec, split)
        record.write_text(json.dumps(seconds_of(command, folder, params)))
        shutil.rmtree(folder / "output" / "Last")
    return json.loads(record.read_text()), folder / "output"


def numbers_in(path):
    """Rows that are each compared as a whole: all frames of a PVP file, or each column of a probe's file."""
    if path.suffix == ".pvp":
        return np.array([frame.values for frame in pvpread.read(path)[1]], float).reshape(1, -1)
    last_lines = path.read_bytes().splitlines()[1:][-1000:]
    return np.array([NUMBER.findall(line) for line in last_lines], float).T


def difference(ours, theirs):
    """The largest over the files that PetaVision wrote, as a share of the norm."""
    shares = []
    for path in [*theirs.glob("*.pvp"), *theirs.glob("*_batchElement_*.txt")]:
        got, wanted = numbers_in(ours / path.name), numbers_in(path)
        if got.shape != wanted.shape or not wanted.any():
            return np.inf
        shares += list(np.linalg.norm(got - wanted, axis=1) / np.linalg.norm(wanted, axis=1).clip(1e-30))
    return np.max(shares)


def row(name, options):
    """A line of the table, and whether the family is fast enough and right."""
    family, ours = FAMILIES[name], [*shlex.split(options.cmd), "-t", str(CORES)]
    params = family.params(options.fraction)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / name
        kept = kept_run(name, params, family.split, options)
        seconds = min(seconds_of(ours, folder, params) for _ in range(options.runs))
        start = f"| `{name}` | {family.work} | {seconds:.2f} |"
        if not kept:
            return f"{start} | | |", True
        their_seconds, theirs = kept
        if family.split_changes_numbers:
            params = family.params(SHORT_FRACTION)
            seconds_of(ours, folder, params)
            _, theirs = kept_run(name, params, "threads", options)
        ratio, differs = their_seconds / seconds, difference(folder / "output", theirs)
    is_right = differs <= family.tolerance
    line = f"{start} {their_seconds:.1f} | {ratio:.1f} | {differs:.0e}{'' if is_right else ', too much'} |"
    return line, is_right and ratio >= WANTED_RATIO


def main(arguments=None, heading=HEADING):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(FAMILIES))
    parser.add_argument("--petavision", metavar="BINARY", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("--mpiexec", default="mpiexec", help="the launcher that PetaVision was built for")
    parser.add_argument("--keep", metavar="FOLDER", type=Path, default=Path("build/petavision-runs"))
    parser.add_argument("--cmd", default=f"{shlex.quote(sys.executable)} -m petapy run")
    parser.add_argument(
        "--runs", type=int, default=2, help="of petapy: the first may compile, and the fastest counts"
    )
    parser.add_argument("--fraction", type=float, default=1.0, help="run only this share of the steps")
    options = parser.parse_args(arguments)
    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"no family is called {', '.join(sorted(unknown))}")
    print(heading)
    failures = 0
    for name in options.families or FAMILIES:
        line, is_good = row(name, options)
        print(line, flush=True)
        failures += not is_good
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
