"""Any delivery, seen as a plain convolution whose positions each hold a group of targets."""

from typing import NamedTuple

import numpy as np

from petapy.backends.cpu.machine import LANES
from petapy.backends.sizes import ceil_divide
from petapy.ir.delivery import Correlation, Delivery, TapAxis

FLOATS_PER_LINE = 16


def even_part(count: int, most: int) -> int:
    """The size of the fewest equal parts of at most `most` that cover `count`."""
    return ceil_divide(count, ceil_divide(count, max(1, most)))


def power_of_two_up_to(count: int) -> int:
    """At least 1. So many tasks share out evenly on most machines."""
    return 1 << (max(1, count).bit_length() - 1)


def spread_stride(floats: int) -> int:
    """An odd number of cache lines, so that rows this far apart do not evict each other."""
    return (ceil_divide(floats, FLOATS_PER_LINE) | 1) * FLOATS_PER_LINE


def offsets(*axes: tuple[int, int]) -> np.ndarray:
    """Every offset of nested loops, each given as (count, stride), the last running fastest."""
    return sum(np.ix_(*(np.arange(count) * stride for count, stride in axes)), np.zeros(1, np.int64)).ravel()


def vectors_in(floats: int) -> int:
    return ceil_divide(floats, LANES)


class Size(NamedTuple):
    ny: int
    nx: int
    nf: int


class Shapes(NamedTuple):
    """All that a choice of kernel may depend on."""

    source: Size
    target: Size
    y: TapAxis
    x: TapAxis

    @classmethod
    def of(cls, op: Delivery | Correlation) -> "Shapes":
        return cls(Size(*op.source.shape[1:]), Size(*op.target.shape[1:]), op.y, op.x)

    def reversed(self) -> "Shapes":
        return Shapes(self.target, self.source, self.y.reversed(), self.x.reversed())

    def reaches(self) -> tuple["Reach", "Reach"]:
        return Reach.of(self.y, self.source.ny), Reach.of(self.x, self.source.nx)


class Fold(NamedTuple):
    """One axis, as positions that all use the same weights.

    Position n makes `group` targets, from n * group - shift on, out of `span` sources, from
    n * advance + first on. A transposed convolution needs groups; with few features they fill the vectors.
    """

    group: int
    shift: int
    advance: int
    first: int
    span: int
    positions: int

    def sources_for(self, positions: int) -> int:
        return (positions - 1) * self.advance + self.span


def fold(axis: TapAxis, targets: int, repeats: int = 1) -> Fold:
    """The cheapest fold whose groups are `repeats` times the smallest possible."""
    group = axis.source_step * repeats
    advance = axis.target_step * repeats

    def shifted(shift: int) -> Fold:
        first = ceil_divide(axis.offset - shift * axis.target_step - axis.taps + 1, axis.source_step)
        last = (axis.offset + (group - 1 - shift) * axis.target_step) // axis.source_step
        return Fold(
            group, shift, advance, first, max(1, last - first + 1), ceil_divide(targets + shift, group)
        )

    return min(map(shifted, range(axis.source_step)), key=lambda option: option.span * option.positions)


def source_taps(axis: TapAxis, folded: Fold, sources: np.ndarray) -> np.ndarray:
    """The tap that joins a source of the span to a target of the group is this plus `target_taps`."""
    return axis.offset - (folded.first + sources) * axis.source_step


def target_taps(axis: TapAxis, folded: Fold) -> np.ndarray:
    return (np.arange(folded.group) - folded.shift) * axis.target_step


class Reach(NamedTuple):
    """One axis, seen from the sources.

    Source i reaches `entries` targets from starts[i] on, the first through tap cells[i].
    """

    starts: np.ndarray
    cells: np.ndarray
    entries: int

    @classmethod
    def of(cls, axis: TapAxis, sources: int) -> "Reach":
        source = np.arange(sources)
        starts = axis.first_target(source)
        cells = starts * axis.target_step - source * axis.source_step + axis.offset
        return cls(starts, cells, ceil_divide(axis.taps, axis.target_step))

    def sources_of(self, first_target: int, end_target: int) -> tuple[int, int]:
        """The first and the end of the sources that reach a range of targets."""
        first = np.searchsorted(self.starts + self.entries, first_target, "right")
        return int(first), int(np.searchsorted(self.starts, end_target))
