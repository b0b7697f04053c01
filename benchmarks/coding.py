"""Time SparseCoder.transform on a wide range of problems, in processor time on one thread.

    python benchmarks/coding.py [--earlier PYTHON] [PROBLEM...]
    python benchmarks/coding.py --scaling

With an earlier petapy, it exits 1 if that is faster on any problem, or finds an energy that is lower by over 0.1%.
With --scaling, it exits 1 if ten times the pixels take over twelve times the time or the memory.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import numpy as np
from PIL import Image
from scipy import ndimage

import petapy

PHOTOGRAPHS = Path(__file__).parent / "models" / "data" / "photos128"
CLOSE_ENOUGH = 1.001
MOST_GROWTH = 12
# The fastest counts, so the first may compile.
REPEATS = 3


class Problem(NamedTuple):
    """The features are "patches" of the photographs, "noise", or "twins": patches in nearly equal fours."""

    count: int
    side: int
    channels: int
    features: int
    patch: int
    stride: int
    threshold: float
    positive: bool
    kind: str = "patches"

    def images(self) -> np.ndarray:
        return photographs(self.count, self.side, self.channels)

    def dictionary(self) -> np.ndarray:
        random = np.random.default_rng(0)
        features = random.normal(size=(self.features, self.patch, self.patch, self.channels))
        if self.kind != "noise":
            sources = photographs(8, 128, self.channels)
            places = random.integers(0, [8, 128 - self.patch, 128 - self.patch], (self.features, 3))
            if self.kind == "twins":
                places = places[np.arange(self.features) // 4]
            patches = [sources[n, y : y + self.patch, x : x + self.patch] for n, y, x in places]
            features = unit(np.array(patches)) + 0.02 * unit(features)
        return unit(features).astype(np.float32)

    def coder(self) -> petapy.SparseCoder:
        settings = {"stride": self.stride, "threshold": self.threshold, "positive": self.positive}
        return petapy.SparseCoder.from_dictionary(
            self.dictionary(), **settings, normalize=None, threads=1, backend="cpu"
        )


PROBLEMS = {
    "tiny patches": Problem(4, 96, 1, 16, 3, 1, 0.3, False),
    "tiny and dense": Problem(4, 96, 1, 12, 3, 1, 0.02, False, "noise"),
    "many channels": Problem(2, 48, 64, 128, 3, 1, 2.0, True),
    "many and dense": Problem(2, 48, 64, 64, 3, 1, 0.5, False, "noise"),
    "stride 3": Problem(4, 96, 3, 96, 9, 3, 0.5, True),
    "stride 8": Problem(4, 128, 3, 384, 16, 8, 0.8, True),
    "no overlap": Problem(8, 128, 3, 128, 8, 8, 0.2, False, "noise"),
    "wide patches": Problem(1, 96, 3, 48, 18, 2, 1.5, True),
    "very sparse": Problem(4, 128, 3, 128, 8, 2, 6.0, True),
    "dense": Problem(4, 64, 3, 32, 8, 2, 0.05, False, "noise"),
    "twins": Problem(4, 64, 3, 64, 8, 2, 0.5, False, "twins"),
    "16 channels": Problem(2, 64, 16, 48, 5, 1, 1.0, False),
    "one large image": Problem(1, 2000, 1, 32, 8, 4, 0.5, False),
}
# The large image, and one with a tenth of its pixels.
SCALING = {"a tenth": PROBLEMS["one large image"]._replace(side=632), "whole": PROBLEMS["one large image"]}


def unit(features: np.ndarray) -> np.ndarray:
    return features / np.sqrt(np.square(features).sum((1, 2, 3), keepdims=True))


def photographs(count: int, side: int, channels: int) -> np.ndarray:
    """Without their coarsest structure. A large one is a mosaic, and many channels are the outputs of filters."""
    tiles = np.stack([np.asarray(Image.open(file), np.float32) for file in sorted(PHOTOGRAPHS.glob("*.png"))])
    tiles -= ndimage.gaussian_filter(tiles, (0, 4, 4, 0))
    if channels == 1:
        tiles = tiles.mean(3, keepdims=True)
    elif channels > 3:
        filters = np.random.default_rng(1).normal(size=(channels, 1, 5, 5, 3))
        outputs = [ndimage.correlate(tiles, weights)[..., 1] for weights in filters]
        tiles = np.abs(np.stack(outputs, -1))
        tiles -= tiles.mean()
    tiles /= tiles.std((1, 2, 3), keepdims=True)
    across = -(-side // 128)
    chosen = tiles[np.arange(count * across * across) % len(tiles)].reshape(
        count, across, across, 128, 128, -1
    )
    return chosen.swapaxes(2, 3).reshape(count, 128 * across, 128 * across, -1)[:, :side, :side].copy()


def measure(problem: Problem) -> dict[str, float]:
    coder, images = problem.coder(), problem.images()
    seconds = np.inf
    for _ in range(REPEATS):
        began = time.process_time()
        codes = coder.transform(images)
        seconds = min(seconds, time.process_time() - began)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    errors = images - coder.inverse_transform(codes, problem.side)
    energy = np.square(errors).sum(dtype=float) / 2 + problem.threshold * np.abs(codes).sum(dtype=float)
    return {"seconds": seconds, "energy": energy, "active": float(np.mean(codes != 0)), "KiB": memory}


def measure_apart(python: str, name: str) -> dict[str, float]:
    return json.loads(subprocess.check_output([python, __file__, "--json", name]))


def compare(names: list[str], earlier: str | None) -> bool:
    holds = True
    for name in names:
        ours = measure(PROBLEMS[name])
        line = f"{name}: {1e3 * ours['seconds']:.0f} ms, {ours['active']:.1%} active, energy {ours['energy']:.6g}"
        if earlier:
            theirs = measure_apart(earlier, name)
            holds &= (
                ours["seconds"] <= theirs["seconds"] and ours["energy"] <= CLOSE_ENOUGH * theirs["energy"]
            )
            line += (
                f"; the earlier takes {theirs['seconds'] / ours['seconds']:.1f}x for {theirs['energy']:.6g}"
            )
        print(line, flush=True)
    return holds


def scale() -> bool:
    # The first run fills the compiler's cache, so that no compiler counts as memory.
    _, small, large = (measure_apart(sys.executable, name) for name in ("a tenth", *SCALING))
    growth = {key: large[key] / small[key] for key in ("seconds", "KiB")}
    print(f"ten times the pixels: {growth['seconds']:.1f}x the time, {growth['KiB']:.1f}x the memory")
    return max(growth.values()) <= MOST_GROWTH


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS), help=", ".join(PROBLEMS))
    parser.add_argument("--earlier", metavar="PYTHON", help="an interpreter with another version of petapy")
    parser.add_argument("--scaling", action="store_true", help="compare two sizes of the large image")
    parser.add_argument("--json", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.json:
        print(json.dumps(measure((PROBLEMS | SCALING)[options.json])))
        return 0
    return int(not (scale() if options.scaling else compare(options.problems, options.earlier)))


if __name__ == "__main__":
    sys.exit(main())
