"""What the dense kernels share: they copy the window of a block of positions, and compute its targets."""

from typing import NamedTuple

import numpy as np

from petapy.backends.cpu.delivery.areas import Grid
from petapy.backends.cpu.delivery.geometry import Fold, Shapes, spread_stride, target_taps
from petapy.backends.cpu.delivery.panels import entries, in_parts, padded
from petapy.backends.cpu.delivery.tiles import Tile
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Scratch
from petapy.backends.sizes import round_up
from petapy.program.delivery import Filter


class Blocking(NamedTuple):
    """One way to compute a dense delivery. A block has rows * columns positions."""

    cycles: float
    y: Fold
    x: Fold
    rows: int
    columns: int
    tile: Tile

    @property
    def grids(self) -> tuple[Grid, Grid]:
        """The edges of the blocks, in targets."""
        return Grid(self.rows * self.y.group, self.y.shift), Grid(self.columns * self.x.group, self.x.shift)

    def width(self, features: int) -> int:
        """The values that are computed for a position, in whole panels."""
        return round_up(self.y.group * self.x.group * features, self.tile.width)


class Blocks(NamedTuple):
    """A blocking, for the loop. `products` holds `width` values for each position."""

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

    @classmethod
    def of(cls, blocking: Blocking, source_features: int, features: int) -> "Blocks":
        _, y, x, rows, columns, tile = blocking
        stride = spread_stride(x.sources_for(columns) * source_features + LANES)
        width = blocking.width(features)
        window = Scratch(y.sources_for(rows) * stride)
        products = Scratch((rows * columns + tile.rows) * width + LANES)
        extent = y.sources_for(rows), x.sources_for(columns)
        return cls(y, x, rows, columns, window, *extent, stride, products, width, Scratch(products.count))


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
