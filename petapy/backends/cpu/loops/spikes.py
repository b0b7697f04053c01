"""Events from a source with few features: the patch of each active neuron is added on its own."""

from typing import Any

from petapy.backends.cpu.delivery.areas import Area
from petapy.backends.cpu.delivery.events import STRETCH, Events
from petapy.backends.cpu.loops.calling import inlined
from petapy.backends.cpu.loops.events import add_patch, find_active
from petapy.backends.cpu.loops.vectors import Code, LoopValue, LoopVariable, at, routine
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Plane, Pointer


@routine
def _list_stretches(code: Code, source: Any, area: Any, busy: LoopValue) -> LoopValue:
    """List the row and the first neuron of each stretch that is not silent, without branching."""
    first, length = area.first_column * source.nf, (area.end_column - area.first_column) * source.nf
    whole, count = length & -STRETCH, LoopVariable(code.integer(0))
    rest = code.first_lanes(length - whole, STRETCH)

    def append(y: LoopValue, start: LoopValue, neurons: LoopValue) -> None:
        busy[count.value * 2], busy[count.value * 2 + 1] = y, start
        count.value += code.any_nonzero(neurons).resized()

    for y in code.range(area.first_row, area.end_row):
        row = source.data + y * source.y_stride
        for start in code.range(first, first + whole, STRETCH):
            append(y, start, code.load(row + start, STRETCH))
        with code.when(whole.compare("<", length)):
            append(y, first + whole, code.load_part(row + first + whole, rest))
    return count.value


@inlined
def scatter_neurons(
    source: Plane,
    plan: Events,
    weights: Pointer,
    area: Area,
    out: Pointer,
    stride: int,
    left: int,
    right: int,
) -> None:
    """`out` is the area's first row, from the layer's left edge. Only values `left` to `right` are touched."""
    canvas, rows = plan.canvas, area.bottom - area.top
    run = (canvas.run + LANES - 1) // LANES * LANES
    for record in range(_list_stretches(source, area, plan.positions)):
        y, start = plan.positions[2 * record], plan.positions[2 * record + 1]
        stretch, length = at(source.data, y * source.y_stride + start), area.end_column * source.nf - start
        top = canvas.tops[y] - area.top
        first_row, end_row = max(0, -top), min(canvas.patch_rows, rows - top)
        for neuron in range(
            find_active(stretch, min(STRETCH, length), plan.active_indices, plan.active_values)
        ):
            x, feature = divmod(start + plan.active_indices[neuron], source.nf)
            key, place = plan.keys.rows[y] + plan.keys.columns[x] + feature, canvas.places[x] - canvas.margin
            first, end = max(left, place), min(right, place + canvas.run)
            add_patch(
                plan.active_values[neuron],
                at(weights, (key * canvas.patch_rows + first_row) * run + first - place),
                run,
                at(out, (top + first_row) * stride + first),
                stride,
                end_row - first_row,
                end - first,
                right - first,
            )
