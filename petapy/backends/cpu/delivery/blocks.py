"""What the dense kernels share: they copy the window of a block of positions, and compute its targets."""

from typing import NamedTuple

import numpy as np

from petapy.backends.cpu.delivery.areas import CutGrid, is_only_stored
from petapy.backends.cpu.delivery.geometry import Fold, Shapes, spread_stride, target_taps
from petapy.backends.cpu.delivery.panels import entries, in_parts, padded
from petapy.backends.cpu.delivery.tiles import Tile
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Scratch
from petapy.backends.sizes import round_up
from petapy.ir.delivery import Deliver, Filter
from petapy.ir.fields import View

# So many stay in the second cache from one call to the next.
CACHED_FLOATS = 1 << 18


class Blocking(NamedTuple):
    """One way to compute a dense delivery. A block has rows * columns positions."""

    cycles: float
    y: Fold
    x: Fold
    rows: int
    columns: int
    tile: Tile

    @property
    def grids(self) -> tuple[CutGrid, CutGrid]:
        """The edges of the blocks, in targets."""
        return CutGrid(self.rows * self.y.group, self.y.shift), CutGrid(
            self.columns * self.x.group, self.x.shift
        )

    def width(self, features: int) -> int:
        """The values that are computed for a position, in whole panels."""
        return round_up(self.y.group * self.x.group * features, self.tile.width)


class Blocks(NamedTuple):
    """A blocking, for the loop. `products` holds `width` values for each position.

    If those are just what the target is to hold, `is_like_target` lets a whole block go straight there.
    If they pass through an epilogue to a `destination` that no cache holds, `fetches_target` asks for it early.
    """

    y: Fold
    x: Fold
    rows: int
    columns: int
    window: Scratch
    window_rows: int
    window_columns: int
    window_stride: int
    products: Scratch
    width: int
    unfolded: Scratch
    is_like_target: bool
    target_stride: int
    fetches_target: bool

    @classmethod
    def of(cls, blocking: Blocking, op: Deliver, features: int, *, reads_past_rows: bool) -> "Blocks":
        _, y, x, rows, columns, tile = blocking
        line, source_stride = x.sources_for(columns) * op.source.shape[3], op.source.strides[1]
        # A copy hardly pays if each row serves one row of positions. With the source's own stride, a window
        # that lies inside the source can be read in place.
        is_like_source = y.span <= y.advance and line <= source_stride and not reads_past_rows
        stride = source_stride if is_like_source else spread_stride(line + LANES)
        width = blocking.width(features)
        window = Scratch(y.sources_for(rows) * stride + LANES)
        products = Scratch((rows * columns + tile.rows) * width + LANES)
        source = window, y.sources_for(rows), x.sources_for(columns), stride
        has_targets_rows, landing = y.group == 1 and width == x.group * features, destination(op)
        is_like_target = has_targets_rows and is_only_stored(op, features)
        fetches = has_targets_rows and landing is not op.target and features == landing.shape[3]
        target = is_like_target, landing.strides[1], fetches
        return cls(y, x, rows, columns, *source, products, width, Scratch(products.count), *target)


def destination(op: Deliver) -> View:
    """The one large array with the target's layout that the epilogue writes, or else the target."""
    written = op.epilogue.writes() if op.epilogue else []
    if len(written) != 1:
        return op.target
    (view,) = written
    is_alike = view.shape == op.target.shape and view.is_dense and view.dtype == op.target.dtype
    return view if is_alike and view.size > CACHED_FLOATS else op.target


def copying_cycles(shapes: Shapes, y: Fold, x: Fold, rows: int, columns: int, tile: Tile) -> float:
    """For one block: its window in, and its targets out."""
    window = y.sources_for(rows) * (20 + x.sources_for(columns) * shapes.source.nf / LANES)
    run = x.group * shapes.target.nf
    unfolding = rows * columns * y.group * (3 + run / LANES) if y.group > 1 or run % tile.width else 0
    return 200 + window + unfolding


def target_columns(weights: Filter, shapes: Shapes, blocking: Blocking, features: int) -> np.ndarray:
    """The columns of the weight matrix, for each part of the target's features."""
    taps = target_taps(shapes.y, blocking.y), target_taps(shapes.x, blocking.x)
    parts = in_parts(entries(*taps, weights.targets), features)
    return padded(parts.reshape(len(parts), -1, 3), blocking.tile.width)
