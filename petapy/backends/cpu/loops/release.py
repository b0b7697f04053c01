"""Stochastic delivery for a band of owners. `kernels/release.py` explains the layout.

A word passes if it is below a limit, which is a whole number from 0 to 2^32. The last does not fit a word, so
_ALWAYS stands for it: float32 has no chance so close to 1 that it would have that limit itself.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from petapy.backends.cpu.kernels.release import OwnerLanes, Strips
from petapy.backends.cpu.loops.calling import compiled, inlined
from petapy.backends.cpu.loops.events import find_active
from petapy.backends.cpu.loops.vectors import INT32, Code, LoopValue, LoopVariable, at, routine
from petapy.backends.cpu.loops.windows import clear
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Plane, Pointer
from petapy.ir.release import LARGEST_WORD
from petapy.ir.taus import COMPONENTS, next_word

_ALWAYS = LARGEST_WORD - 1


def _draw(code: Code, stream: list[LoopVariable], limits: LoopValue) -> LoopValue:
    """Whether each lane's next word passes."""
    state = SimpleNamespace(**{name: word.value for name, word in zip(COMPONENTS, stream, strict=True)})
    drawn = next_word(state)
    for name, word in zip(COMPONENTS, stream, strict=True):
        word.value = getattr(state, name)
    return drawn.compare("<", limits, signed=False) | limits.compare("==", _ALWAYS)


def _clipped(code: Code, index: LoopValue, length: LoopValue) -> LoopValue:
    return code.larger(code.smaller(index, length - 1), code.integer(0))


def _patch_drawer(by_source: bool, owners_vary: bool, partners_vary: bool) -> Any:
    """Unless one side's share of a weight's place varies along the lanes, they all have the same weight."""

    @routine
    def draw_patches(
        code: Code,
        strips: Any,
        lanes: Any,
        weights: LoopValue,
        partners: Any,
        canvas: LoopValue,
        y: LoopValue,
        phase: LoopValue,
        first: LoopValue,
        count: LoopValue,
    ) -> None:
        """`canvas` is the row of their first partners. The first lane has owner first * period + phase."""
        stream = [LoopVariable(code.load(lanes.words + n * LANES)) for n in range(len(COMPONENTS))]
        limits, total = code.load(lanes.limits), LoopVariable(code.load(lanes.totals))
        starts = [weights + lanes.weight_starts[lane * owners_vary] for lane in range(LANES)]
        top, left = strips.tops[y], strips.lefts[phase] + first * strips.advance
        first_entry = code.larger(strips.first_row - top, code.integer(0))
        for q in code.range(first_entry, code.smaller(strips.end_row - top, strips.patch_rows)):
            row = partners.data + _clipped(code, top + q, partners.ny) * partners.y_stride
            row_tap = strips.row_taps[y * strips.patch_rows + q]
            for p in code.range(0, strips.patch_columns):
                entry = phase * strips.patch_columns + p
                tap = row_tap + strips.column_taps[entry]
                columns = (_clipped(code, left + p + strips.advance * n, partners.nx) for n in range(LANES))
                ends = [row + x * partners.x_stride if partners_vary else partners.data for x in columns]
                corner = canvas + q * strips.row_stride + strips.places[entry] + first
                before = [word.value for word in stream]
                for feature in code.range(0, partners.nf):
                    place, offset = corner + feature * strips.strip_stride, feature * partners.f_stride
                    weight = code.joined([(a + tap)[b[offset]] for a, b in zip(starts, ends, strict=True)])
                    passes = _draw(code, stream, limits if by_source else code.load(place))
                    released = code.where(passes, weight, code.vector(0))
                    if by_source:
                        _add_lanes(code, place, released, count, lanes.totals)
                    else:
                        total.value += released
                if by_source:
                    exists = _existing_lanes(code, strips, left + p)
                    for word, old in zip(stream, before, strict=True):
                        word.value = code.where(exists, word.value, old)
        for n, word in enumerate(stream):
            code.store(lanes.words + n * LANES, word.value)
        code.store(lanes.totals, total.value)

    return draw_patches


def _add_lanes(code: Code, place: LoopValue, values: LoopValue, count: LoopValue, spare: LoopValue) -> None:
    """A lone spike adds one value: a whole vector would wait for the one before, which it overlaps."""
    for is_lone in code.cases(count.compare("==", 1).resized(), range(2)):
        if is_lone:
            code.store(spare, values)
            place[0] += spare[0]
        else:
            code.store(place, code.load(place) + values)


def _existing_lanes(code: Code, strips: Any, column: LoopValue) -> LoopValue:
    """Those whose partner is drawn for, given the column of the first lane's."""
    steps = code.joined([(strips.advance * lane).resized(INT32) for lane in range(LANES)])
    offsets = code.splat((column - strips.first_column).resized(INT32)) + steps
    width = code.splat((strips.end_column - strips.first_column).resized(INT32))
    return offsets.compare("<", width, signed=False)


@inlined
def _place(plane: Plane, element: int, y: int, x: int, feature: int) -> int:
    return element * plane.batch_stride + y * plane.y_stride + x * plane.x_stride + feature * plane.f_stride


@inlined
def _threshold(activity: Any, dt: float) -> Any:
    return np.float64(activity * dt) * LARGEST_WORD


