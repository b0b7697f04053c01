"""The matrix product behind direct convolution, Winograd convolution and dense gradients."""

from petapy.backends.cpu.delivery.tiles import TILES, Tile
from petapy.backends.cpu.loops.vectors import Code, LoopValue, LoopVariable, routine
from petapy.backends.cpu.machine import LANES


class TileSums:
    """A tile of the product, in registers."""

    def __init__(self, code: Code, tile: Tile) -> None:
        self.code, self.tile = code, tile
        self.rows = [[LoopVariable(code.vector(0)) for _ in range(tile.vectors)] for _ in range(tile.rows)]

    def add_products(self, left_rows: list[LoopValue], index: LoopValue, right_row: LoopValue) -> None:
        code = self.code
        right = [code.load(right_row + vector * LANES) for vector in range(self.tile.vectors)]
        for left_row, sums in zip(left_rows, self.rows, strict=True):
            left = code.splat(left_row[index])
            for factor, total in zip(right, sums, strict=True):
                total.value = code.multiply_add(left, factor, total.value)

    def places(self, out: LoopValue, stride: LoopValue | int) -> list[tuple[LoopValue, LoopVariable]]:
        return [
            (out + stride * row + vector * LANES, total)
            for row, sums in enumerate(self.rows)
            for vector, total in enumerate(sums)
        ]

    def store(self, out: LoopValue, stride: LoopValue | int, add: LoopValue) -> None:
        code, places = self.code, self.places(out, stride)
        with code.when(add.compare("!=", 0)):
            for place, total in places:
                total.value += code.load(place)
        for place, total in places:
            code.store(place, total.value)


@routine
def multiply(
    code: Code,
    tile_number: LoopValue,
    tiles: LoopValue,
    left: LoopValue,
    rows: LoopValue,
    segments: LoopValue,
    segment_count: LoopValue,
    run: LoopValue,
    step: LoopValue,
    panel: LoopValue,
    panel_stride: LoopValue,
    panel_gap: LoopValue,
    out: LoopValue,
    out_stride: LoopValue,
    add: LoopValue,
) -> None:
    """out[m, n] = (or +=) the sum over s and k of left[rows[m] + segments[s] + k * step] * panel[s, k, n].

    The panel has a gap after each segment.
    """
    for number in code.cases(tile_number, range(len(TILES))):
        tile = TILES[number]
        for first in code.range(0, tiles * tile.rows, tile.rows):
            sums, right = TileSums(code, tile), LoopVariable(panel)
            left_rows = [left + rows[first + row] for row in range(tile.rows)]
            for segment in code.range(0, segment_count):
                start = segments[segment]
                for index in code.range(start, start + run * step, step, unroll=2):
                    sums.add_products(left_rows, index, right.value)
                    right.value += panel_stride
                right.value += panel_gap
            sums.store(out + first * out_stride, out_stride, add)


@routine
def multiply_points(
    code: Code,
    tile_number: LoopValue,
    tiles: LoopValue,
    points: LoopValue,
    left: LoopValue,
    point_stride: LoopValue,
    rows: LoopValue,
    run: LoopValue,
    panel: LoopValue,
    depth: LoopValue,
    prefetch_pace: LoopValue,
    out: LoopValue,
    add: LoopValue,
) -> None:
    """out[p, m, n] = (or +=) the sum over k < run of left[p * point_stride + rows[m] + k] * panel[p, k, n].

    The panel has `depth` rows for each point. They may be too many for the cache, so the tiles of one point
    share the fetching of the next one's.
    """
    for number in code.cases(tile_number, range(len(TILES))):
        tile, place_of_tile = TILES[number], LoopVariable(out)
        for point in code.range(0, points):
            right = panel + point * depth * tile.width
            ahead = LoopVariable(right + depth * tile.width)
            for first in code.range(0, tiles * tile.rows, tile.rows):
                sums = TileSums(code, tile)
                left_rows = [left + point * point_stride + rows[first + row] for row in range(tile.rows)]
                for index in code.range(0, run, unroll=2):
                    code.prefetch(ahead.value)
                    ahead.value += prefetch_pace
                    sums.add_products(left_rows, index, right + index * tile.width)
                sums.store(place_of_tile.value, tile.width, add)
                place_of_tile.value += tile.rows * tile.width
