"""Shift convolution as a matrix product that reads its left factor in place, through a table of offsets."""

import itertools
from collections.abc import Iterator

import numpy as np

from petapy.backends.cpu.delivery.geometry import even_part, round_up
from petapy.backends.cpu.delivery.panels import Panels, entries, packed_field, packing_stage, padded
from petapy.backends.cpu.delivery.tiles import TILES, best_tile
from petapy.backends.cpu.stages import Loop, Receiver, Scratch, Stage
from petapy.backends.registry import kernel
from petapy.program.shifting import DeliverShifted, ShiftAxis

# What a block's positions read should stay in the cache, but each weight should serve many once it is loaded.
BLOCK_FLOATS = 4096
FEWEST_POSITIONS = 60


def _ranges(axis: ShiftAxis, targets: int) -> tuple[range, range, range]:
    """The targets before the displaced ones, those, and the rest."""
    first = min(max(axis.displaced.start, 0), targets)
    end = min(max(axis.displaced.stop, first), targets)
    return range(first), range(first, end), range(end, targets)


def _blocks(op: DeliverShifted, positions: int) -> Iterator[tuple[int, ...]]:
    """Top, left, rows, columns, and whether the block is displaced. Each is wholly so or not at all."""
    _, ny, nx, _ = op.target.shape
    (above, middle, below), (left, centre, right) = _ranges(op.along_y, ny), _ranges(op.along_x, nx)
    border = [(above, range(nx)), (below, range(nx)), (middle, left), (middle, right)]
    for displaced, regions in enumerate([border, [(middle, centre)]]):
        for rows, columns in filter(all, regions):
            width = even_part(len(columns), 2 * positions)
            height = even_part(len(rows), round(positions / width))
            for top, first in itertools.product(rows[::height], columns[::width]):
                yield top, first, min(height, rows.stop - top), min(width, columns.stop - first), displaced


@kernel(DeliverShifted, "cpu")
def shift_convolution(op: DeliverShifted) -> list[Stage]:
    batch, ny, nx, width = op.target.shape
    depth, (_, y_stride, x_stride, _) = op.source.shape[3], op.source.strides
    positions = max(FEWEST_POSITIONS, BLOCK_FLOATS // max(depth, width))
    # By their last row, so that a narrow block at the side comes after those that bring its source in.
    blocks = np.array(sorted(_blocks(op, positions), key=lambda block: (block[0] + block[2], block[1])))
    sizes = blocks[:, 2] * blocks[:, 3]
    tile = best_tile(int(np.median(sizes)), width, depth)
    only_tap = np.zeros(1, int)
    columns = padded(entries(only_tap, only_tap, op.weights.targets), tile.width)
    panels = Panels.of(op.weights, entries(only_tap, only_tap, op.weights.sources), columns, tile.width)
    packed = packed_field(op.weights, ("shifted", tile.width), panels.size)
    most_positions = round_up(int(sizes.max()), tile.rows)
    arguments = {
        "source": op.source,
        # These two only steer the prefetching.
        "destination": op.epilogue.outputs[0].target if op.epilogue else op.target,
        "lookahead": op.along_y.reach * y_stride,
        "start": op.along_y.start * y_stride + op.along_x.start * x_stride,
        "steps": (op.along_y.stride * y_stride, op.along_x.stride * x_stride),
        "offsets": op.offsets(),
        "blocks": blocks,
        "weights": packed,
        "features": width,
        "tile": TILES.index(tile),
        "tile_shape": (tile.rows, tile.width),
        "positions": Scratch(most_positions, np.int64),
        "products": Scratch(most_positions * panels.panels * tile.width),
        "receiver": Receiver(op.target, op.accumulate, op.epilogue),
    }
    product = Stage(
        Loop("shifting", "deliver_block"), arguments, batch, len(blocks), tile.cycles(ny * nx, width, depth)
    )
    return [packing_stage(op.weights, panels, packed), product]
