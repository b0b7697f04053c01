"""Run the microcircuit on one process and on several ranks: compare their files, and give time, memory and traffic."""

import argparse
import filecmp
import json
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODEL = Path(__file__).resolve().parents[1] / "configs" / "microcircuit.yaml"
MPIEXEC = Path(sys.executable).with_name("mpiexec")
# Steps that compile or load the kernels, and are not timed.
FIRST_STEPS = 100


def as_rank(scale, duration):
    """Each rank leaves its figures in the working folder."""
    import petapy
    from petapy.parallel.joining import join_world

    world, began = join_world(), time.perf_counter()
    changes = {"vars.scale": scale, "vars.duration": duration}
    with petapy.load(MODEL, set=changes, output="output", mpi=True, backend="cpu", threads=1) as column:
        column.step(FIRST_STEPS)
        ready, first_time = time.perf_counter(), column.time
        column.step(round(duration * FIRST_STEPS / first_time) - FIRST_STEPS)
        seconds = (time.perf_counter() - ready) * 1000 / (column.time - first_time)
        column.run()
    figures = {
        "ready in s": round(ready - began, 1),
        "s per simulated s": round(seconds, 3),
        "peak MiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "messages and bytes sent": world.traffic(),
    }
    Path(f"rank{world.rank}.json").write_text(json.dumps(figures))


def run(folder, name, launcher, options):
    """Every run has the same folder, since its record holds the path. Gives where its output was moved."""
    sizes = ["--scale", str(options.scale), "--duration", str(options.duration)]
    subprocess.run(
        [*map(str, launcher), sys.executable, __file__, "--as-rank", *sizes], cwd=folder, check=True
    )
    for path in sorted(folder.glob("rank*.json")):
        print(f"{name}, {path.stem}: {path.read_text()}", flush=True)
        path.unlink()
    return (folder / "output").rename(folder / name)


def require_same_files(first, second):
    paths = (x.relative_to(folder) for folder in (first, second) for x in folder.rglob("*") if x.is_file())
    names = sorted({path for path in paths if path.name != "timers.txt"})
    same, different, missing = filecmp.cmpfiles(first, second, names, shallow=False)
    if different or missing or not same:
        sys.exit(f"these files differ: {', '.join(map(str, different + missing))}")
    print(f"All {len(same)} files of spikes and of the checkpoint have the same bytes")


def parser_of_sizes(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--scale", type=float, default=0.1, help="1 is the whole circuit")
    parser.add_argument("--duration", type=float, default=1000, help="in ms")
    return parser


def main():
    parser = parser_of_sizes(__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--mpiexec", type=shlex.split, default=[MPIEXEC], help="the launcher and its options")
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_rank:
        as_rank(options.scale, options.duration)
        return
    with tempfile.TemporaryDirectory() as name:
        folder, launcher = Path(name), [*options.mpiexec, "-n", options.ranks]
        require_same_files(run(folder, "alone", [], options), run(folder, "split", launcher, options))


if __name__ == "__main__":
    main()
