"""The layer that remembers where max pooling found its maxima."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from petapy.core.state import Frames, StateEntry
from petapy.ir.delivery import TapAxis
from petapy.ir.expressions import cast, load
from petapy.ir.fields import Field, View, table
from petapy.ir.pooling import NO_WINNER, window_length, window_start
from petapy.layers.base import Layer
from petapy.layers.hyper import HyPerLayer

# Stands for a winner until the first pooling. Its index is 0.
NOT_POOLED = -2


class Pooled(NamedTuple):
    """A pooling connection's name, its pre layer, and its axes between the whole layers."""

    name: str
    pre: Layer
    y: TapAxis
    x: TapAxis


class PoolingIndexLayer(HyPerLayer):
    """V and A are the index of each window's maximum, in the pooled layer with its margin, or -1.

    A PoolingConn fills it. Unpooling uses the exact positions, even where a float32 index is rounded.
    """

    splits_by_neuron = False
    pooled: Pooled | None = None

    def uses_channel(self, channel: int) -> bool:
        return False

    def _winner_field(self, name: str) -> View:
        return Field(f"{self.name} {name}", self.extent.local, contents=lambda: NOT_POOLED).view()

    @cached_property
    def found(self) -> View:
        """The winners of the latest pooling."""
        return self._winner_field("found winners")

    @cached_property
    def winners(self) -> View:
        """The winners that the activity stands for."""
        return self._winner_field("winners")

    @cached_property
    def _numbering(self) -> "_Numbering | None":
        return _Numbering(self, self.pooled) if self.pooled else None

    def operands(self, starting: bool) -> dict[str, Any]:
        return {**super().operands(starting), "found": load(self.found), "winners": self.winners}

    def dynamics(self, s: Any) -> None:
        s.winners = s.found
        s.V = self._numbering.index_expression(s.found) if self._numbering else 0

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        views = [self.winners, self.found]
        yield Frames(f"{self.name}_Winners", views, self.extent.spread, borrowed=True, optional=True)

    def initialize(self) -> None:
        super().initialize()
        self.loaded()

    def loaded(self) -> None:
        """Indices that came without their winners, as from PetaVision's checkpoints, are turned back."""
        if self._numbering:
            shown, winners = self.context.read(self.published.interior(0)), self.context.read(self.winners)
            if not (agrees := self._numbering.indices(winners) == shown).all():
                self.context.write(self.winners, np.where(agrees, winners, self._numbering.winners(shown)))


class _Numbering:
    """Between winners, which count within a window, and PetaVision's indices, which count over a layer."""

    def __init__(self, layer: Layer, pooled: Pooled) -> None:
        (margin_y, margin_x), (_, nx, self.nf) = pooled.pre.published.margin, pooled.pre.size
        self.row_stride = (nx + 2 * margin_x) * self.nf
        self.height, self.width = window_length(pooled.y), window_length(pooled.x)
        rows, columns = (np.arange(part.start, part.stop) for part in layer.extent.block[1:])
        # The index of a window's first cell is the sum of these.
        self.corner = [
            (window_start(pooled.y, rows) + margin_y) * float(self.row_stride),
            (window_start(pooled.x, columns) + margin_x) * float(self.nf),
            np.arange(self.nf, dtype=float),
        ]
        self.tables = [table(f"{layer.name} corner", part, axis) for axis, part in enumerate(self.corner, 1)]

    def _index(self, winners: Any, cell: Any, corner: Any) -> Any:
        row = np.floor((cell + 0.5) * (1 / self.width))
        index = corner + row * self.row_stride + (cell - row * self.width) * self.nf
        return np.where(winners < 0, np.where(winners == NO_WINNER, winners, 0), index.astype(np.float32))

    def index_expression(self, winners: Any) -> Any:
        y, x, feature = map(load, self.tables)
        return self._index(winners, cast(winners, np.float64), y + x + feature)

    def indices(self, winners: np.ndarray) -> np.ndarray:
        return self._index(winners, winners.astype(float), sum(np.ix_(*self.corner)))

    def winners(self, indices: np.ndarray) -> np.ndarray:
        """An index that is not in its neuron's window has no winner."""
        with np.errstate(invalid="ignore"):
            row, within_row = np.divmod(indices - sum(np.ix_(*self.corner)), self.row_stride)
            column, other_feature = np.divmod(within_row, self.nf)
        inside = (row >= 0) & (row < self.height) & (column < self.width) & (other_feature == 0)
        return np.where(inside, row * self.width + column, NO_WINNER)
