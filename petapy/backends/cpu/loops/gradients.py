"""The gradient of shared weights, from a dense source or from a sparse one."""

import numpy as np

from petapy.backends.cpu.delivery.events import Canvas, Keys, Sample
from petapy.backends.cpu.delivery.geometry import Fold
from petapy.backends.cpu.delivery.gradients import GradientOperand, Sharing
from petapy.backends.cpu.delivery.panels import Panels
from petapy.backends.cpu.loops.calling import compiled, inlined
from petapy.backends.cpu.loops.events import add_patch, find_active, is_sparse
from petapy.backends.cpu.loops.packing import unpack_rows
from petapy.backends.cpu.loops.products import multiply
from petapy.backends.cpu.loops.vectors import at
from petapy.backends.cpu.loops.windows import clear, copy_runs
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
def _copy_block(operand: GradientOperand, element: int, part: int, top: int, left: int) -> None:
    """From neuron (top, left) on, with zeros outside the view."""
    view, group = operand.neurons, operand.group_columns
    rows, features = (
        operand.cells_down * operand.group_rows,
        min(operand.features, view.nf - part * operand.features),
    )
    inside = (
        top >= 0 and top + rows <= view.ny and left >= 0 and left + operand.cells_across * group <= view.nx
    )
    if not inside or features < operand.features:
        clear(operand.values, operand.cells_down * operand.line)
    for row in range(max(0, -top), min(rows, view.ny - top)):
        line, member_row = divmod(row, operand.group_rows)
        start = element * view.batch_stride + (top + row) * view.y_stride + part * operand.features
        for member in range(group):
            x = left + member
            first, end = max(0, -(x // group)), min(operand.cells_across, -((x - view.nx) // group))
            origin = at(view.data, start + (x + first * group) * view.nf)
            in_cell = (member_row * group + member) * operand.features
            place = at(operand.values, line * operand.line + first * operand.cell + in_cell)
            # Neurons that follow each other on both sides are copied as one run.
            joined = max(1, end - first) if features == view.nf == operand.cell else 1
            copy_runs(
                origin, group * view.nf, place, operand.cell, (end - first) // joined, features * joined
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
    sharing: Sharing,
    slab_totals: Pointer,
    y: Fold,
    x: Fold,
    left: GradientOperand,
    right: GradientOperand,
    tile: int,
    tile_shape: tuple[int, int],
    window: Pointer,
    lines: Pointer,
    elements: Pointer,
    partial: Pointer,
    totals: Pointer,
) -> None:
    part, slab = divmod(task, sharing.slabs)
    near, far = divmod(part, panels.panels)
    (tile_rows, tile_width), size = tile_shape, sharing.rows * panels.width
    taken = 0
    for element in range(source.batch):
        if is_sparse(at(source.data, element * source.batch_stride), sample):
            continue
        if not taken:
            clear(partial, size + tile_rows * panels.width)
            clear(right.values, right.cells_down * right.line)
        for block in range(
            slab * sharing.blocks // sharing.slabs, (slab + 1) * sharing.blocks // sharing.slabs
        ):
            down, across = divmod(block, sharing.blocks_across)
            row, column = down * right.cells_down, across * right.cells_across
            _copy_block(left, element, near, row * y.advance + y.first, column * x.advance + x.first)
            _copy_block(right, element, far, row * y.group - y.shift, column * x.group - x.shift)
            for first in range(0, panels.width, tile_width):
                multiply(
                    tile,
                    (sharing.rows + tile_rows - 1) // tile_rows,
                    left.values,
                    window,
                    lines,
                    min(right.cells_down, y.positions - row),
                    right.cells_across,
                    x.advance * left.cell,
                    at(right.values, first),
                    right.cell,
                    0,
                    at(partial, first),
                    panels.width,
                    True,
                )
        if rounded:
            _move_to_totals(partial, totals, size, scale.data[0], True, taken == 0)
        taken += 1
    if taken and not rounded:
        _move_to_totals(partial, totals, size, 1.0, False, True)
    if sharing.slabs > 1:
        for index in range(size):
            slab_totals[task * size + index] = totals[index] if taken else 0.0
    elif taken:
        unpack_rows(totals, panels, near * sharing.rows, sharing.rows, far, elements, sums)


@compiled
def add_slabs(
    task: int, sums: Pointer, panels: Panels, sharing: Sharing, slab_totals: Pointer, elements: Pointer
) -> None:
    near, far = divmod(task, panels.panels)
    size = sharing.rows * panels.width
    totals = at(slab_totals, task * sharing.slabs * size)
    for slab in range(1, sharing.slabs):
        for index in range(size):
            totals[index] += totals[slab * size + index]
    unpack_rows(totals, panels, near * sharing.rows, sharing.rows, far, elements, sums)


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
    elements: Pointer,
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
                    add_patch(values[neuron], under, canvas.stride, patch, run, end - first, run, run)
        if rounded:
            _move_to_totals(partial, totals, size, scale.data[0], True, taken == 0)
        taken += 1
    if taken:
        if not rounded:
            _move_to_totals(partial, totals, size, 1.0, False, True)
        unpack_rows(totals, panels, task * task_rows, task_rows, 0, elements, sums)
