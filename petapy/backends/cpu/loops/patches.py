"""Delivery through a patch per neuron, and its gradient."""

import numpy as np

from petapy.backends.cpu.delivery.events import Canvas
from petapy.backends.cpu.delivery.geometry import Reach
from petapy.backends.cpu.loops.areas import area_of, clear_area, receive_area
from petapy.backends.cpu.loops.calling import compiled, receive
from petapy.backends.cpu.loops.events import add_patch, find_active
from petapy.backends.cpu.loops.vectors import Code, LoopValue, LoopVariable, at, routine
from petapy.backends.cpu.loops.windows import clear, copy_window
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Plane, Pointer


@routine
def _patch_product(
    code: Code,
    patch: LoopValue,
    window: LoopValue,
    stride: LoopValue,
    rows: LoopValue,
    run: LoopValue,
    out: LoopValue,
) -> None:
    whole = run & -LANES
    rest = code.first_lanes(run - whole)
    total = LoopVariable(code.vector(0))
    for row in code.range(0, rows):
        weights, neurons = patch + row * run, window + row * stride
        # A sum per row lets the processor work on several rows at once.
        in_row = LoopVariable(code.load_part(weights + whole, rest) * code.load_part(neurons + whole, rest))
        for index in code.range(0, whole, LANES):
            in_row.value = code.multiply_add(
                code.load(weights + index), code.load(neurons + index), in_row.value
            )
        total.value += in_row.value
    out[0] = code.lane_sum(total.value)


@compiled
def scatter_area(
    task: int,
    source: Plane,
    features: int,
    receiver: Pointer,
    stored: Pointer,
    offset: int,
    table: Plane,
    areas: Pointer,
    canvas: Canvas,
    sums: Pointer,
    indices: Pointer,
    values: Pointer,
) -> None:
    area = area_of(areas, task)
    clear_area(sums, canvas, area, features)
    length = (area.end_column - area.first_column) * source.nf
    for y in range(area.first_row, area.end_row):
        start = canvas.tops[y] - area.top
        first, end = max(0, -start), min(canvas.patch_rows, area.bottom - canvas.tops[y])
        row = at(source.data, y * source.y_stride + area.first_column * source.nf)
        for neuron in range(find_active(row, length, indices, values)):
            column, feature = divmod(indices[neuron], source.nf)
            x = area.first_column + column
            number = table.data[y * table.y_stride + x * table.x_stride + feature * table.f_stride]
            patch = at(stored, offset + (number * canvas.patch_rows + first) * canvas.run)
            place = at(sums, (start + first) * canvas.stride + canvas.places[x])
            add_patch(
                values[neuron],
                patch,
                canvas.run,
                place,
                canvas.stride,
                end - first,
                canvas.run,
                canvas.stride,
            )
    receive_area(receiver, sums, canvas, area, features, features)


@compiled
def gather_row(
    task: int,
    source: Plane,
    receiver: Pointer,
    stored: Pointer,
    offset: int,
    table: Plane,
    canvas: Canvas,
    window: Pointer,
    sums: Pointer,
) -> None:
    start = canvas.tops[task]
    first, end = max(0, -start), min(canvas.patch_rows, source.ny - start)
    clear(window, (end - first) * canvas.stride)
    copy_window(source, start + first, 0, end - first, source.nx, at(window, canvas.margin), canvas.stride)
    clear(sums, table.nx * table.nf)
    for x in range(canvas.first_column, canvas.end_column):
        for feature in range(table.nf):
            number = table.data[task * table.y_stride + x * table.x_stride + feature * table.f_stride]
            patch = at(stored, offset + (number * canvas.patch_rows + first) * canvas.run)
            out = at(sums, x * table.nf + feature)
            _patch_product(patch, at(window, canvas.places[x]), canvas.stride, end - first, canvas.run, out)
    receive(receiver, sums, task, 0, 0, 1, table.nx, table.nf, 0, table.nf)


@compiled
def correlate_row(
    task: int,
    source: Plane,
    target: Plane,
    stored: Pointer,
    offset: int,
    table: Plane,
    y: Reach,
    x: Reach,
    scale: Plane,
    rounded: bool,
    indices: Pointer,
    values: Pointer,
) -> None:
    top, run = y.starts[task], x.entries * target.nf
    for element in range(source.batch):
        row = at(source.data, element * source.batch_stride + task * source.y_stride)
        for neuron in range(find_active(row, source.nx * source.nf, indices, values)):
            column, feature = divmod(indices[neuron], source.nf)
            number = table.data[task * table.y_stride + column * table.x_stride + feature * table.f_stride]
            left, factor = x.starts[column], values[neuron] * scale.data[0]
            first, end = max(0, -left) * target.nf, min(x.entries, target.nx - left) * target.nf
            for entry in range(max(0, -top), min(y.entries, target.ny - top)):
                sums = at(stored, offset + (number * y.entries + entry) * run)
                corner = element * target.batch_stride + (top + entry) * target.y_stride + left * target.nf
                for index in range(first, end):
                    product = factor * target.data[corner + index]
                    sums[index] += np.rint(product) if rounded else product
