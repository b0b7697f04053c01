"""One block of a shift convolution."""

from petapy.backends.cpu.loops.calling import compiled, receive
from petapy.backends.cpu.loops.products import multiply
from petapy.backends.cpu.loops.vectors import at
from petapy.backends.cpu.stages import Plane, Pointer


@compiled
def deliver_block(
    task: int,
    source: Plane,
    start: int,
    steps: tuple[int, int],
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
    block = at(blocks, 5 * task)
    top, left, rows, columns, displaced = block[0], block[1], block[2], block[3], block[4]
    (tile_rows, tile_width), count = tile_shape, rows * columns
    tiles, stride = -(-count // tile_rows), -(-features // tile_width) * tile_width
    for row in range(rows):
        for column in range(columns):
            positions[row * columns + column] = start + (top + row) * steps[0] + (left + column) * steps[1]
    for spare in range(count, tiles * tile_rows):
        positions[spare] = positions[count - 1]
    for first in range(0, features, tile_width):
        panel, own_offsets = at(weights, first * source.nf), at(offsets, displaced * source.nf)
        out = at(products, first)
        multiply(
            tile,
            tiles,
            source.data,
            positions,
            own_offsets,
            source.nf,
            1,
            1,
            panel,
            tile_width,
            out,
            stride,
            False,
        )
    receive(receiver, products, top, left, 0, rows, columns, features, columns * stride, stride)
