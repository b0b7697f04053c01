"""Ops that carry activity through weights, and that find how the weights should change.

All their activity views are float32, and a row of one (x and feature) is dense. Neurons outside a view
count as zero, so no margin need be stored.
"""

from dataclasses import dataclass

import numpy as np

from petapy.ir.fields import Field, View
from petapy.ir.ops import Map, Op


@dataclass(frozen=True)
class TapAxis:
    """Along one axis, source i reaches target j through tap j*target_step - i*source_step + offset.

    A synapse exists where that is in range(taps). At least one of the steps is 1: a `target_step` above 1
    is a strided convolution, and a `source_step` above 1 a transposed one.
    """

    source_step: int
    target_step: int
    taps: int
    offset: int

    @property
    def overhang(self) -> int:
        """For a `target_step` of 1: how many targets a patch reaches beyond its source's own cell, on either side."""
        return max(0, self.offset, self.taps - self.source_step - self.offset)

    @property
    def cells_beyond(self) -> int:
        """The same in sources: those that lie outside a block of cells, and reach into it."""
        return -(-self.overhang // self.source_step)

    def first_target(self, source: np.ndarray) -> np.ndarray:
        """Where the patch of a source begins."""
        return -((self.offset - source * self.source_step) // self.target_step)

    def reversed(self) -> "TapAxis":
        """The same synapses with source and target swapped. Tap k becomes tap taps - 1 - k."""
        return TapAxis(self.target_step, self.source_step, self.taps, self.taps - 1 - self.offset)

    def shifted(self, source_origin: int, target_origin: int) -> "TapAxis":
        """The same synapses for views that begin at these neurons."""
        offset = self.offset + target_origin * self.target_step - source_origin * self.source_step
        return TapAxis(self.source_step, self.target_step, self.taps, offset)


@dataclass(frozen=True, eq=False)
class Filter:
    """Shared weights, wherever they are stored, so that a transpose or an arbor needs no copy.

    The weight from feature f through tap (r, s) to feature g is element
    sources[f] + rows[r] + columns[s] + targets[g] of the flat field. A back end may keep a packed copy
    per Filter object, which it refreshes only when the field has been written since.
    """

    field: Field
    sources: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    targets: np.ndarray

    def indices(self) -> np.ndarray:
        """Shape (f, r, s, g)."""
        f, r, s, g = np.ix_(self.sources, self.rows, self.columns, self.targets)
        return f + r + s + g

    def reversed(self) -> "Filter":
        return Filter(self.field, self.targets, self.rows[::-1], self.columns[::-1], self.sources)


@dataclass(frozen=True, eq=False)
class Patches:
    """Weights as one dense (nyp, nxp, nfp) patch per owner, found through a patch-to-data table.

    `table` is int32 (1, y, x, f) over the owners' view. The patch of an owner starts at element
    offset + table[owner] * nyp * nxp * nfp of the flat field. Its entry (q, p, g) is the synapse with
    neuron (y.first_target(owner y) + q, x.first_target(owner x) + p, g) of the other view.
    """

    field: Field
    offset: int
    size: tuple[int, int, int]
    table: View


@dataclass(frozen=True, eq=False, kw_only=True)
class Delivery(Op):
    """target = what the source sends, or target += that.

    An `epilogue` is a map over the target's shape, to run next. It reads the target, point by point, and
    writes nothing that the delivery reads. Nobody else needs the target, so it need never reach memory.
    """

    source: View
    target: View
    y: TapAxis
    x: TapAxis
    accumulate: bool = False
    # A hint from the model that most of the source is zero.
    expect_sparse: bool = False
    epilogue: Map | None = None

    def reads(self) -> list[View]:
        later = [view for view in self.epilogue.reads() if view != self.target] if self.epilogue else []
        return [self.source, *([self.target] if self.accumulate else []), *later]

    def writes(self) -> list[View]:
        return [self.target, *(self.epilogue.writes() if self.epilogue else [])]


@dataclass(frozen=True, eq=False, kw_only=True)
class Deliver(Delivery):
    """Delivery through shared weights: a convolution, a transposed one, or one of each."""

    weights: Filter

    def reads(self) -> list[View]:
        return [*super().reads(), self.weights.field.view()]


@dataclass(frozen=True, eq=False, kw_only=True)
class DeliverPatches(Delivery):
    """Delivery through a patch per neuron. The source owns the patches, or with `reverse` the target does.

    The axes always lead from the owners to the other view.
    """

    weights: Patches
    reverse: bool = False

    def reads(self) -> list[View]:
        return [*super().reads(), self.weights.field.view(), self.weights.table]


@dataclass(frozen=True, eq=False, kw_only=True)
class Correlation(Op):
    """Add source * target, over all synapses and batch elements, to a float64 field shaped like the weights.

    The sum is taken in float32 or better, in a fixed order.
    """

    source: View
    target: View
    y: TapAxis
    x: TapAxis
    expect_sparse: bool = False

    def reads(self) -> list[View]:
        return [self.source, self.target, *self.writes()]


@dataclass(frozen=True, eq=False, kw_only=True)
class Gradient(Correlation):
    """For shared weights. No two taps share an element of `sums`.

    `scale` is one float64, a power of two. With it, what each batch element contributes is summed on its own,
    multiplied by the scale and rounded to a whole number. Adding those is exact, so the result has the same bits
    however the batch is split.
    """

    sums: Filter
    scale: View | None = None

    def reads(self) -> list[View]:
        return [*super().reads(), *filter(None, [self.scale])]

    def writes(self) -> list[View]:
        return [self.sums.field.view()]


@dataclass(frozen=True, eq=False, kw_only=True)
class PatchGradient(Correlation):
    """For patches that the source owns. No two owners share a patch, and the table is a constant."""

    sums: Patches

    def reads(self) -> list[View]:
        return [*super().reads(), self.sums.table]

    def writes(self) -> list[View]:
        return [self.sums.field.view()]
