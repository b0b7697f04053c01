"""Check that ten times the steps, or ten times the images, take no more memory. Each run is a process of its own."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CONFIGS = Path(__file__).resolve().parents[1] / "configs"
# Peaks differ by about this much from one run to the next.
ALLOWED_GROWTH = 1.03

STEPPING = """
import sys, petapy
with petapy.load(sys.argv[2], set={"vars.period": 20, "column.nbatch": 2}) as column:
    column.every(7, lambda column: setattr(column["V1"], "activity", column["V1"].activity))
    column.step(1000 * int(sys.argv[1]))
"""

CODING = """
import sys, numpy, petapy

def batches(count):
    random = numpy.random.default_rng(0)
    for _ in range(count * int(sys.argv[1])):
        yield random.normal(size=(8, 32, 32, 3))

coder = petapy.SparseCoder(n_features=16, random_state=0)
"""
FITTING = CODING + "coder.fit(batches(20))"
# What the calls leave for the garbage collector levels off within 100 of them.
PARTIAL_FITTING = CODING + "for batch in batches(100): coder.partial_fit(batch[:1])"
ENCODING = CODING + "for codes in coder.partial_fit(next(batches(1))).transform_batches(batches(20)): pass"


def run_command(updates, **changes):
    settings = {"vars.period": 20, "vars.updates": updates, "column.nbatch": 8, **changes}
    flags = [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]
    return ["-m", "petapy", "run", CONFIGS / "lca.yaml", "-o", "output", *flags]


def more_images(times, folder):
    """One pass over a folder of 500 files, or so many times that."""
    photos = sorted((CONFIGS / "data" / "photos32").iterdir())
    (folder / "photos").mkdir()
    for number in range(500 * times):
        shutil.copyfile(photos[number % len(photos)], folder / "photos" / f"{number}.png")
    return run_command(500 * times // 8, **{"Input.inputPath": folder / "photos", "vars.period": 4})


CASES = {
    "petapy run, steps": lambda times, folder: run_command(60 * times),
    "petapy run, steps, HDF5": lambda times, folder: run_command(
        60 * times, **{"column.outputFormat": "hdf5"}
    ),
    "petapy run, images": more_images,
    "column.step with a callback": lambda times, folder: ["-c", STEPPING, times, CONFIGS / "lca.yaml"],
    "SparseCoder.fit": lambda times, folder: ["-c", FITTING, times],
    "SparseCoder.partial_fit": lambda times, folder: ["-c", PARTIAL_FITTING, times],
    "SparseCoder.transform_batches": lambda times, folder: ["-c", ENCODING, times],
}


def peak_mib(case, times):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        command = [sys.executable, *map(str, CASES[case](times, Path(folder)))]
        child = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            log.seek(0)
            sys.exit(f"{case} failed: {log.read().decode(errors='backslashreplace')[-2000:]}")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="?", default="", help="only the cases whose name contains this")
    words = parser.parse_args().words
    if not (chosen := [case for case in CASES if words in case]):
        parser.error(f"the cases are: {'; '.join(CASES)}")
    print(f"{'Peak memory, MiB':32}{'once':>8}{'ten times':>11}")
    has_grown = False
    for case in chosen:
        peak_mib(case, 1)  # compiles, which takes more memory than any run
        once, ten_times = peak_mib(case, 1), peak_mib(case, 10)
        grows = ten_times > ALLOWED_GROWTH * once
        print(f"{case:32}{once:8.1f}{ten_times:11.1f}{'  GROWS' * grows}", flush=True)
        has_grown |= grows
    return int(has_grown)


if __name__ == "__main__":
    sys.exit(main())
