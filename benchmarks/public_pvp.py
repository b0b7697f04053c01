"""Check the PVP reader against a collection of real files.

    python benchmarks/public_pvp.py DIR

DIR holds `pvp/` and `expected.json`, which gives each file's shape, times and sums.
"""

import argparse
import json
import math
import sys
from pathlib import Path

import numpy as np

from petapy.errors import DataError
from petapy.io.pvp import read_pvp


def measure(path):
    file = read_pvp(path)
    if len(file) == 0:
        return {"frames": 0}
    values = np.asarray(file.values, np.float64)
    if file.kind == "sparse":
        values = values.reshape(len(file), -1)
    return {
        "shape": list(values.shape),
        "frames": len(file),
        "first_time": file.times[0],
        "last_time": file.times[-1],
        "sum": values.sum(),
        "sum_squares": np.square(values).sum(),
    }


def mismatches(path, record):
    expected = record["pvtools" if record["pvtools_is_right"] else "by_layout"]
    try:
        found = measure(path)
    except DataError as error:
        return [str(error)]
    # The expected sums decompress weights in float64; PetaVision and petapy do so in float32.
    tolerance = 1e-6 if record.get("data_type") == 1 else 1e-12
    wrong = []
    for name in expected.keys() - {"note"}:
        if name in ("sum", "sum_squares") and name in found:
            agrees = math.isclose(found[name], expected[name], rel_tol=tolerance, abs_tol=tolerance)
        else:
            agrees = found.get(name) == expected[name]
        if not agrees:
            wrong.append(f"{path.name}: {name} is {found.get(name)}, not {expected[name]}")
    return wrong


def main():
    parser = argparse.ArgumentParser(description="Check the PVP reader against real files.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    records = json.loads((folder / "expected.json").read_text(encoding="utf-8"))["pvp"]
    results = [mismatches(folder / "pvp" / name, record) for name, record in records.items()]
    for result in filter(None, results):
        print(*result, sep="\n")
    print(f"{results.count([])} of {len(results)} files read as expected")
    return int(any(results))


if __name__ == "__main__":
    sys.exit(main())
