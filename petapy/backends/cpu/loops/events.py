"""Finding the active neurons, and adding their patches."""

from typing import Any

import numpy as np
from llvmlite import ir

from petapy.backends.cpu.delivery.areas import Area
from petapy.backends.cpu.delivery.events import SAMPLES, SIFT, STRETCH, Events
from petapy.backends.cpu.delivery.geometry import FLOATS_PER_LINE
from petapy.backends.cpu.delivery.tiles import LONGEST_CHUNK
from petapy.backends.cpu.loops.calling import inlined
from petapy.backends.cpu.loops.vectors import INT32, Code, LoopValue, LoopVariable, at, routine
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Plane, Pointer

# For each byte, the numbers of its set bits, and then the others.
_SET_BITS = np.argsort(1 - (np.arange(256)[:, None] >> np.arange(SIFT) & 1), kind="stable").astype(np.uint8)
# Branches on the neurons keep the processor from reading ahead by itself.
PREFETCH_FLOATS = 2048


class _ActiveList:
    """Appends the indices of the neurons that are not zero, without branching."""

    def __init__(self, code: Code, neurons: LoopValue, indices: LoopValue, count: LoopValue) -> None:
        self.code, self.neurons, self.indices = code, neurons, indices
        self.first, self.count = count, LoopVariable(count)
        self.set_bits = code.table(code.builder.module.get_unique_name("set_bits"), _SET_BITS.tobytes())

    def _append(self, neurons: LoopValue, first_index: LoopValue) -> None:
        code, bits = self.code, self.code.nonzero_bits(neurons)
        order = code.load(self.set_bits + bits * SIFT, SIFT).resized(ir.VectorType(INT32, SIFT))
        code.store(self.indices + self.count.value, order + first_index)
        self.count.value += code.count_bits(bits)

    def sift(self, first: LoopValue, count: LoopValue, ahead: LoopValue | None = None) -> None:
        code, whole = self.code, count & -SIFT
        index = LoopVariable(code.splat(first.resized(INT32), SIFT))
        for start in code.range(0, whole, SIFT):
            self._append(code.load(self.neurons + first + start, SIFT), index.value)
            index.value += SIFT
            if ahead is not None:
                code.prefetch(self.neurons + first + start + ahead)
        with code.when(whole.compare("<", count)):
            rest = code.first_lanes(count - whole, SIFT)
            self._append(code.load_part(self.neurons + first + whole, rest), index.value)

    def gather(self, values: LoopValue) -> None:
        for place in self.code.range(self.first, self.count.value):
            values[place] = self.neurons[self.indices[place].resized()]


@routine
def find_active(
    code: Code, neurons: LoopValue, count: LoopValue, indices: LoopValue, values: LoopValue
) -> LoopValue:
    """List the neurons that are not zero, and return how many there are."""
    active, whole = _ActiveList(code, neurons, indices, code.integer(0)), count & -STRETCH
    for first in code.range(0, whole, STRETCH):
        for line in range(0, STRETCH, FLOATS_PER_LINE):
            code.prefetch(neurons + first + line + PREFETCH_FLOATS)
        with code.when(code.any_nonzero(code.load(neurons + first, STRETCH))):
            active.sift(first, code.integer(STRETCH))
    active.sift(whole, count - whole)
    active.gather(values)
    return active.count.value


@routine
def _list_positions(
    code: Code, row: LoopValue, source: Any, row_key: LoopValue, listed: LoopValue, plan: Any, area: Any
) -> LoopValue:
    """Add a row's busy positions after those already listed, and return the new count."""
    last, features = LoopVariable(listed), source.nf
    active = _ActiveList(code, row, plan.active_indices, plan.positions[listed * 3])
    for first in code.range(area.first_column, area.first_column + plan.column_step):
        for x in code.range(first, area.end_column, plan.column_step):
            before = active.count.value
            active.sift(x * features, features, ahead=source.y_stride)
            position = plan.positions + (last.value + 1) * 3
            position[0], position[1] = active.count.value, plan.canvas.places[x]
            position[2] = row_key + plan.keys.columns[x] - x * features
            last.value += active.count.value.compare(">", before).resized()
    active.gather(plan.active_values)
    return last.value


