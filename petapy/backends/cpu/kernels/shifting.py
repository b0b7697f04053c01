"""Shift convolution as a matrix product that reads its left factor in place, through a table of offsets."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from petapy.backends.cpu.delivery.geometry import even_part
from petapy.backends.cpu.delivery.panels import Panels, entries, packed_field, packing_stage, padded
from petapy.backends.cpu.delivery.tiles import TILES, best_tile
from petapy.backends.cpu.stages import Loop, Receiver, Scratch, Stage
from petapy.backends.registry import kernel
from petapy.backends.sizes import round_up
from petapy.ir.fields import View
from petapy.ir.shifting import CopyShifted, DeliverShifted, ShiftAxis, ShiftedReading

# What a block's positions read should stay in the cache, but each weight should serve many once it is loaded.
BLOCK_FLOATS = 4096
FEWEST_POSITIONS = 60


def _ranges(axis: ShiftAxis, targets: int) -> tuple[range, range, range]:
    """The targets before the displaced ones, those, and the rest."""
    first = min(max(axis.displaced.start, 0), targets)
    end = min(max(axis.displaced.stop, first), targets)
    return range(first), range(first, end), range(end, targets)


def _blocks(op: ShiftedReading, positions: int) -> Iterator[tuple[int, ...]]:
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


def _block_arguments(op: ShiftedReading) -> tuple[dict[str, Any], np.ndarray]:
    """What both loops take, and the number of positions in each block."""
    y, x, (_, y_stride, x_stride, _) = op.along_y, op.along_x, op.source.strides
    positions = max(FEWEST_POSITIONS, BLOCK_FLOATS // max(op.source.shape[3], op.target.shape[3]))
    # By their last row, so that a narrow block at the side comes after those that bring its source in.
    blocks = np.array(sorted(_blocks(op, positions), key=lambda block: (block[0] + block[2], block[1])))
    arguments = {
        "source": op.source,
        "start": y.start * y_stride + x.start * x_stride,
        "steps": (y.stride * y_stride, x.stride * x_stride),
        "offsets": op.offsets(),
        "blocks": blocks,
        "receiver": Receiver(op.target, op.accumulate, op.epilogue),
    }
    return arguments, blocks[:, 2] * blocks[:, 3]


@kernel(CopyShifted, "cpu")
def shifted_copy(op: CopyShifted) -> list[Stage]:
    (arguments, sizes), (batch, ny, nx, nf) = _block_arguments(op), op.target.shape
    arguments["values"] = Scratch(int(sizes.max()) * nf)
    return [Stage(Loop("shifting", "copy_block"), arguments, batch, len(sizes), 1.5 * ny * nx * nf)]


def _destination(op: DeliverShifted) -> View:
    """Where the results go. If that cannot be prefetched in one stretch, the source stands in."""
    written = op.epilogue.writes() if op.epilogue else [op.target]
    suitable = (
        view for view in written if view.dtype == np.float32 and view.strides[2:] == (op.target.shape[3], 1)
    )
    return next(suitable, op.source)


@kernel(DeliverShifted, "cpu")
def shift_convolution(op: DeliverShifted) -> list[Stage]:
    (arguments, sizes), (batch, ny, nx, width), depth = (
        _block_arguments(op),
        op.target.shape,
        op.source.shape[3],
    )
    tile, only_tap = best_tile(int(np.median(sizes)), width, depth), np.zeros(1, int)
    columns = padded(entries(only_tap, only_tap, op.weights.targets), tile.width)
    panels = Panels.of(op.weights, entries(only_tap, only_tap, op.weights.sources), columns, tile.width)
    packed = packed_field(op.weights, ("shifted", tile.width), panels.size)
    most_positions = round_up(int(sizes.max()), tile.rows)
    arguments |= {
        "weights": packed,
        "features": width,
        "tile": TILES.index(tile),
        "tile_shape": (tile.rows, tile.width),
        "positions": Scratch(most_positions, np.int64),
        "products": Scratch(most_positions * panels.panels * tile.width),
        # These two only steer the prefetching.
        "destination": _destination(op),
        "lookahead": op.along_y.reach * op.source.strides[1],
    }
    product = Stage(
        Loop("shifting", "deliver_block"), arguments, batch, len(sizes), tile.cycles(ny * nx, width, depth)
    )
    return [packing_stage(op.weights, panels, packed), product]
