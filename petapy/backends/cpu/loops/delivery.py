"""Delivery through shared weights to one band of target rows."""

from typing import Any

from petapy.backends.cpu.delivery.blocks import Blocks
from petapy.backends.cpu.delivery.direct import Direct
from petapy.backends.cpu.delivery.events import Bands, Events, Sample
from petapy.backends.cpu.delivery.geometry import Size
from petapy.backends.cpu.loops.calling import compiled, inlined, receive
from petapy.backends.cpu.loops.events import is_sparse, scatter
from petapy.backends.cpu.loops.products import multiply
from petapy.backends.cpu.loops.vectors import at
from petapy.backends.cpu.loops.windows import clear, copy_runs, copy_window
from petapy.backends.cpu.loops.winograd import winograd_block
from petapy.backends.cpu.stages import Plane, Pointer


@inlined
def direct_block(plan: Direct, blocks: Blocks, part: int, rows: int) -> None:
    depth = blocks.y.span * plan.run
    for feature in range(0, blocks.width, plan.panel_width):
        multiply(
            plan.tile,
            (rows * blocks.columns + plan.tile_rows - 1) // plan.tile_rows,
            blocks.window,
            plan.positions,
            plan.segments,
            blocks.y.span,
            plan.run,
            1,
            at(plan.weights, (part * blocks.width + feature) * depth),
            plan.panel_width,
            at(blocks.products, feature),
            blocks.width,
            False,
        )


@inlined
def _unfold(blocks: Blocks, rows: int, run: int) -> Pointer:
    """The block's targets in dense rows. Each position has `run` values for each of its target rows."""
    if blocks.width == run and blocks.y.group == 1:
        return blocks.products
    for row in range(rows * blocks.y.group):
        position, member = divmod(row, blocks.y.group)
        origin = at(blocks.products, position * blocks.columns * blocks.width + member * run)
        copy_runs(
            origin, blocks.width, at(blocks.unfolded, row * blocks.columns * run), run, blocks.columns, run
        )
    return blocks.unfolded


def deliver(method: str) -> Any:
    compute_block = {"direct": direct_block, "winograd": winograd_block}[method]

    @compiled
    def deliver_band(
        task: int,
        source: Plane,
        target: Size,
        receiver: Pointer,
        bands: Bands,
        sample: Sample,
        events: Events,
        blocks: Blocks,
        dense: Any,
    ) -> None:
        band, part = divmod(task, bands.parts)
        band_top = band * bands.rows - bands.shift
        top, bottom = max(0, band_top), min(target.ny, band_top + bands.rows)
        pixel, feature = bands.features, part * bands.features
        features = min(pixel, target.nf - feature)
        if is_sparse(source.data, sample):
            stride = events.canvas.stride
            clear(events.sums, (bottom - top) * stride)
            scatter(source, events, part, band, top, bottom - top)
            sums = at(events.sums, events.canvas.margin)
            receive(receiver, sums, top, 0, feature, bottom - top, target.nx, features, stride, pixel)
            return
        y, x = blocks.y, blocks.x
        height, width = blocks.rows * y.group, blocks.columns * x.group
        window_rows = (blocks.rows - 1) * y.advance + y.span
        window_columns = (blocks.columns - 1) * x.advance + x.span
        for block_top in range(band_top, bottom, height):
            row = (block_top + y.shift) // y.group
            rows = min(blocks.rows, y.positions - row)
            for column in range(0, x.positions, blocks.columns):
                window_top, window_left = row * y.advance + y.first, column * x.advance + x.first
                copy_window(
                    source,
                    window_top,
                    window_left,
                    window_rows,
                    window_columns,
                    blocks.window,
                    blocks.window_stride,
                )
                compute_block(dense, blocks, part, rows)
                values = _unfold(blocks, rows, x.group * pixel)
                block_left = column * x.group - x.shift
                first_y, first_x = max(0, block_top), max(0, block_left)
                ny, nx = (
                    min(bottom, block_top + height) - first_y,
                    min(target.nx, block_left + width) - first_x,
                )
                values = at(values, ((first_y - block_top) * width + first_x - block_left) * pixel)
                receive(receiver, values, first_y, first_x, feature, ny, nx, features, width * pixel, pixel)

    return deliver_band
