"""Ops that combine the neurons of a window, each feature by itself, and that undo this.

The axes say which sources reach which targets, as for any delivery. Neurons outside the source take no part.
A winner is the number of a cell of a whole window, in row order. It does not depend on margins or on how the
layer is split, and is stored as a float32.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from petapy.ir.delivery import Delivery, TapAxis
from petapy.ir.expressions import load
from petapy.ir.fields import Shape, View, table

NO_WINNER = -1
BY_SOURCES = 0
# Up to here, float32 tells the cells of a window apart.
MOST_WINDOW_CELLS = 2**24


def window_start(axis: TapAxis, target: np.ndarray) -> np.ndarray:
    """The first source that would reach a target, if the source had no end."""
    return axis.reversed().first_target(target)


def window_length(axis: TapAxis) -> int:
    """How many sources reach a target, at most."""
    return -(-axis.taps // axis.source_step)


def window_bounds(axis: TapAxis, sources: int, targets: int) -> tuple[np.ndarray, np.ndarray]:
    """For each target, the first and the end of the sources that reach it."""
    target = np.arange(targets)
    end = (target * axis.target_step + axis.offset) // axis.source_step + 1
    return window_start(axis, target).clip(0, sources), end.clip(0, sources)


@dataclass(frozen=True, eq=False, kw_only=True)
class SumPool(Delivery):
    """Each target is the sum of its window, over a divisor. With reversed axes it is its own transpose.

    The divisor BY_SOURCES stands for the number of sources that the window really has, but at least 1.
    """

    divisor: float = 1


@dataclass(frozen=True, eq=False, kw_only=True)
class MaxPool(Delivery):
    """Each target is the largest value of its window, where NaN counts as the largest.

    A window in which nothing takes part gives 0 and NO_WINNER. The epilogue must not read the winners.
    """

    ties: Literal["first", "last"] = "first"
    skips_zeros: bool = False
    winners: View | None = None

    def writes(self) -> list[View]:
        return [*super().writes(), *filter(None, [self.winners])]


@dataclass(frozen=True, eq=False, kw_only=True)
class Unpool(Delivery):
    """Each source goes to its winner, if that is inside the target. The axes are a MaxPool's, reversed.

    `winners` has the source's shape, or one batch element that serves all. Values that meet are added,
    or with `keeps_strongest` the first of the largest magnitude is kept.
    """

    winners: View
    keeps_strongest: bool = False

    def reads(self) -> list[View]:
        return [*super().reads(), self.winners]


def sliding(size: int, stride: int, pad: int = 0) -> TapAxis:
    """The window of target j has `size` sources, from j * stride - pad on. The last of them has tap 0."""
    return TapAxis(1, stride, size, size - 1 - pad)


def cells_inside(y: TapAxis, x: TapAxis, sources: Shape, targets: Shape) -> Any:
    """An expression for how many sources each target's window really has, but at least 1."""
    lengths = []
    for dimension, axis in enumerate((y, x), 1):
        first, end = window_bounds(axis, sources[dimension], targets[dimension])
        lengths.append(
            load(table("window lengths", np.maximum(end - first, 1).astype(np.float32), dimension))
        )
    return lengths[0] * lengths[1]
