"""Shared weights as a matrix in panels, [panel][row][column], which the loops read straight through."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from petapy.backends.cpu.stages import Loop, Packing, Scratch, Stage, once
from petapy.backends.sizes import round_up
from petapy.ir.delivery import Filter
from petapy.ir.fields import Field

# A tap that stays negative whatever is added to it.
NO_TAP = -(2**40)


class Panels(NamedTuple):
    """Which weight each entry is. A row and a column are each (y tap, x tap, element), and the entry has
    their sum. An entry whose taps are outside the filter is zero.
    """

    rows: np.ndarray
    columns: np.ndarray
    depth: int
    width: int
    panels: int
    y_elements: np.ndarray
    x_elements: np.ndarray
    y_taps: int
    x_taps: int

    @classmethod
    def of(cls, weights: Filter, rows: np.ndarray, columns: np.ndarray, width: int) -> "Panels":
        rows, columns = (np.ascontiguousarray(table.reshape(-1, 3), np.int64) for table in (rows, columns))
        y, x = (np.ascontiguousarray(table, np.int64) for table in (weights.rows, weights.columns))
        return cls(rows, columns, len(rows), width, len(columns) // width, y, x, len(y), len(x))

    @property
    def size(self) -> int:
        return self.panels * self.depth * self.width


def entries(y_taps: np.ndarray, x_taps: np.ndarray, elements: np.ndarray) -> np.ndarray:
    """All combinations, with shape (y, x, feature, 3)."""
    table = np.empty((len(y_taps), len(x_taps), len(elements), 3), np.int64)
    table[..., 0], table[..., 1], table[..., 2] = y_taps[:, None, None], x_taps[:, None], elements
    return table


def padded(table: np.ndarray, multiple: int) -> np.ndarray:
    """Entries of shape (..., n, 3), with empty ones to bring n to a multiple."""
    *outer, count, _ = table.shape
    return np.concatenate([table, np.full((*outer, round_up(count, multiple) - count, 3), NO_TAP)], -2)


def in_parts(table: np.ndarray, features: int) -> np.ndarray:
    """Entries of shape (y, x, feature, 3) as (part, y, x * features, 3)."""
    ny, nx, *_ = table.shape
    parts = padded(table, features).reshape(ny, nx, -1, features, 3)
    return parts.transpose(2, 0, 1, 3, 4).reshape(-1, ny, nx * features, 3)


def packed_field(weights: Filter, layout: Hashable, size: int) -> Field:
    return once(weights, layout, lambda: Field(f"packed {weights.field.name}", (1, 1, 1, size)))


def packing_stage(weights: Filter, panels: Panels, packed: Field) -> Stage:
    arguments = {"weights": weights.field, "panels": panels, "packed": packed}
    arguments["elements"] = Scratch(panels.width, np.int64)
    packing = Packing(weights.field, packed)
    return Stage(
        Loop("packing", "pack"), arguments, tasks=panels.panels, work=3 * packed.size, packing=packing
    )
