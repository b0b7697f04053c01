"""Indices over 32 bits: each kernel as it is built for huge arrays, and one array that is huge."""

from contextlib import closing
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from petapy.backends.cuda import code
from petapy.gpu_check.kernel_checks import compare_case
from petapy.gpu_check.outcome import Check, Outcome, Setup, judged
from petapy.gpu_check.samples import holding
from petapy.gpu_check.self_test import short_cases
from petapy.ir.expressions import cast, load
from petapy.ir.fields import Field
from petapy.ir.ops import Map, Output, assign
from petapy.units import size_text

SECTION = "Indices over 32 bits"
# The third image begins at element 2**31, and the fifth at 2**32.
IMAGES, SIDE, SMALL_SIDE = 5, 2**15, 2**6


def compare_wide_case(name: str, setup: Setup, folder: Path) -> Outcome:
    with mock.patch.object(code, "NARROW_INDEX_LIMIT", 0):
        return compare_case(name, setup, folder)


def fill_huge_array(setup: Setup, folder: Path) -> Outcome:
    """One kernel writes it and another adds it up. An index that wraps around lands in another image."""
    side = SMALL_SIDE if setup.small else SIDE
    huge = Field("huge", (IMAGES, side, side, 1), np.uint8).view()
    sums = Field("sums", (IMAGES, 1, 1, 1), np.float64).view()
    shapes = [sums.shape, (1, side, 1, 1), (1, 1, side, 1)]
    images, rows, columns = parts = [
        (np.arange(max(shape)) % 79).astype(np.uint8).reshape(shape) for shape in shapes
    ]
    first, second, third = (load(holding("part", part)) for part in parts)
    adding = Map(huge.shape, (Output(sums, cast(load(huge), np.float64), "sum"),))
    with closing(setup.gpu.open()) as backend:
        if backend.free_memory() < 1.25 * huge.field.nbytes:
            return Outcome("does not apply", f"the GPU has no room for {size_text(huge.field.nbytes)}")
        backend.compile([assign(huge, first + second + third), adding])(0, 1)
        found_sums, last_row = backend.read(sums), backend.read(huge[IMAGES - 1 :, side - 1 :])
    expected_sums = side * (side * images.astype(float) + float(rows.sum() + columns.sum()))
    is_right = np.array_equal(found_sums, expected_sums)
    is_right &= np.array_equal(last_row, images[-1:] + rows[:, -1:] + columns)
    summary = f"{huge.size:,} elements, {'all sums and the last row exact' if is_right else 'wrong values'}"
    return judged(is_right, summary + ("; cut down, so no index is large" if setup.small else ""))


def index_checks() -> list[Check]:
    return [
        *(
            Check(SECTION, case.name, partial(compare_wide_case, case.name))
            for case in short_cases("float32")
        ),
        Check(SECTION, "a huge array", fill_huge_array),
    ]
