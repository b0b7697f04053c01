"""Feed damaged files to the PVP reader. Anything but a result or a DataError is a failure.

python benchmarks/fuzz_pvp.py [--seconds 600] [--seed 0] [MORE.pvp ...]
"""

import argparse
import logging
import random
import resource
import struct
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from petapy.errors import DataError
from petapy.io.pvp import read_pvp, write_pvp

AWKWARD_NUMBERS = (0, 1, 2, 3, 4, 5, 6, 8, 80, 104, 255, 2**15, 2**16, 2**31 - 1, -1, -2, -(2**31))


def samples(path):
    values = np.random.default_rng(0).normal(size=(3, 2, 4, 3, 3, 2))
    for frames, options in (
        (values[:, 0, 0], {}),
        (values[:, 0, 0].clip(0), {"kind": "sparse"}),
        (np.ones((2, 2, 2, 1, 4), np.uint32), {}),
        (values, {}),
        (values, {"compressed": True}),
        (values, {"kind": "local weights", "grid": (2, 2, 1)}),
    ):
        write_pvp(path, frames, **options)
        yield path.read_bytes()


def damaged(original, chance):
    data = bytearray(original)
    for _ in range(chance.randint(1, 4)):
        if len(data) < 4:
            break
        place = chance.randrange(len(data) - 3)
        match chance.choice(("header field", "header field", "number", "bit", "cut", "insert", "remove")):
            case "header field":
                struct.pack_into("<i", data, place % 104 // 4 * 4, chance.choice(AWKWARD_NUMBERS))
            case "number":
                struct.pack_into("<i", data, place // 4 * 4, chance.choice(AWKWARD_NUMBERS))
            case "bit":
                data[place] ^= 1 << chance.randrange(8)
            case "cut":
                del data[place:]
            case "insert":
                data[place:place] = chance.randbytes(chance.randint(1, 16))
            case "remove":
                del data[place : place + chance.randint(1, 16)]
    return data


def is_read(path, partial):
    try:
        file = read_pvp(path, partial=partial)
        assert file.times.shape == (len(file),)
        for frame in file.values:
            assert (frame.shape, frame.dtype) == (file.values.shape[1:], file.values.dtype)
    except DataError as error:
        assert str(path) in str(error)  # noqa: PT017
        return False
    return True


def main():
    parser = argparse.ArgumentParser(description="Feed damaged files to the PVP reader.")
    parser.add_argument("files", nargs="*", type=Path, help="further files to start from")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("error")
    # A careless allocation then fails instead of filling the machine.
    resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))

    path = Path(tempfile.mkdtemp()) / "damaged.pvp"
    print(f"After a failure, the file that caused it is {path}", flush=True)
    originals = [*samples(path), *(file.read_bytes() for file in arguments.files)]
    chance = random.Random(arguments.seed)
    tried = accepted = 0
    deadline = time.monotonic() + arguments.seconds
    while time.monotonic() < deadline:
        path.write_bytes(damaged(chance.choice(originals), chance))
        accepted += is_read(path, partial=chance.random() < 0.5)
        tried += 1
    path.unlink()
    path.parent.rmdir()
    print(f"{tried} damaged files: {accepted} read, {tried - accepted} refused cleanly")


if __name__ == "__main__":
    main()
