"""Time recording, writing spikes and playing events, on one thread of the CPU back end.

python benchmarks/recording.py [values] [files] [events]
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np

import petapy

OPTIONS = {"backend": "cpu", "threads": 1}
REPEATS = 9
MOST_ADDED_SHARE = 0.1
LEAST_EVENTS_PER_SECOND = 1e7
SENSOR = {"nx": 346, "ny": 260}
# Each line of the result, and whether it meets its goal.
Lines = Iterator[tuple[str, bool]]


def microseconds_per_step(columns: list[petapy.HyPerCol], steps: int) -> list[float]:
    """They take turns, and the best time of each counts."""
    seconds = np.empty((REPEATS, len(columns)))
    for repeat, number in np.ndindex(seconds.shape):
        began = time.process_time()
        columns[number].step(steps)
        seconds[repeat, number] = time.process_time() - began
    return (seconds.min(axis=0) / steps * 1e6).tolist()


def cells(sizes: list[int], current: float, **column: object) -> petapy.Model:
    """With 400 pA they fire at 34 Hz."""
    model = petapy.Model(nx=1, ny=1, dt=0.1, randomSeed=1, **column)
    for number, size in enumerate(sizes):
        model.add(petapy.CurrentLIF, f"L{number}", nf=size, current=current, valueV={"uniform": [-65, -50]})
    return model


def values(folder: Path) -> Lines:
    with ExitStack() as stack:
        columns = [stack.enter_context(petapy.load(cells([10_000], 400), **OPTIONS)) for _ in range(3)]
        columns[1].record("L0", "V", neurons=[1, 5, 7, 4000, 9999])
        columns[2].record("L0")
        plain, five, spikes = microseconds_per_step(columns, 10_000)
    yield f"10,000 cells: {plain:.2f} µs a step", True
    yield f"  with V of five: {five:.2f} µs ({five / plain - 1:+.0%})", five / plain - 1 < MOST_ADDED_SHARE
    yield f"  with all spikes: {spikes:.2f} µs ({spikes / plain - 1:+.0%})", True


def files(folder: Path) -> Lines:
    networks = {
        "8 layers of 1,000 cells at 34 Hz": ([1000] * 8, 400),
        "8,000 silent cells": ([8000], 0),
        "80,000 silent cells": ([80_000], 0),
        "800,000 silent cells": ([800_000], 0),
    }
    for name, (sizes, current) in networks.items():
        with ExitStack() as stack:
            columns = [stack.enter_context(petapy.load(cells(sizes, current), **OPTIONS))]
            for kind in ("pvp", "hdf5"):
                model, output = cells(sizes, current, outputFormat=kind), folder / name / kind
                columns.append(stack.enter_context(petapy.load(model, output=output, **OPTIONS)))
            plain, pvp, hdf5 = microseconds_per_step(columns, 4 * 10**7 // sum(sizes))
        yield f"{name}: {plain:.1f} µs a step, {pvp:.1f} with PVP files, {hdf5:.1f} with HDF5", True


def events(folder: Path, count: int = 10**7) -> Lines:
    """One second of a sensor, from loading the model to the last step."""
    random, records = np.random.default_rng(0), np.empty(count, [(x, "<i8") for x in "xyt"] + [("p", "?")])
    for field, end in zip("xytp", (*SENSOR.values(), 10**6, 2), strict=True):
        records[field] = random.integers(end, size=count)
    np.save(folder / "shuffled.npy", records)
    records["t"].sort()
    np.save(folder / "sorted.npy", records)
    with h5py.File(folder / "sorted.h5", "w") as file:
        file.update({f"events/{field}": records[field] for field in "xytp"})
    np.save(folder / "warm.npy", records[:100])
    for name, dt in [
        ("warm.npy", 1),
        ("sorted.npy", 1),
        ("sorted.npy", 0.1),
        ("sorted.h5", 1),
        ("shuffled.npy", 1),
    ]:
        model = petapy.Model(**SENSOR, dt=dt, stopTime=1000)
        model.add(petapy.SpikeLayer, "Camera", nf=2, inputPath=str(folder / name))
        began = time.process_time()
        with petapy.load(model, **OPTIONS) as column:
            column.run()
        rate = count / (time.process_time() - began)
        if name != "warm.npy":
            is_met = rate >= LEAST_EVENTS_PER_SECOND or name == "shuffled.npy"
            yield f"346 x 260 sensor, {name}, dt = {dt}: {rate / 1e6:.1f} million events a second", is_met


def main() -> int:
    parts = {part.__name__: part for part in (values, files, events)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}; by default all")
    chosen, has_missed = parser.parse_args().parts or list(parts), False
    if unknown := set(chosen) - parts.keys():
        parser.error(f"there is no part {unknown.pop()}")
    with tempfile.TemporaryDirectory() as folder:
        for line, is_met in (found for name in chosen for found in parts[name](Path(folder))):
            print(line + " (misses its goal)" * (not is_met), flush=True)
            has_missed |= not is_met
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(main())
