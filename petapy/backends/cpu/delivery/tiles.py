"""The register tiles of the matrix product behind every dense kernel."""

from typing import NamedTuple

import numpy as np

from petapy.backends.cpu.machine import LANES, REGISTERS
from petapy.backends.sizes import ceil_divide, round_up

# Two multiply-adds or two loads start in each cycle, and a multiply-add takes four. A tile with just
# enough sums to cover that cannot catch up after a late load, so a little is added.
PER_CYCLE = 2
LATENCY = 4.1
# What a load adds even where its port has room. Measured on Skylake with AVX-512, and on Zen 3.
LOAD_CYCLES = 1 / 4 if LANES >= 16 else 1 / 16


class Tile(NamedTuple):
    """Sums that stay in registers, beside one row of weights and one broadcast value."""

    rows: int
    vectors: int

    @property
    def width(self) -> int:
        return self.vectors * LANES

    def cycles(self, rows: int, columns: int, depth: int) -> float:
        """For a product of (rows, depth) and (depth, columns)."""
        sums, loads = self.rows * self.vectors, self.rows + self.vectors
        step = max(sums / PER_CYCLE, loads / PER_CYCLE, LATENCY) + loads * LOAD_CYCLES + self.vectors / 16
        return ceil_divide(rows, self.rows) * ceil_divide(columns, self.width) * (depth * step + sums / 2 + 8)

    def padded(self, row_offsets: np.ndarray) -> np.ndarray:
        """The last row again, to fill the last tile."""
        return row_offsets[np.minimum(np.arange(round_up(len(row_offsets), self.rows)), len(row_offsets) - 1)]


TILES: tuple[Tile, ...]
if REGISTERS >= 32:
    TILES = (Tile(5, 5), Tile(6, 4), Tile(4, 4), Tile(8, 3), Tile(8, 2), Tile(8, 1), Tile(1, 8))
else:
    TILES = (Tile(6, 2), Tile(5, 2), Tile(4, 2), Tile(4, 3), Tile(8, 1), Tile(1, 8))

# How many vectors of a patch the event-driven kernel sums in registers at a time.
LONGEST_CHUNK = 12


def best_tile(rows: int, columns: int, depth: int) -> Tile:
    return min(TILES, key=lambda tile: tile.cycles(rows, columns, depth))


def streaming_cycles(floats: int) -> float:
    """What it adds to read a table of weights once, from the level of cache that can hold it."""
    return floats * (0.0 if floats < 100_000 else 0.1 if floats < 3_000_000 else 0.6)
