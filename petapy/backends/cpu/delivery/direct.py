"""Direct convolution: a matrix product whose rows are read in place, since a patch row is contiguous."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from petapy.backends.cpu.delivery.areas import FEWEST_TASKS
from petapy.backends.cpu.delivery.blocks import Blocking, Blocks, copying_cycles, target_columns
from petapy.backends.cpu.delivery.geometry import (
    Fold,
    Shapes,
    even_part,
    fold,
    offsets,
    source_taps,
    target_taps,
)
from petapy.backends.cpu.delivery.panels import Panels, entries, packed_field, packing_stage
from petapy.backends.cpu.delivery.tiles import TILES, best_tile, streaming_cycles
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Stage
from petapy.backends.sizes import ceil_divide
from petapy.ir.delivery import Filter, TapAxis
from petapy.ir.fields import Field

# A block's targets should fit the first cache, but each weight should serve many positions once it is loaded.
BLOCK_FLOATS = 4096
FEWEST_POSITIONS = 96
# So many weights come from far for each block. It then grows to fit the second cache, if enough tasks remain.
MANY_WEIGHTS, LARGE_BLOCK_FLOATS = 32_768, 65_536


class Direct(NamedTuple):
    weights: Field
    tile: int
    tile_rows: int
    panel_width: int
    # Offsets in the window: of each position, and of each row of a patch, which has `run` values.
    positions: np.ndarray
    segments: np.ndarray
    run: int
    # For each panel: its first row of the patch, how many, its first value in each, and how many.
    used: np.ndarray
    in_place: bool


@cache
def _used_sources(axis: TapAxis, folded: Fold, members: frozenset[int]) -> range:
    """The sources of the span that reach any of these members of a group. The other weights are zero."""
    taps = (
        source_taps(axis, folded, np.arange(folded.span))[:, None] + target_taps(axis, folded)[list(members)]
    )
    used = np.flatnonzero(((taps >= 0) & (taps < axis.taps)).any(1))
    return range(used[0], used[-1] + 1) if len(used) else range(0)


def _used_patches(shapes: Shapes, y: Fold, x: Fold, features: int, width: int) -> list[tuple[range, range]]:
    """The rows and columns of the span that each panel needs."""
    columns, patches = y.group * x.group * features, []
    for first in range(0, columns, width):
        members = range(first // features, (min(first + width, columns) - 1) // features + 1)
        down, across = frozenset(n // x.group for n in members), frozenset(n % x.group for n in members)
        patches.append((_used_sources(shapes.y, y, down), _used_sources(shapes.x, x, across)))
    return patches


def _blocking(shapes: Shapes, y: Fold, x: Fold) -> Blocking:
    depth, width = y.span * x.span * shapes.source.nf, y.group * x.group * shapes.target.nf
    floats = max(width, y.advance * x.advance * shapes.source.nf)
    positions = max(FEWEST_POSITIONS, BLOCK_FLOATS // floats)
    if depth * width > MANY_WEIGHTS:
        positions = max(
            positions, min(LARGE_BLOCK_FLOATS // floats, y.positions * x.positions // FEWEST_TASKS)
        )
    columns = even_part(x.positions, positions)
    rows = even_part(y.positions, round(positions / columns))
    tile = best_tile(rows * columns, width, depth)
    used = _used_patches(shapes, y, x, shapes.target.nf, tile.width)
    depth = ceil_divide(sum(len(down) * len(across) for down, across in used) * shapes.source.nf, len(used))
    block = tile.cycles(rows * columns, width, depth + y.span) + streaming_cycles(depth * width)
    block += copying_cycles(shapes, y, x, rows, columns, tile)
    return Blocking(block * ceil_divide(x.positions, columns) * y.positions / rows, y, x, rows, columns, tile)


def _folds(shapes: Shapes) -> Iterator[tuple[Fold, Fold]]:
    """With few target features, neighbours along x fill the rest of one, two or three vectors."""
    fewest = shapes.y.source_step * shapes.x.source_step * shapes.target.nf
    for repeats in sorted({max(1, vectors * LANES // fewest) for vectors in range(4)}):
        yield fold(shapes.y, shapes.target.ny), fold(shapes.x, shapes.target.nx, repeats)


@cache
def best_blocking(shapes: Shapes) -> Blocking:
    return min(_blocking(shapes, y, x) for y, x in _folds(shapes))


def plan(weights: Filter, shapes: Shapes, blocks: Blocks, features: int) -> tuple[Direct, Stage]:
    """The loop's argument, and the stage that packs its weights."""
    blocking = best_blocking(shapes)
    _, y, x, rows, columns, tile = blocking
    taps = source_taps(shapes.y, y, np.arange(y.span)), source_taps(shapes.x, x, np.arange(x.span))
    matrix_columns = target_columns(weights, shapes, blocking, features)
    panels = Panels.of(weights, entries(*taps, weights.sources), matrix_columns, tile.width)
    packed = packed_field(weights, ("direct", shapes, features), panels.size)
    positions = offsets((rows, y.advance * blocks.window_stride), (columns, x.advance * shapes.source.nf))
    used, pixel = _used_patches(shapes, y, x, features, tile.width), shapes.source.nf
    # Tiles store their positions one after the other, and the last tile must not pass the block's end.
    is_one_run = rows == 1 or columns * blocks.width == blocks.target_stride
    direct = Direct(
        weights=packed,
        tile=TILES.index(tile),
        tile_rows=tile.rows,
        panel_width=tile.width,
        positions=tile.padded(positions),
        segments=offsets((y.span, blocks.window_stride)),
        run=x.span * pixel,
        used=np.array([(a.start, len(a), b.start * pixel, len(b) * pixel) for a, b in used], np.int64),
        in_place=blocks.is_like_target and is_one_run and rows * columns % tile.rows == 0,
    )
    return direct, packing_stage(weights, panels, packed)
