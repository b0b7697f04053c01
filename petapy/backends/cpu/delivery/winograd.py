"""Winograd convolution, in squares of 4 by 4 positions.

A stride becomes more channels, and so does a patch too long for one transform: it is cut into pieces.
What is left has stride 1 and at most 5 taps an axis, and needs one matrix product per interpolation point.
"""

import itertools
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from petapy.backends.cpu.delivery.blocks import Blocking, Blocks, copying_cycles, target_columns
from petapy.backends.cpu.delivery.geometry import (
    Fold,
    Shapes,
    even_part,
    fold,
    offsets,
    source_taps,
    spread_stride,
    vectors_in,
)
from petapy.backends.cpu.delivery.panels import Panels, entries, packed_field
from petapy.backends.cpu.delivery.tiles import TILES, best_tile, streaming_cycles
from petapy.backends.cpu.delivery.toom_cook import OUTPUTS, expected_error, summed_run
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Loop, Packing, Scratch, Stage
from petapy.backends.sizes import ceil_divide, round_up
from petapy.ir.delivery import Filter
from petapy.ir.fields import Field

# The most squares in a block, and in a row of it. More of them reuse each weight more often, but push the
# partial results out of cache.
BLOCK_SIZES = ((6, 6), (12, 4), (12, 6), (16, 4), (16, 8), (24, 6), (24, 12))
# Small layers keep to the direct kernel, whose zeros and ties are exact: they have little time to gain.
HANDICAP_CYCLES = 20_000
# Sums over many channels get shorter transforms, which round less, to stay under this.
LARGEST_ERROR = 5e-6
# Below that, a cut's cost counts times its error to this power: half the error is worth 15% more work.
ERROR_EXPONENT = 0.2
# What it costs to store a point's sum and transform it back, in channels of the product.
OUTPUT_CHANNELS = 5
# Vectors as long as a cache line overflow the first cache, and come from the second.
CYCLES_PER_TRANSFORMED_VECTOR = 5 if LANES >= 16 else 1.6


class Pieces(NamedTuple):
    """A span of sources as `pieces` stretches of `taps` strides, each stride holding `phases` sources."""

    pieces: int
    taps: int
    phases: int
    advance: int

    @classmethod
    def of(cls, folded: Fold, most_taps: int) -> "Pieces":
        strides = ceil_divide(folded.span, folded.advance)
        taps = even_part(strides, most_taps)
        return cls(ceil_divide(strides, taps), taps, min(folded.advance, folded.span), folded.advance)

    @property
    def points(self) -> int:
        return OUTPUTS + self.taps - 1

    @property
    def channels(self) -> int:
        return self.pieces * self.phases

    def sources(self, tap: int) -> np.ndarray:
        """The source that each channel sees through this tap."""
        return tap * self.advance + offsets((self.pieces, self.taps * self.advance), (self.phases, 1))


class TransformPass(NamedTuple):
    """A transform along one axis, for each of `vectors` pairs of offsets (from, to)."""

    taps: int
    pairs: np.ndarray
    vectors: int
    from_step: int
    to_step: int

    @classmethod
    def of(cls, pieces: Pieces, *loops: tuple[int, int, int], steps: tuple[int, int]) -> "TransformPass":
        """From nested loops, each (count, stride from, stride to)."""
        sides = [offsets(*((loop[0], loop[side]) for loop in loops)) for side in (1, 2)]
        return cls(pieces.taps, np.stack(sides, -1), len(sides[0]), *steps)


class Winograd(NamedTuple):
    weights: Field
    tile: int
    panel_width: int
    depth: int
    summed_run: int
    # The input transform runs down each strip of the window, then across it, into [x point][y point][square].
    strips: np.ndarray
    strip_count: int
    input_down: TransformPass
    input_across: TransformPass
    points: Scratch
    point_stride: int
    squares: np.ndarray
    tiles: int
    prefetch_pace: int
    # The output transform runs down each column of points as soon as it is multiplied, then across.
    column: Scratch
    output_down: TransformPass
    output_across: TransformPass
    halfway: Scratch
    in_place: bool
    fetches_target: bool
    output_in_place: TransformPass


