"""The gradient of shared weights, from a dense source or from a sparse one."""

import numpy as np

from petapy.backends.cpu.delivery.events import Canvas, Keys, Sample
from petapy.backends.cpu.delivery.gradients import Copy
from petapy.backends.cpu.delivery.panels import Panels
from petapy.backends.cpu.loops.calling import compiled, inlined
from petapy.backends.cpu.loops.events import add_patch, find_active, is_sparse
from petapy.backends.cpu.loops.packing import element_of
from petapy.backends.cpu.loops.products import multiply
from petapy.backends.cpu.loops.vectors import at
from petapy.backends.cpu.loops.windows import clear, copy_runs, copy_window
from petapy.backends.cpu.stages import Plane, Pointer


@inlined
def _move_to_totals(
    partial: Pointer, totals: Pointer, count: int, scale: float, rounded: bool, first: bool
) -> None:
    for index in range(count):
        value = partial[index] * scale
        totals[index] = (np.rint(value) if rounded else value) + (0.0 if first else totals[index])
    clear(partial, count)


@inlined
def _unpack(totals: Pointer, panels: Panels, first_row: int, rows: int, panel: int, sums: Pointer) -> None:
    for row in range(rows):
        for column in range(panels.width):
            element = element_of(panels, first_row + row, panel * panels.width + column)
            if element >= 0:
                sums[element] += totals[row * panels.width + column]


@compiled
def copy_cells(
    task: int, tasks: int, source: Plane, sample: Sample, view: Plane, copy: Copy, row: Pointer, out: Plane
) -> None:
    if is_sparse(source.data, sample):
        return
    run, columns = copy.columns * view.nf, copy.cells_across * copy.columns
    for line in range(task * copy.cells_down // tasks, (task + 1) * copy.cells_down // tasks):
        for member in range(copy.rows):
            copy_window(
                view, copy.top + line * copy.rows + member, copy.left, 1, columns, row, columns * view.nf
            )
            copy_runs(
                row, run, at(out.data, line * copy.line + member * run), copy.cell, copy.cells_across, run
            )


@compiled
def correlate_dense(
    task: int,
    source: Plane,
    sample: Sample,
    scale: Plane,
    rounded: bool,
    sums: Pointer,
    panels: Panels,
    left: Plane,
    right: Plane,
    cells: Copy,
    tile: int,
    tile_shape: tuple[int, int],
    task_rows: int,
    window: Pointer,
    lines: Pointer,
    block_lines: int,
    advance: int,
    partial: Pointer,
    totals: Pointer,
) -> None:
    part, panel = divmod(task, panels.panels)
    first_row, (tile_rows, tile_width) = part * task_rows, tile_shape
    rows = min(task_rows, panels.depth - first_row)
    clear(partial, task_rows * panels.width)
    taken = 0
    for element in range(source.batch):
        if is_sparse(at(source.data, element * source.batch_stride), sample):
            continue
        for line in range(0, cells.cells_down, block_lines):
            targets = at(right.data, element * right.batch_stride + line * cells.line + panel * panels.width)
            for column in range(0, panels.width, tile_width):
                multiply(
                    tile,
                    (rows + tile_rows - 1) // tile_rows,
                    at(left.data, element * left.batch_stride),
                    at(window, first_row),
                    at(lines, line),
                    min(block_lines, cells.cells_down - line),
                    cells.cells_across,
                    advance,
                    at(targets, column),
                    cells.cell,
                    at(partial, column),
                    panels.width,
                    True,
                )
        if rounded:
            _move_to_totals(partial, totals, rows * panels.width, scale.data[0], True, taken == 0)
        taken += 1
    if taken:
        if not rounded:
            _move_to_totals(partial, totals, rows * panels.width, 1.0, False, True)
        _unpack(totals, panels, first_row, rows, panel, sums)


@compiled
def correlate_sparse(
    task: int,
    source: Plane,
    target: Plane,
    sample: Sample,
    scale: Plane,
    rounded: bool,
    sums: Pointer,
    panels: Panels,
    features: int,
    task_rows: int,
    canvas: Canvas,
    keys: Keys,
    window: Pointer,
    indices: Pointer,
    values: Pointer,
    partial: Pointer,
    totals: Pointer,
) -> None:
    size, run = task_rows * panels.width, panels.width // canvas.patch_rows
    # A task that has all the features can search a whole row at once.
    columns = max(1, canvas.end_column - canvas.first_column) if features == source.nf else 1
    length = columns * min(features, source.nf - task * features)
    taken = 0
    for element in range(source.batch):
        neurons = at(source.data, element * source.batch_stride)
        if not is_sparse(neurons, sample):
            continue
        if not taken:
            clear(partial, size)
            clear(window, target.ny * canvas.stride)
        targets, inside = at(target.data, element * target.batch_stride), at(window, canvas.margin)
        copy_runs(targets, target.y_stride, inside, canvas.stride, target.ny, target.nx * target.nf)
        for y in range(source.ny):
            top = canvas.tops[y]
            first, end = max(0, -top), min(canvas.patch_rows, target.ny - top)
            for left in range(canvas.first_column, canvas.end_column, columns):
                row = at(neurons, y * source.y_stride + left * source.nf + task * features)
                for neuron in range(find_active(row, length, indices, values)):
                    column, feature = divmod(indices[neuron], source.nf)
                    key = keys.rows[y] + keys.columns[left + column] + feature
                    under = at(window, (top + first) * canvas.stride + canvas.places[left + column])
                    patch = at(partial, key * panels.width + first * run)
                    add_patch(values[neuron], under, canvas.stride, patch, run, end - first, run)
        _move_to_totals(partial, totals, size, scale.data[0], rounded, taken == 0)
        taken += 1
    if taken:
        _unpack(totals, panels, task * task_rows, task_rows, 0, sums)
