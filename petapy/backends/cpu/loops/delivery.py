"""Delivery through shared weights to one area of the target."""

from typing import Any

from petapy.backends.cpu.delivery.areas import Area
from petapy.backends.cpu.delivery.blocks import Blocks
from petapy.backends.cpu.delivery.direct import Direct
from petapy.backends.cpu.delivery.events import MANY_FEATURES, Events, Sample
from petapy.backends.cpu.delivery.geometry import Fold
from petapy.backends.cpu.delivery.panels import Panels
from petapy.backends.cpu.loops.areas import area_of, clear_area, receive_area
from petapy.backends.cpu.loops.calling import compiled, inlined, receive
from petapy.backends.cpu.loops.events import is_sparse, scatter_positions
from petapy.backends.cpu.loops.packing import pack_panel
from petapy.backends.cpu.loops.products import multiply
from petapy.backends.cpu.loops.spikes import scatter_neurons
from petapy.backends.cpu.loops.vectors import at
from petapy.backends.cpu.loops.windows import clear_runs, copy_runs, copy_window
from petapy.backends.cpu.loops.winograd import winograd_block
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Plane, Pointer


@inlined
def direct_block(
    plan: Direct,
    blocks: Blocks,
    source: Plane,
    top: int,
    left: int,
    part: int,
    rows: int,
    out: Pointer,
    in_place: bool,
) -> None:
    depth, bottom, window = blocks.y.span * plan.run, top + blocks.window_rows, blocks.window
    is_inside = top >= 0 and bottom <= source.ny and left >= 0 and left + blocks.window_columns <= source.nx
    if is_inside and blocks.window_stride == source.y_stride:
        window = at(source.data, top * source.y_stride + left * source.nf)
    else:
        copy_window(
            source, top, left, blocks.window_rows, blocks.window_columns, window, blocks.window_stride
        )
    for feature in range(0, blocks.width, plan.panel_width):
        used = at(plan.used, 4 * (feature // plan.panel_width))
        first_row, patch_rows, first_value, run = used[0], used[1], used[2], used[3]
        panel = at(plan.weights, (part * blocks.width + feature) * depth)
        multiply(
            plan.tile,
            (rows * blocks.columns + plan.tile_rows - 1) // plan.tile_rows,
            at(window, first_value),
            plan.positions,
            at(plan.segments, first_row),
            patch_rows,
            run,
            1,
            at(panel, (first_row * plan.run + first_value) * plan.panel_width),
            plan.panel_width,
            (plan.run - run) * plan.panel_width,
            at(out if in_place else blocks.products, feature),
            blocks.width,
            False,
        )


BLOCK_METHODS = {"direct": direct_block, "winograd": winograd_block}


@inlined
def unfold(blocks: Blocks, rows: int, run: int) -> Pointer:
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


@inlined
def _receive_block(
    receiver: Pointer, blocks: Blocks, area: Area, row: int, column: int, rows: int, pixel: int, features: int
) -> None:
    """Hand over the targets of the block that begins at this position, as far as they lie in the area."""
    y, x = blocks.y, blocks.x
    values, width = unfold(blocks, rows, x.group * pixel), blocks.columns * x.group
    block_top, block_left = row * y.group - y.shift, column * x.group - x.shift
    top, left = max(area.top, block_top), max(area.left, block_left)
    ny = min(area.bottom, block_top + rows * y.group) - top
    nx = min(area.right, block_left + width) - left
    values = at(values, ((top - block_top) * width + left - block_left) * pixel)
    receive(receiver, values, top, left, area.part * pixel, ny, nx, features, width * pixel, pixel)


@inlined
def _lies_in_area(blocks: Blocks, area: Area, row: int, column: int) -> bool:
    """For a block whose rows of positions are rows of targets."""
    left = column * blocks.x.group - blocks.x.shift
    right = left + blocks.columns * blocks.x.group
    return row + blocks.rows <= area.bottom and left >= area.left and right <= area.right


@inlined
def _place_in_target(blocks: Blocks, target: Plane, row: int, column: int) -> Pointer:
    return at(target.data, row * target.y_stride + (column * blocks.x.group - blocks.x.shift) * target.nf)


@inlined
def _positions(fold: Fold, first_target: int, end_target: int) -> tuple[int, int]:
    return (first_target + fold.shift) // fold.group, (end_target + fold.shift - 1) // fold.group + 1


@inlined
def _scatter_in_place(source: Plane, plan: Events, area: Area, target: Plane) -> None:
    out, left, right = (
        at(target.data, area.top * target.y_stride),
        area.left * target.nf,
        area.right * target.nf,
    )
    clear_runs(at(out, left), target.y_stride, area.bottom - area.top, right - left)
    scatter_neurons(source, plan, plan.weights, area, out, target.y_stride, left, right)


@inlined
def _scatter_on_canvas(source: Plane, plan: Events, area: Area, pixel: int) -> None:
    canvas = plan.canvas
    weights = at(plan.weights, area.part * plan.chunks * plan.patches * plan.chunk_vectors * LANES)
    clear_area(plan.sums, canvas, area, pixel)
    if source.nf >= MANY_FEATURES:
        scatter_positions(source, plan, weights, area)
    else:
        out, right = at(plan.sums, canvas.margin), canvas.stride - canvas.margin
        scatter_neurons(source, plan, weights, area, out, canvas.stride, -canvas.margin, right)


@compiled
def note_change(task: int, is_fresh: Pointer) -> None:
    is_fresh[task] = 0


@compiled
def pack_if_sparse(
    task: int,
    tasks: int,
    source: Plane,
    sample: Sample,
    is_fresh: Pointer,
    weights: Pointer,
    panels: Panels,
    elements: Pointer,
    packed: Pointer,
) -> None:
    for element in range(source.batch):
        if not is_fresh[task] and is_sparse(at(source.data, element * source.batch_stride), sample):
            is_fresh[task] = 1
            for panel in range(task * panels.panels // tasks, (task + 1) * panels.panels // tasks):
                pack_panel(weights, panels, panel, elements, at(packed, panel * panels.depth * panels.width))


def deliver(method: str) -> Any:
    compute_block = BLOCK_METHODS[method]

    @compiled
    def deliver_area(
        task: int,
        source: Plane,
        target: Plane,
        in_place: int,
        receiver: Pointer,
        areas: Pointer,
        pixel: int,
        sample: Sample,
        events: Events,
        blocks: Blocks,
        dense: Any,
    ) -> None:
        """A task computes `pixel` features of each target. In the last part, not all of them exist."""
        area = area_of(areas, task)
        features = min(pixel, target.nf - area.part * pixel)
        if is_sparse(source.data, sample):
            if in_place:
                _scatter_in_place(source, events, area, target)
            else:
                _scatter_on_canvas(source, events, area, pixel)
                receive_area(receiver, events.sums, events.canvas, area, pixel, features)
            return
        first_row, end_row = _positions(blocks.y, area.top, area.bottom)
        first_column, end_column = _positions(blocks.x, area.left, area.right)
        for row in range(first_row, end_row, blocks.rows):
            rows, top = min(blocks.rows, end_row - row), row * blocks.y.advance + blocks.y.first
            for column in range(first_column, end_column, blocks.columns):
                left = column * blocks.x.advance + blocks.x.first
                is_in_place = dense.in_place and _lies_in_area(blocks, area, row, column)
                out = _place_in_target(blocks, target, row, column)
                compute_block(dense, blocks, source, top, left, area.part, rows, out, is_in_place)
                if not is_in_place:
                    _receive_block(receiver, blocks, area, row, column, rows, pixel, features)

    return deliver_area