@cache
def _cut(y: Fold, x: Fold, features: int) -> tuple[Pieces, Pieces]:
    """The best trade of work for accuracy that is accurate enough, or else the shortest transforms."""
    cuts = [(Pieces.of(y, ny), Pieces.of(x, nx)) for ny, nx in itertools.product((5, 4, 3, 2), repeat=2)]
    prices = {}
    for down, across in cuts:
        depth = down.channels * across.channels * features
        if (error := expected_error(down.taps, across.taps, depth)) <= LARGEST_ERROR:
            prices[down, across] = (
                down.points * across.points * (depth + OUTPUT_CHANNELS) * error**ERROR_EXPONENT
            )
    return min(prices, key=prices.__getitem__, default=cuts[-1])


def _blocking(shapes: Shapes, y: Fold, x: Fold, most_squares: int, most_columns: int) -> Blocking:
    down, across = _cut(y, x, shapes.source.nf)
    y, x = (
        folded._replace(span=pieces.pieces * pieces.taps * folded.advance)
        for folded, pieces in [(y, down), (x, across)]
    )
    all_rows, all_columns = ceil_divide(y.positions, OUTPUTS), ceil_divide(x.positions, OUTPUTS)
    columns = even_part(all_columns, min(most_columns, most_squares) if all_rows > 1 else most_squares)
    rows = even_part(all_rows, most_squares // columns)
    squares, points = rows * columns, down.points * across.points
    depth, width = down.channels * across.channels * shapes.source.nf, y.group * x.group * shapes.target.nf
    tile = best_tile(squares, width, depth)

    strip = vectors_in(x.sources_for(OUTPUTS * columns) * shapes.source.nf)
    strip += columns * across.pieces * vectors_in(across.phases * shapes.source.nf) * across.points
    inputs = rows * down.channels * down.points * strip
    outputs = squares * vectors_in(round_up(width, tile.width)) * (points + OUTPUTS * across.points)
    block = points * tile.cycles(squares, width, depth) + streaming_cycles(points * depth * width)
    block += CYCLES_PER_TRANSFORMED_VECTOR * (1.5 * inputs + outputs)
    block += copying_cycles(shapes, y, x, OUTPUTS * rows, OUTPUTS * columns, tile)
    cycles = HANDICAP_CYCLES + block * ceil_divide(all_rows, rows) * ceil_divide(all_columns, columns)
    return Blocking(cycles, y, x, OUTPUTS * rows, OUTPUTS * columns, tile)


def _folds(shapes: Shapes) -> Iterator[tuple[Fold, Fold]]:
    fewest = shapes.y.source_step * shapes.x.source_step * shapes.target.nf
    for down, across in itertools.product((1, 2, 4), (1, 2, 4, 8)):
        if down * across == 1 or (down <= across and down * across * fewest <= 2 * LANES):
            yield fold(shapes.y, shapes.target.ny, down), fold(shapes.x, shapes.target.nx, across)


@cache
def choice(shapes: Shapes) -> tuple[Blocking, Pieces, Pieces]:
    """The cheapest blocking, and how it cuts the patch along y and x."""
    return min(
        (_blocking(shapes, y, x, *size), *_cut(y, x, shapes.source.nf))
        for y, x in _folds(shapes)
        for size in BLOCK_SIZES
    )


def best_blocking(shapes: Shapes) -> Blocking:
    return choice(shapes)[0]


def _packing(weights: Filter, shapes: Shapes, features: int) -> tuple[Field, Stage]:
    """Weights as [panel][x point][y point][channel][column]."""
    blocking, down, across = choice(shapes)
    rows = [
        entries(
            source_taps(shapes.y, blocking.y, down.sources(y_tap)),
            source_taps(shapes.x, blocking.x, across.sources(x_tap)),
            weights.sources,
        )
        for x_tap, y_tap in itertools.product(range(across.taps), range(down.taps))
    ]
    columns = target_columns(weights, shapes, blocking, features)
    panels = Panels.of(weights, np.array(rows), columns, blocking.tile.width)
    point = panels.depth // len(rows) * panels.width
    size = panels.panels * across.points * down.points * point
    packed = packed_field(weights, ("winograd", shapes, features), size)
    along = (point // LANES, LANES, LANES)
    arguments = {
        "weights": weights.field,
        "panels": panels,
        "packed": packed,
        "elements": Scratch(panels.width, np.int64),
        "panel": Scratch(panels.depth * panels.width),
        "halfway": Scratch(across.taps * down.points * point),
        "down": TransformPass.of(down, along, steps=(point, point)),
        "across": TransformPass.of(across, along, steps=(down.points * point, down.points * point)),
    }
    loop, packing = Loop("winograd", "pack_points"), Packing(weights.field, packed)
    return packed, Stage(loop, arguments, tasks=panels.panels, work=2 * size, packing=packing)


def plan(weights: Filter, shapes: Shapes, blocks: Blocks, features: int) -> tuple[Winograd, Stage]:
    """The loop's argument, and the stage that packs its weights."""
    blocking, down, across = choice(shapes)
    tile = blocking.tile
    rows, columns = blocks.rows // OUTPUTS, blocks.columns // OUTPUTS
    pixel, line = shapes.source.nf, blocks.window_stride
    run = across.phases * pixel
    depth = down.channels * across.pieces * run
    # A run is stored in whole vectors. The next run overwrites the excess, and the last has room for it.
    square = depth + -run % LANES
    square = spread_stride(square) if square % 128 == 0 else square
    point = spread_stride(rows * columns * square)
    strip_sources = offsets((rows, OUTPUTS * down.advance))[:, None] + down.sources(0)
    strip_points = offsets((rows, columns * square), (down.channels, across.pieces * run))
    stride = across.advance * pixel
    tiles = ceil_divide(rows * columns, tile.rows)
    products = tiles * tile.rows * tile.width
    half = spread_stride(products)

    def output_across(row_stride: int) -> TransformPass:
        return TransformPass.of(
            across,
            (rows, columns * tile.width, OUTPUTS * row_stride),
            (OUTPUTS, across.points * half, row_stride),
            (columns, tile.width, OUTPUTS * blocks.width),
            (tile.vectors, LANES, LANES),
            steps=(half, blocks.width),
        )

    packed, packing = _packing(weights, shapes, features)
    winograd = Winograd(
        weights=packed,
        tile=TILES.index(tile),
        panel_width=tile.width,
        depth=depth,
        summed_run=summed_run(down.taps, across.taps, depth),
        strips=np.stack([strip_sources.ravel() * line, strip_points], -1),
        strip_count=len(strip_points),
        input_down=TransformPass.of(
            down,
            (vectors_in(blocks.x.sources_for(blocks.columns) * pixel), LANES, LANES),
            steps=(down.advance * line, line),
        ),
        input_across=TransformPass.of(
            across,
            (down.points, line, point),
            (columns, OUTPUTS * stride, square),
            (across.pieces, across.taps * stride, run),
            (vectors_in(run), LANES, LANES),
            steps=(stride, down.points * point),
        ),
        points=Scratch(across.points * down.points * point),
        point_stride=point,
        squares=tile.padded(offsets((rows * columns, square))),
        tiles=tiles,
        prefetch_pace=ceil_divide(tile.width, tiles),
        column=Scratch(down.points * products),
        output_down=TransformPass.of(
            down, (rows * columns * tile.vectors, LANES, LANES), steps=(products, across.points * half)
        ),
        output_across=output_across(blocks.columns * blocks.width),
        halfway=Scratch(max(OUTPUTS * across.points * half, down.points * line)),
        in_place=blocks.is_like_target,
        fetches_target=blocks.fetches_target,
        output_in_place=output_across(blocks.target_stride),
    )
    return winograd, packing
