"""A layer's activity: the delay line, and the margin around it."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from petapy.core.context import Context
from petapy.ir.expressions import take
from petapy.ir.fields import Field, Shape, View, table
from petapy.ir.ops import Op, assign
from petapy.parallel.team import Margin, Region, Spread

MOST_DELAY_STEPS = 1000
NO_MARGIN = (0, 0)


def wider(a: Margin, b: Margin) -> Margin:
    return max(a[0], b[0]), max(a[1], b[1])


class TooLate(Exception):
    """More is asked of a layer's activity than it was allocated with. The argument is the layer's name."""


class Extent:
    """A layer's whole shape (batch, y, x, feature), and the part of it that this rank holds.

    That is a block of rows and columns, or, in a split by neuron, a range of neurons laid out as features:
    (batch, 1, 1, neurons). `local`, `indices`, `neurons`, `own_part` and `spread` serve both.
    """

    def __init__(
        self, context: Context, size: tuple[int, int, int], broadcast: bool, divisible: bool
    ) -> None:
        self.whole: Shape = (context.settings.nbatch, *size)
        team, count = context.ranks.everyone, math.prod(size)
        self.is_by_neuron = divisible and 1 < team.grid.neuron_width <= count
        self.spread = Spread(by_space=not broadcast, by_neuron=size if self.is_by_neuron else None)
        rows, columns = (1, 1) if broadcast else (team.grid.rows, team.grid.columns)
        self.local: Shape = (context.local_batch, size[0] // rows, size[1] // columns, size[2])
        if self.is_by_neuron:
            share = team.grid.neurons(team.place.share, count)
            self.share = slice(share.start, share.stop)
            self.local = (context.local_batch, 1, 1, len(share))
        self._region = team.region(self.local, self.spread)
        self.origin = (self._region[1].start, self._region[2].start)
        self.is_split = rows * columns > 1 or self.is_by_neuron

    @property
    def block(self) -> Region:
        """Slices of batch, y and x."""
        if self.is_by_neuron:
            raise RuntimeError("a layer that is split by neuron has no block: use own_part")
        return self._region

    def own_part(self, values: np.ndarray) -> np.ndarray:
        """This rank's neurons, from values (n, y, x, feature) that broadcast to the whole layer."""
        if self.is_by_neuron:
            flat = np.broadcast_to(values, (len(values), *self.whole[1:])).reshape(len(values), 1, 1, -1)
            return flat[..., self.share]
        rows, columns = (self.block[axis] if values.shape[axis] > 1 else slice(None) for axis in (1, 2))
        return values[:, rows, columns]

    def neurons(self) -> np.ndarray:
        """The number in the whole layer of each of this rank's neurons, in rising order."""
        return self.indices()[0].reshape(-1) % math.prod(self.whole[1:])

    def extended(self, margin: Margin) -> Shape:
        """The local shape with a margin."""
        batch, ny, nx, nf = self.local
        return batch, ny + 2 * margin[0], nx + 2 * margin[1], nf

    def indices(self, margin: Margin = NO_MARGIN) -> np.ndarray:
        """The flat index, in the whole layer with this margin, of each neuron of the local block with it."""
        _, ny, nx, nf = self.whole
        starts = [*(part.start for part in self._region), self.share.start if self.is_by_neuron else 0]
        b, y, x, f = np.ix_(
            *(start + np.arange(n) for start, n in zip(starts, self.extended(margin), strict=True))
        )
        return ((b * (ny + 2 * margin[0]) + y) * (nx + 2 * margin[1]) + x) * nf + f

    def count(self, margin: Margin = NO_MARGIN) -> int:
        """Neurons of the whole layer with this margin, over the whole batch."""
        batch, ny, nx, nf = self.whole
        return batch * (ny + 2 * margin[0]) * (nx + 2 * margin[1]) * nf


class Window(NamedTuple):
    """A view of some activity, and the (y, x) in the whole layer of its first neuron."""

    view: View
    origin: tuple[int, int]


