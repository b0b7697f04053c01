"""How the target of one batch element is shared out as tasks, so that a single image can fill the cores."""

import itertools
from typing import NamedTuple

import numpy as np

from petapy.backends.cpu.delivery.geometry import Reach, Shapes, power_of_two_up_to
from petapy.backends.sizes import ceil_divide, round_up
from petapy.ir.delivery import Deliver

# A shorter task is not worth handing to another thread.
SHORTEST_TASK_CYCLES = 25_000
# A layer with fewer bands of rows than this is also split by columns, and then by features.
FEWEST_TASKS = 4
FEWEST_FEATURES = 128


class Area(NamedTuple):
    """The targets of one task, and the sources that reach them."""

    top: int
    bottom: int
    first_row: int
    end_row: int
    left: int
    right: int
    first_column: int
    end_column: int
    part: int


class CutGrid(NamedTuple):
    """Where an axis may be cut: at multiples of `step`, less `shift`."""

    step: int = 1
    shift: int = 0


class Areas(NamedTuple):
    tasks: list[Area]
    # Each task has one part of the features, of this size.
    features: int

    @property
    def parts(self) -> int:
        return self.tasks[-1].part + 1

    @property
    def height(self) -> int:
        return max(area.bottom - area.top for area in self.tasks)

    def table(self) -> np.ndarray:
        return np.array(self.tasks, np.int64)


def is_only_stored(op: Deliver, features: int) -> bool:
    """Whether a task with so many features could write its sums in the target itself."""
    has_targets_layout = features == op.target.shape[3] and op.target.strides[2:] == (features, 1)
    return not op.accumulate and op.epilogue is None and has_targets_layout


def _stretches(reach: Reach, targets: int, grid: CutGrid, most: int, overlap: int) -> list[tuple[int, ...]]:
    """Sources near an edge serve both sides, so a stretch is `overlap` patches long, or at least two."""
    patches = targets // reach.entries
    count = power_of_two_up_to(min(most, max(patches // overlap, min(FEWEST_TASKS, patches // 2))))
    length = round_up(ceil_divide(targets + grid.shift, count), grid.step)
    edges = [0, *range(length - grid.shift, targets, length), targets]
    return [(first, end, *reach.sources_of(first, end)) for first, end in itertools.pairwise(edges)]


def share_out(
    shapes: Shapes,
    cycles: float,
    sparse: bool,
    y_grid: CutGrid,
    x_grid: CutGrid,
    *,
    panel_width: int | None = None,
) -> Areas:
    """Features are split only if there is a `panel_width`, and then into whole panels."""
    most, overlap = max(1, int(cycles / SHORTEST_TASK_CYCLES)), 3 if sparse else 2
    (y, x), features = shapes.reaches(), shapes.target.nf
    bands = _stretches(y, shapes.target.ny, y_grid, most, overlap)
    most = min(most, FEWEST_TASKS) // len(bands)
    strips = _stretches(x, shapes.target.nx, x_grid, most, overlap)
    parts = min(most // len(strips), features // FEWEST_FEATURES)
    part = round_up(ceil_divide(features, parts), panel_width) if panel_width and parts > 1 else features
    combinations = itertools.product(bands, strips, range(ceil_divide(features, part)))
    return Areas([Area._make((*band, *strip, number)) for band, strip, number in combinations], part)
