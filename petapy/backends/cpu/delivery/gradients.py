"""The gradient of shared weights. Each task owns some of the weights, and sums over the batch on its own."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from petapy.backends.cpu.delivery import events
from petapy.backends.cpu.delivery.events import SIFT, Canvas, Keys, Sample
from petapy.backends.cpu.delivery.geometry import (
    Fold,
    Shapes,
    ceil_divide,
    even_part,
    fold,
    offsets,
    round_up,
    source_taps,
    spread_stride,
    target_taps,
)
from petapy.backends.cpu.delivery.panels import Panels, entries, padded
from petapy.backends.cpu.delivery.tiles import TILES, Tile, best_tile
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Loop, Scratch, Stage
from petapy.program.delivery import Correlation, Gradient
from petapy.program.fields import Field, View, table

# So many positions at a time keep both factors of the product in the first cache.
BLOCK_POSITIONS = 192
# A task has at most these rows and columns of the weight matrix, and fewer if that leaves too few tasks.
TASK_ROWS, TASK_COLUMNS = 192, 128
FEWEST_TASKS = 4
COPYING_TASKS = 4
SPARSE_TASK_FEATURES, MOST_SPARSE_TASKS = 32, 16

_ONE = table("no scale", np.ones(1), 0)


def scaling(op: Correlation) -> dict[str, View | bool]:
    return {"scale": op.scale or _ONE, "rounded": op.scale is not None}


class Product(NamedTuple):
    """The gradient as (sources in a window, positions) times (positions, targets in a group)."""

    cycles: float
    y: Fold
    x: Fold
    tile: Tile


@cache
def product(shapes: Shapes) -> Product:
    y, x = fold(shapes.y, shapes.target.ny), fold(shapes.x, shapes.target.nx)
    size = y.span * x.span * shapes.source.nf, y.group * x.group * shapes.target.nf, y.positions * x.positions
    tile = best_tile(*size)
    copying = (math.prod(shapes.source) + math.prod(shapes.target)) / 2
    return Product(tile.cycles(*size) + copying, y, x, tile)


def dense_cycles(shapes: Shapes) -> float:
    return min(product(shapes).cycles, product(shapes.reversed()).cycles)


class Copy(NamedTuple):
    """A view in cells of rows * columns neurons, `cell` values apart, from neuron (top, left) on."""

    top: int
    left: int
    rows: int
    columns: int
    cells_down: int
    cells_across: int
    cell: int
    line: int


def _copying_stage(op: Gradient, sample: Sample, view: View, copy: Copy) -> tuple[View, Stage]:
    batch = view.shape[0]
    out = Field(
        "gradient operand", (batch, 1, 1, round_up(copy.cells_down * copy.line, LANES) + LANES)
    ).view()
    row = Scratch(copy.cells_across * copy.columns * view.shape[3] + 2 * LANES)
    arguments = {"source": op.source, "sample": sample, "view": view, "copy": copy, "row": row, "out": out}
    arguments |= {"tasks": COPYING_TASKS}
    return out, Stage(Loop("gradients", "copy_cells"), arguments, batch, COPYING_TASKS, out.shape[3] / 2)


def _task_size(rows: int, columns: int, tile: Tile) -> tuple[int, int]:
    task_columns = round_up(even_part(columns, TASK_COLUMNS), tile.width)
    parts_down = max(
        ceil_divide(rows, TASK_ROWS), ceil_divide(FEWEST_TASKS, ceil_divide(columns, task_columns))
    )
    return round_up(ceil_divide(rows, parts_down), tile.rows), task_columns


def dense_stages(op: Gradient, sample: Sample) -> list[Stage]:
    shapes, weights, near, far = Shapes.of(op), op.sums, op.source, op.target
    # The vectors run along the far side's features, so the side that fills them better goes there.
    if product(shapes.reversed()).cycles < product(shapes).cycles:
        shapes, weights, near, far = shapes.reversed(), weights.reversed(), far, near
    cycles, y, x, tile = product(shapes)
    features = shapes.source.nf
    taps = source_taps(shapes.y, y, np.arange(y.span)), source_taps(shapes.x, x, np.arange(x.span))
    rows = entries(*taps, weights.sources).reshape(-1, 3)
    columns = entries(target_taps(shapes.y, y), target_taps(shapes.x, x), weights.targets).reshape(-1, 3)
    task_rows, task_columns = _task_size(len(rows), len(columns), tile)
    panels = Panels.of(weights, rows, padded(columns, task_columns), task_columns)

    pixel = spread_stride(features) if features % 64 == 0 else features
    down, across = y.sources_for(y.positions), x.sources_for(x.positions)
    line = spread_stride(across * pixel + LANES)
    left, copy_left = _copying_stage(
        op, sample, near, Copy(y.first, x.first, 1, 1, down, across, pixel, line)
    )
    cell = spread_stride(max(len(panels.columns), len(columns) + -(x.group * shapes.target.nf) % LANES))
    cells = Copy(-y.shift, -x.shift, y.group, x.group, y.positions, x.positions, cell, x.positions * cell)
    right, copy_right = _copying_stage(op, sample, far, cells)

    arguments = {
        **scaling(op),
        "source": op.source,
        "sample": sample,
        "sums": weights.field,
        "panels": panels,
        "left": left,
        "right": right,
        "cells": cells,
        "tile": TILES.index(tile),
        "tile_shape": (tile.rows, tile.width),
        "task_rows": task_rows,
        "window": tile.padded(offsets((y.span, line), (x.span, pixel), (features, 1))),
        "lines": offsets((y.positions, y.advance * line)),
        "block_lines": max(1, BLOCK_POSITIONS // x.positions),
        "advance": x.advance * pixel,
        "partial": Scratch(task_rows * task_columns),
        "totals": Scratch(task_rows * task_columns, np.float64),
    }
    tasks, work = ceil_divide(len(rows), task_rows) * panels.panels, op.source.shape[0] * cycles
    return [copy_left, copy_right, Stage(Loop("gradients", "correlate_dense"), arguments, None, tasks, work)]


def sparse_stage(op: Gradient, sample: Sample) -> Stage:
    shapes = Shapes.of(op)
    features = max(SPARSE_TASK_FEATURES, ceil_divide(shapes.source.nf, MOST_SPARSE_TASKS))
    features = even_part(shapes.source.nf, features)
    patches, columns = events.patch_entries(op.sums, shapes, shapes.target.nf)
    # The patches of each task's features come together.
    patches = padded(patches, features).reshape(*patches.shape[:2], -1, features, 3).transpose(2, 0, 1, 3, 4)
    panels = Panels.of(op.sums, patches, columns, columns.size // 3)
    canvas, size = Canvas.of(shapes, shapes.target.nf), panels.size // len(patches)
    neurons = shapes.source.nx * features + SIFT
    arguments = {
        **scaling(op),
        "source": op.source,
        "target": op.target,
        "sample": sample,
        "sums": op.sums.field,
        "panels": panels,
        "features": features,
        "task_rows": panels.depth // len(patches),
        "canvas": canvas,
        "keys": Keys.of(shapes, features),
        "window": Scratch((shapes.target.ny + 1) * canvas.stride),
        "indices": Scratch(neurons, np.int32),
        "values": Scratch(neurons),
        "partial": Scratch(size),
        "totals": Scratch(size, np.float64),
    }
    work = op.source.shape[0] * events.cycles_by_neuron(shapes, 0.02)
    return Stage(Loop("gradients", "correlate_sparse"), arguments, None, len(patches), work)