class PublishedActivity:
    """A ring of published activities. In a step, lag 0 is what the layer publishes in that step.

    `margin` is PetaVision's, which sizes seed blocks and non-shared weights. `halo` is what is stored:
    nothing, as long as the margin is all zeros, since kernels treat missing neurons as zero.
    """

    def __init__(
        self,
        context: Context,
        name: str,
        extent: Extent,
        mirrors: bool,
        stores_margin: bool,
        dtype: type = np.float32,
    ) -> None:
        self.dtype = dtype
        self.context, self.name, self.extent, self.mirrors = context, name, extent, mirrors
        self.stores_margin = stores_margin or mirrors or extent.is_split
        self.levels = self.saved_levels = 1
        # Release 0.1.0 saved one more level for STDP, which the next step does not need.
        self.spare_levels = 0
        self._margin: Margin = NO_MARGIN
        self._neighbours: Margin = NO_MARGIN
        self._tied = [self]

    # Requests, while the model is linked.

    def require_margin(self, margin: Margin) -> None:
        self._margin = wider(self._margin, margin)

    def require_neighbours(self, reach: Margin) -> None:
        """Ask for other ranks' neurons this far around the block, without changing the margin."""
        if self.extent.is_split:
            if "halo" in vars(self) and wider(self.halo, reach) != self.halo:
                raise TooLate(self.name)
            self._neighbours = wider(self._neighbours, reach)

    def require_delay(self, steps: int) -> None:
        self.reserve_delay(steps)
        self.saved_levels = max(self.saved_levels, steps + 1)

    def reserve_delay(self, steps: int) -> None:
        """Make room for a delay that may be required between steps. Until then, checkpoints leave it out."""
        if "field" in vars(self) and steps >= self.levels:
            raise TooLate(self.name)
        self.levels = max(self.levels, steps + 1)

    def tie(self, other: "PublishedActivity") -> None:
        """Give both the wider of their margins, for good."""
        together = list(dict.fromkeys(self._tied + other._tied))
        for member in together:
            member._tied = together

    # The results, from `allocate` on.

    @cached_property
    def margin(self) -> Margin:
        if not self.context.is_linked:
            raise RuntimeError(f"the margin of {self.name} may grow until linking has ended: ask in allocate")
        return max(x._margin[0] for x in self._tied), max(x._margin[1] for x in self._tied)

    @cached_property
    def halo(self) -> Margin:
        return wider(self.margin, self._neighbours) if self.stores_margin else NO_MARGIN

    @cached_property
    def field(self) -> Field:
        return Field(f"{self.name} A", self.extent.extended(self.halo), self.dtype, slots=self.levels)

    def interior(self, lag: int = 0) -> View:
        return self.window(lag, NO_MARGIN).view

    def window(self, lag: int, reach: Margin, *, real_only: bool = False) -> Window:
        """The block and what is stored within `reach` of it. `real_only` leaves out all beyond the layer."""
        slices, origin = [slice(None)], []
        for axis in (0, 1):
            start, width = self.extent.origin[axis], min(reach[axis], self.halo[axis])
            first, stop = start - width, start + self.extent.local[axis + 1] + width
            if real_only:
                first, stop = max(first, 0), min(stop, self.extent.whole[axis + 1])
            slices.append(slice(first - start + self.halo[axis], stop - start + self.halo[axis]))
            origin.append(first)
        return Window(self.field.view(lag)[tuple(slices)], (origin[0], origin[1]))

    def repeat_ops(self) -> list[Op]:
        """Publish the last activity again."""
        return [assign(self.field.view(0), self.field.view(1))] if self.levels > 1 else []

    def margin_ops(self, lag: int = 0) -> list[Op]:
        """Fill the halo from the interior: other ranks' neurons, then the mirror image beyond the edges."""
        stored = self.field.view(lag)
        ops = self.context.exchange_ops(stored, self.halo) if self.extent.is_split else []
        return ops + (self._mirror_ops(stored) if self.mirrors else [])

    def _mirror_ops(self, stored: View) -> list[Op]:
        (rows, y), (columns, x) = self._reflections
        inside = slice(y[0].stop, y[1].start)
        strips = [(edge, slice(None)) for edge in y] + [(inside, edge) for edge in x]
        features, everything = table("features", np.arange(stored.shape[3], dtype=np.int32), 3), slice(None)
        return [
            assign(target, take(stored, rows[everything, ys], columns[everything, everything, xs], features))
            for ys, xs in strips
            if (target := stored[everything, ys, xs]).size
        ]

    @cached_property
    def _reflections(self) -> list[tuple[View, tuple[slice, slice]]]:
        """For y and x: the stored cell that each stored cell mirrors, and the two ranges beyond the layer."""
        axes = []
        for axis in (1, 2):
            first, size = self.extent.origin[axis - 1] - self.halo[axis - 1], self.extent.whole[axis]
            cells = first + np.arange(self.field.shape[axis])
            folded = cells % (2 * size)
            sources = np.minimum(folded, 2 * size - 1 - folded) - first
            edges = slice(0, max(0, -first)), slice(min(size - first, len(cells)), len(cells))
            axes.append((table(f"{self.name} mirror", sources.astype(np.int32), axis), edges))
        return axes
