"""The shipped models `dictionary` and `lca`: their time as whole processes, and how well their dictionaries code.

    python benchmarks/dictionary.py PHOTO... [--lca-output FOLDER] [--set NAME=VALUE]

Give it photographs that neither model has seen. They are cut into tiles like those that both learn from.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import petapy
from petapy import shipped

SIDE, TILES_EACH, THRESHOLD, STRIDE = 32, 32, 0.45, 2


def processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed_run(name, folder, settings):
    """Wall and processor seconds, after a short run that fills the compiler's cache."""
    command = [sys.executable, "-m", "petapy", "run", shipped.models()[name], "--backend", "cpu"]
    command += [f"--set={setting}" for setting in settings]
    subprocess.run(
        [*command, "-o", f"{folder}-warming", "--set=vars.updates=2"], check=True, capture_output=True
    )
    wall, processor = time.perf_counter(), processor_seconds()
    subprocess.run([*command, "-o", folder], check=True, capture_output=True)
    return time.perf_counter() - wall, processor_seconds() - processor


def tiles(paths):
    random = np.random.default_rng(0)
    for path in paths:
        pixels = np.asarray(Image.open(path).convert("RGB"))
        for top, left in random.integers(np.subtract(pixels.shape[:2], SIDE - 1), size=(TILES_EACH, 2)):
            yield pixels[top : top + SIDE, left : left + SIDE]


def energy(folder, images):
    weights = Path(folder) / "Last/Dictionary_W.pvp"
    return -petapy.SparseCoder.from_dictionary(weights, stride=STRIDE, threshold=THRESHOLD).score(images)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", nargs="+", type=Path)
    parser.add_argument("--lca-output", type=Path, help="a finished run of lca, which is then not timed")
    parser.add_argument("--set", action="append", default=[], help="a change to the model dictionary")
    options = parser.parse_args()
    images = np.stack(list(tiles(options.photos)))
    with tempfile.TemporaryDirectory() as scratch:
        folders = {
            "dictionary": Path(scratch, "dictionary"),
            "lca": options.lca_output or Path(scratch, "lca"),
        }
        seconds = {"dictionary": timed_run("dictionary", folders["dictionary"], options.set)}
        if not options.lca_output:
            seconds["lca"] = timed_run("lca", folders["lca"], [])
        energies = {name: energy(folder, images) for name, folder in folders.items()}
    for name, (wall, processor) in seconds.items():
        print(f"{name}: {wall:.1f} s, and {processor:.1f} s of processor time")
    if "lca" in seconds:
        print(f"lca takes {seconds['lca'][0] / seconds['dictionary'][0]:.1f} times as long")
    ours, theirs = energies.values()
    print(f"Mean energy of {len(images)} tiles: {ours:.2f} against {theirs:.2f}, or {ours / theirs - 1:+.2%}")


if __name__ == "__main__":
    main()
