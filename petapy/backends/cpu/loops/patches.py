"""Delivery through a patch per neuron, for a group of batch elements at a time."""

from collections.abc import Callable, Iterator
from typing import Any

from petapy.backends.cpu.delivery.events import Canvas
from petapy.backends.cpu.delivery.geometry import FLOATS_PER_LINE
from petapy.backends.cpu.kernels.patches import TILE_ELEMENTS, TILE_PATCHES, ElementGroups
from petapy.backends.cpu.loops.areas import area_of, clear_area, receive_area
from petapy.backends.cpu.loops.calling import compiled, inlined, receive
from petapy.backends.cpu.loops.events import add_patch, find_active
from petapy.backends.cpu.loops.vectors import Code, LoopValue, LoopVariable, at, routine
from petapy.backends.cpu.loops.windows import clear, copy_window
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Plane, Pointer


def _tiles(code: Code, patches: LoopValue, elements: LoopValue) -> Iterator[tuple[LoopValue, range, range]]:
    """A loop over the elements with a branch for each size of tile: its first element, patches and elements."""
    for first in code.range(0, elements, TILE_ELEMENTS):
        size = (patches - 1) * TILE_ELEMENTS + code.smaller(elements - first, code.integer(TILE_ELEMENTS)) - 1
        for case in code.cases(size, range(TILE_PATCHES * TILE_ELEMENTS)):
            yield first, range(case // TILE_ELEMENTS + 1), range(case % TILE_ELEMENTS + 1)


def _vectors(code: Code, run: LoopValue) -> Iterator[tuple[LoopValue, Callable[[LoopValue], LoopValue]]]:
    """A loop over a row of a patch: each vector's index, and a way to load it that stays within the row."""
    whole = run & -LANES
    for index in code.range(0, whole, LANES):
        yield index, code.load
    with code.when(whole.compare("<", run)):
        yield whole, lambda pointer: code.load_part(pointer, code.first_lanes(run - whole))


def _fetch(code: Code, origins: list[LoopValue], index: LoopValue, ahead: LoopValue) -> None:
    """Ask for the patches that lie so far ahead, in the order of memory."""
    for line in range(0, len(origins) * LANES, FLOATS_PER_LINE):
        code.prefetch(origins[0] + ahead + (index * len(origins) + line))


@routine
def _join_rows(
    code: Code, rows: LoopValue, stride: LoopValue, count: LoopValue, length: LoopValue, out: LoopValue
) -> None:
    """A row that is zero where all of them are."""
    for index, load in _vectors(code, length):
        total = LoopVariable(code.vector(0))
        for row in code.range(0, count):
            total.value += code.magnitude(load(rows + row * stride + index))
        code.store(out + index, total.value)


@routine
def _add_patches(
    code: Code,
    stored: LoopValue,
    patches: LoopValue,
    patch_count: LoopValue,
    factors: LoopValue,
    out: LoopValue,
    canvases: LoopValue,
    elements: LoopValue,
    rows: LoopValue,
    canvas: Any,
    ahead: LoopValue,
) -> None:
    """out[canvases[e]] += factors[e, k] * stored[patches[k]], for one k after the other."""
    for first, ks, es in _tiles(code, patch_count, elements):
        scales = [[code.splat(factors[(first + e) * TILE_PATCHES + k]) for k in ks] for e in es]
        origins, corners = [stored + patches[k] for k in ks], [out + canvases[first + e] for e in es]
        for row in code.range(0, rows):
            for index, load in _vectors(code, canvas.run):
                weights = [load(origin + (row * canvas.run + index)) for origin in origins]
                _fetch(code, origins, row * canvas.run + index, ahead)
                for corner, own in zip(corners, scales, strict=True):
                    place = corner + (row * canvas.stride + index)
                    total = code.load(place)
                    for scale, weight in zip(own, weights, strict=True):
                        total = code.multiply_add(scale, weight, total)
                    code.store(place, total)


@routine
def _multiply_patches(
    code: Code,
    stored: LoopValue,
    patches: LoopValue,
    patch_count: LoopValue,
    windows: LoopValue,
    out: LoopValue,
    stride: LoopValue,
    elements: LoopValue,
    rows: LoopValue,
    canvas: Any,
    ahead: LoopValue,
) -> None:
    """out[e * stride + k] = the sum over stored[patches[k]] times windows[e * stride]."""
    for first, ks, es in _tiles(code, patch_count, elements):
        origins, corners = [stored + patches[k] for k in ks], [windows + (first + e) * stride for e in es]
        totals = {(e, k): LoopVariable(code.vector(0)) for e in es for k in ks}
        for row in code.range(0, rows):
            # A sum per row lets the processor work on several rows at once.
            in_row = {pair: LoopVariable(code.vector(0)) for pair in totals}
            for index, load in _vectors(code, canvas.run):
                weights = [load(origin + (row * canvas.run + index)) for origin in origins]
                _fetch(code, origins, row * canvas.run + index, ahead)
                neurons = [load(corner + (row * canvas.stride + index)) for corner in corners]
                for (e, k), total in in_row.items():
                    total.value = code.multiply_add(weights[k], neurons[e], total.value)
            for pair, total in totals.items():
                total.value += in_row[pair].value
        for (e, k), total in totals.items():
            out[(first + e) * stride + k] = code.lane_sum(total.value)


@inlined
def _group(task: int, groups: ElementGroups, batch: int) -> tuple[int, int, int]:
    """The task's number within its group, the group's first element, and how many it has."""
    group, own = divmod(task, groups.tasks)
    return own, group * groups.elements, min(groups.elements, batch - group * groups.elements)


@inlined
def _start(table: Plane, y: int, x: int, feature: int, row: int, canvas: Canvas) -> int:
    """Where a row of an owner's patch begins."""
    number = table.data[y * table.y_stride + x * table.x_stride + feature * table.f_stride]
    return (number * canvas.patch_rows + row) * canvas.run


@inlined
def _address(receiver: Pointer, element: int, task: int) -> None:
    """The next tiles count as those of this element and task. `CallbackSlot` has the order of the words."""
    receiver[3], receiver[4] = element, task


@compiled
def scatter_area(
    task: int,
    element: int,
    source: Plane,
    features: int,
    one_by_one: bool,
    receiver: Pointer,
    stored: Pointer,
    offset: int,
    table: Plane,
    groups: ElementGroups,
    areas: Pointer,
    canvas: Canvas,
    sums: Pointer,
    activity: Pointer,
    indices: Pointer,
    values: Pointer,
    patches: Pointer,
    factors: Pointer,
    canvases: Pointer,
) -> None:
    own, first_element, elements = _group(task, groups, source.batch)
    area = area_of(areas, own)
    for member in range(elements):
        clear_area(at(sums, member * groups.stride), canvas, area, features)
    length = (area.end_column - area.first_column) * source.nf
    for y in range(area.first_row, area.end_row):
        start = canvas.tops[y] - area.top
        first, end = max(0, -start), min(canvas.patch_rows, area.bottom - canvas.tops[y])
        corner = first_element * source.batch_stride + y * source.y_stride + area.first_column * source.nf
        row = at(source.data, corner)
        if elements > 1:
            _join_rows(row, source.batch_stride, elements, length, activity)
        active, done = find_active(activity if elements > 1 else row, length, indices, values), 0
        if elements == 1 and one_by_one:
            for neuron in range(active):
                column, feature = divmod(indices[neuron], source.nf)
                x = area.first_column + column
                patch = at(stored, offset + _start(table, y, x, feature, first, canvas))
                place = at(sums, (start + first) * canvas.stride + canvas.places[x])
                run, stride = canvas.run, canvas.stride
                add_patch(values[neuron], patch, run, place, stride, end - first, run, stride)
            continue
        while done < active:
            column = indices[done] // source.nf
            x, count = area.first_column + column, 0
            while count < min(TILE_PATCHES, active - done):
                feature = indices[done + count] - column * source.nf
                if feature >= source.nf:
                    break
                patches[count] = offset + _start(table, y, x, feature, first, canvas)
                count += 1
            busy = 0
            for member in range(elements):
                is_busy = False
                for k in range(count):
                    factor = row[member * source.batch_stride + indices[done + k]]
                    factors[busy * TILE_PATCHES + k] = factor
                    is_busy |= factor != 0
                canvases[busy] = member * groups.stride
                busy += is_busy
            place = at(sums, (start + first) * canvas.stride + canvas.places[x])
            gap = indices[done + count] - indices[done] if done + count < active else 0
            ahead = gap * canvas.patch_rows * canvas.run
            _add_patches(stored, patches, count, factors, place, canvases, busy, end - first, canvas, ahead)
            done += count
    for member in range(elements):
        _address(receiver, element + first_element + member, own)
        receive_area(receiver, at(sums, member * groups.stride), canvas, area, features, features)


@compiled
def gather_row(
    task: int,
    element: int,
    source: Plane,
    receiver: Pointer,
    stored: Pointer,
    offset: int,
    table: Plane,
    groups: ElementGroups,
    canvas: Canvas,
    windows: Pointer,
    patches: Pointer,
) -> None:
    y, first_element, elements = _group(task, groups, source.batch)
    start, sums = canvas.tops[y], at(windows, canvas.patch_rows * canvas.stride)
    first, end = max(0, -start), min(canvas.patch_rows, source.ny - start)
    for member in range(elements):
        window = at(windows, member * groups.stride)
        columns = (canvas.stride - canvas.margin - LANES) // source.nf
        for row in range(end - first):
            clear(at(window, row * canvas.stride), canvas.margin)
        layer = _element_of(source, first_element + member)
        copy_window(layer, start + first, 0, end - first, columns, at(window, canvas.margin), canvas.stride)
        clear(at(sums, member * groups.stride), table.nx * table.nf)
    for x in range(canvas.first_column, canvas.end_column):
        for feature in range(0, table.nf, TILE_PATCHES):
            count = min(TILE_PATCHES, table.nf - feature)
            for k in range(count):
                patches[k] = offset + _start(table, y, x, feature + k, first, canvas)
            window, out = at(windows, canvas.places[x]), at(sums, x * table.nf + feature)
            ahead = count * canvas.patch_rows * canvas.run
            _multiply_patches(
                stored, patches, count, window, out, groups.stride, elements, end - first, canvas, ahead
            )
    for member in range(elements):
        _address(receiver, element + first_element + member, y)
        receive(receiver, at(sums, member * groups.stride), y, 0, 0, 1, table.nx, table.nf, 0, table.nf)


@inlined
def _element_of(plane: Plane, element: int) -> Plane:
    data = at(plane.data, element * plane.batch_stride)
    return Plane(data, 1, plane.ny, plane.nx, plane.nf, 0, plane.y_stride, plane.x_stride, plane.f_stride)
