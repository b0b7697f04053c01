"""One block of a shift convolution."""

from petapy.backends.cpu.delivery.geometry import FLOATS_PER_LINE
from petapy.backends.cpu.delivery.tiles import TILES
from petapy.backends.cpu.loops.calling import compiled, inlined, receive
from petapy.backends.cpu.loops.products import TileSums
from petapy.backends.cpu.loops.vectors import Code, LoopValue, at, routine
from petapy.backends.cpu.stages import Plane, Pointer


@routine
def multiply_shifted(
    code: Code,
    tile_number: LoopValue,
    tiles: LoopValue,
    source: LoopValue,
    positions: LoopValue,
    offsets: LoopValue,
    depth: LoopValue,
    panel: LoopValue,
    out: LoopValue,
    out_stride: LoopValue,
    next_source: LoopValue,
    source_lines: LoopValue,
    next_target: LoopValue,
    target_lines: LoopValue,
) -> None:
    """out[m, n] = the sum over k of source[positions[m] + offsets[k]] * panel[k, n].

    With each tile it asks for some cache lines of two stretches of memory that will be needed next.
    """
    for number in code.cases(tile_number, range(len(TILES))):
        tile = TILES[number]
        for index in code.range(0, tiles):
            for stretch, lines in [(next_source, source_lines), (next_target, target_lines)]:
                for line in code.range(index * lines, (index + 1) * lines):
                    code.prefetch(stretch + line * FLOATS_PER_LINE)
            sums, first = TileSums(code, tile), index * tile.rows
            sites = [source + positions[first + row] for row in range(tile.rows)]
            for feature in code.range(0, depth, unroll=4):
                sums.add_products(sites, offsets[feature], panel + feature * tile.width)
            for place, total in sums.places(out + first * out_stride, out_stride):
                code.store(place, total.value)


@routine
def gather_site(code: Code, site: LoopValue, offsets: LoopValue, features: LoopValue, out: LoopValue) -> None:
    for feature in code.range(0, features, unroll=8):
        out[feature] = site[offsets[feature]]


@inlined
def _block(blocks: Pointer, number: int) -> tuple[int, ...]:
    block = at(blocks, 5 * number)
    return block[0], block[1], block[2], block[3], block[4]


@compiled
def copy_block(
    task: int,
    source: Plane,
    start: int,
    steps: tuple[int, int],
    offsets: Pointer,
    blocks: Pointer,
    values: Pointer,
    receiver: Pointer,
) -> None:
    (top, left, rows, columns, displaced), features = _block(blocks, task), source.nf
    for row in range(rows):
        for column in range(columns):
            site = at(source.data, start + (top + row) * steps[0] + (left + column) * steps[1])
            out = at(values, (row * columns + column) * features)
            gather_site(site, at(offsets, displaced * features), features, out)
    receive(receiver, values, top, left, 0, rows, columns, features, columns * features, features)


@compiled
def deliver_block(
    task: int,
    source: Plane,
    destination: Plane,
    start: int,
    steps: tuple[int, int],
    lookahead: int,
    offsets: Pointer,
    blocks: Pointer,
    weights: Pointer,
    features: int,
    tile: int,
    tile_shape: tuple[int, int],
    positions: Pointer,
    products: Pointer,
    receiver: Pointer,
) -> None:
    top, left, rows, columns, displaced = _block(blocks, task)
    (tile_rows, tile_width), count = tile_shape, rows * columns
    tiles, panels = -(-count // tile_rows), -(-features // tile_width)
    for row in range(rows):
        for column in range(columns):
            positions[row * columns + column] = start + (top + row) * steps[0] + (left + column) * steps[1]
    for spare in range(count, tiles * tile_rows):
        positions[spare] = positions[count - 1]

    # Memory is idle while the products run, so it fetches this block's destination and the next one's source.
    next_source = at(source.data, positions[0] + rows * steps[0] + lookahead)
    next_target = at(destination.data, top * destination.y_stride + left * destination.x_stride)
    share = tiles * panels * FLOATS_PER_LINE
    source_lines = -(-((rows - 1) * steps[0] + columns * steps[1]) // share)
    target_lines = -(-((rows - 1) * destination.y_stride + columns * destination.x_stride) // share)
    if rows > columns:
        source_lines = target_lines = 0

    stride = panels * tile_width
    for panel in range(panels):
        done = panel * tiles * FLOATS_PER_LINE
        multiply_shifted(
            tile,
            tiles,
            source.data,
            positions,
            at(offsets, displaced * source.nf),
            source.nf,
            at(weights, panel * tile_width * source.nf),
            at(products, panel * tile_width),
            stride,
            at(next_source, done * source_lines),
            source_lines,
            at(next_target, done * target_lines),
            target_lines,
        )
    receive(receiver, products, top, left, 0, rows, columns, features, columns * stride, stride)