@inlined
def _limit(whole: Any) -> Any:
    return _ALWAYS if whole > LARGEST_WORD else np.int64(whole) if whole > 0 else 0


@inlined
def _load_owner(
    lanes: OwnerLanes, lane: int, streams: Any, places: Plane, y: int, x: int, feature: int
) -> None:
    for word in range(3):
        lanes.words[word * LANES + lane] = streams[word].data[_place(streams[word], 0, y, x, feature)]
    lanes.weight_starts[lane] = places.data[_place(places, 0, y, x, feature)]


@inlined
def _store_stream(lanes: OwnerLanes, lane: int, streams: Any, y: int, x: int, feature: int) -> None:
    for word in range(3):
        streams[word].data[_place(streams[word], 0, y, x, feature)] = lanes.words[word * LANES + lane]


@inlined
def _band(bands: tuple[int, int, int], task: int, owners: Plane, strips: Strips) -> tuple[int, int, int, int]:
    """The first and the end of its rows, and of its partners' rows."""
    first = bands[0] + task * bands[1]
    end = min(first + bands[2], owners.ny)
    return first, end, strips.tops[first], strips.tops[end - 1] + strips.patch_rows


@inlined
def _fill_idle_lanes(lanes: OwnerLanes, count: int) -> None:
    """They must point to some weights."""
    for lane in range(count, LANES):
        lanes.limits[lane], lanes.weight_starts[lane] = 0, lanes.weight_starts[0]


@inlined
def _add_to_targets(
    canvas: Pointer, strips: Strips, targets: Plane, element: int, top: int, bottom: int, lists: Any
) -> None:
    indices, values = lists
    for y in range(max(top, 0), min(bottom, targets.ny)):
        row = at(targets.data, _place(targets, element, y, 0, 0))
        sums = at(canvas, (y - top) * strips.row_stride)
        for number in range(find_active(sums, strips.row_stride, indices, values)):
            neuron = strips.neurons[indices[number]]
            if neuron >= 0:
                row[neuron] += values[number]


@inlined
def _set_limits(
    canvas: Pointer, strips: Strips, sources: Plane, element: int, top: int, bottom: int, dt: float
) -> None:
    for y in range(top, bottom):
        row = at(sources.data, _place(sources, element, y, 0, 0))
        limits = at(canvas, (y - top) * strips.row_stride)
        for place in range(strips.row_stride):
            neuron = strips.neurons[place]
            is_inside = neuron >= 0 and 0 <= y < sources.ny
            limits[place] = _limit(np.ceil(_threshold(row[neuron], dt))) if is_inside else 0


@inlined
def _lanes_to_draw(activity: Pointer, step: int, count: int) -> tuple[int, int]:
    """The first of a vector of sources and their number: none, a lone active one, or all."""
    active = lone = 0
    for lane in range(count):
        active += activity[lane * step] != 0
    if active != 1:
        return 0, count if active else 0
    while activity[lone * step] == 0:
        lone += 1
    return lone, 1


def release(by_source: bool, owners_vary: bool, partners_vary: bool) -> Any:
    """The canvas has the sums of the targets if the sources own the streams, and else the limits of the sources."""
    draw_patches = _patch_drawer(by_source, owners_vary, partners_vary)

    @compiled
    def release_band(
        task: int,
        owners: Plane,
        partners: Plane,
        streams: Any,
        weights: Pointer,
        owner_places: Plane,
        partner_places: Plane,
        dt: float,
        strips: Strips,
        bands: tuple[int, int, int],
        canvas: Pointer,
        lanes: OwnerLanes,
        lists: Any,
    ) -> None:
        first_row, end_row, top, bottom = _band(bands, task, owners, strips)
        period, step = strips.period, strips.period * owners.x_stride
        for element in range(owners.batch):
            if by_source:
                clear(canvas, (bottom - top) * strips.row_stride)
            else:
                _set_limits(canvas, strips, partners, element, top, bottom, dt)
            has_drawn = False
            for y in range(first_row, end_row):
                row = at(canvas, (strips.tops[y] - top) * strips.row_stride)
                for turn in range(min(period, owners.nx) * owners.nf):
                    phase, feature = divmod(turn, owners.nf)
                    length = (owners.nx - phase + period - 1) // period
                    line = at(owners.data, _place(owners, element, y, phase, feature))
                    for start in range(0, length, LANES):
                        skipped, count = 0, min(LANES, length - start)
                        if by_source:
                            skipped, count = _lanes_to_draw(at(line, start * step), step, count)
                        if not count:
                            continue
                        first, has_drawn = start + skipped, True
                        values, left = at(line, first * step), first * period + phase
                        for lane in range(count):
                            _load_owner(lanes, lane, streams, owner_places, y, left + lane * period, feature)
                            if by_source:
                                lanes.limits[lane] = _limit(np.floor(_threshold(values[lane * step], dt)))
                            else:
                                lanes.totals[lane] = values[lane * step]
                        _fill_idle_lanes(lanes, count)
                        draw_patches(strips, lanes, weights, partner_places, row, y, phase, first, count)
                        for lane in range(count):
                            if not by_source:
                                values[lane * step] = lanes.totals[lane]
                            elif values[lane * step] == 0:
                                continue
                            _store_stream(lanes, lane, streams, y, left + lane * period, feature)
            if by_source and has_drawn:
                _add_to_targets(canvas, strips, partners, element, top, bottom, lists)

    return release_band