@routine
def _add_positions(
    code: Code,
    positions: LoopValue,
    count: LoopValue,
    indices: LoopValue,
    values: LoopValue,
    weights: LoopValue,
    patch_stride: LoopValue,
    vectors: LoopValue,
    vector_places: LoopValue,
    out: LoopValue,
) -> None:
    """For each position, sum some vectors of its active neurons' patches in registers, and add them once."""
    for length in code.cases(vectors, range(1, LONGEST_CHUNK + 1)):
        for position in code.range(0, count * 3, 3):
            sums = [LoopVariable(code.vector(0)) for _ in range(length)]
            patches = weights + positions[position + 5] * patch_stride
            for neuron in code.range(positions[position], positions[position + 3]):
                value, patch = code.splat(values[neuron]), patches + indices[neuron].resized() * patch_stride
                for vector, total in enumerate(sums):
                    total.value = code.multiply_add(value, code.load(patch + vector * LANES), total.value)
            corner = out + positions[position + 4]
            for vector, total in enumerate(sums):
                place = corner + vector_places[vector]
                code.store(place, code.load(place) + total.value)


@routine
def add_patch(
    code: Code,
    value: LoopValue,
    patch: LoopValue,
    patch_stride: LoopValue,
    out: LoopValue,
    out_stride: LoopValue,
    rows: LoopValue,
    run: LoopValue,
    room: LoopValue,
) -> None:
    """out += value * patch, for rows of `run` values.

    Each row of `out` is rewritten in whole vectors. The last is moved back if it would end beyond `room`.
    """
    factor, whole = code.splat(value), run & -LANES
    last = code.smaller(whole, room - LANES)
    rest = code.first_lanes(run - last) ^ code.first_lanes(whole - last)
    for row in code.range(0, rows):
        origin, place = patch + row * patch_stride, out + row * out_stride
        for index in code.range(0, whole, LANES):
            code.store(
                place + index, code.multiply_add(factor, code.load(origin + index), code.load(place + index))
            )
        with code.when(whole.compare("<", run)):
            weights = code.load_part(origin + last, rest)
            code.store(place + last, code.multiply_add(factor, weights, code.load(place + last)))


@routine
def is_sparse(code: Code, neurons: LoopValue, sample: Any) -> LoopValue:
    active = LoopVariable(code.integer(0))
    for index in code.range(0, SAMPLES):
        active.value += code.nonzero_bits(code.load(neurons + sample.neurons[index], 1))
    return active.value.compare("<", sample.limit).resized()


@inlined
def scatter_positions(source: Plane, plan: Events, weights: Pointer, area: Area) -> None:
    """Add to `plan.sums` what a source with many features sends to the area."""
    canvas, top, rows = plan.canvas, area.top, area.bottom - area.top
    source_rows = area.end_row - area.first_row
    plan.positions[0] = plan.row_ends[0] = 0
    for row in range(source_rows):
        y = area.first_row + row
        neurons = at(source.data, y * source.y_stride)
        plan.row_ends[row + 1] = _list_positions(
            neurons, source, plan.keys.rows[y], plan.row_ends[row], plan, area
        )
    row_vectors = (canvas.run + LANES - 1) // LANES
    # One chunk of all patches serves the whole area while it is in cache.
    for chunk in range(plan.chunks):
        chunk_start = chunk * plan.chunk_vectors
        for row in range(source_rows):
            start = canvas.tops[area.first_row + row] - top
            first = max(chunk_start, -start * row_vectors)
            end = min(chunk_start + plan.chunk_vectors, min(canvas.patch_rows, rows - start) * row_vectors)
            _add_positions(
                at(plan.positions, 3 * plan.row_ends[row]),
                plan.row_ends[row + 1] - plan.row_ends[row],
                plan.active_indices,
                plan.active_values,
                at(weights, (chunk_start * plan.patches + first - chunk_start) * LANES),
                plan.chunk_vectors * LANES,
                end - first,
                at(plan.vector_places, first),
                at(plan.sums, start * canvas.stride),
            )
