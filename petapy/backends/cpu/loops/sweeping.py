"""The loops of coordinate descent that change the residual or the code. A sweep moves each member in turn."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from petapy.backends.cpu.loops.calling import compiled, inlined
from petapy.backends.cpu.loops.members import (
    ZERO,
    active_violation,
    begins_afresh,
    get_member,
    largest_around,
    members_of,
    put_member,
)
from petapy.backends.cpu.loops.vectors import Code, LoopValue, LoopVariable, at, float_routine, routine
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Plane, Pointer
from petapy.backends.cpu.working_set import (
    NEGLIGIBLE,
    UNROLL,
    Goal,
    Members,
    Plots,
    Sites,
    Standing,
    WholeFeatures,
)


def _vectors(code: Code, features: Any, weights: LoopValue) -> Iterator[tuple[int, LoopValue, LoopValue]]:
    """A loop over a feature: each vector's turn in the unrolled body, its weights and its place."""
    for first in code.range(0, features.vectors, UNROLL):
        for turn in range(UNROLL):
            yield turn, code.load(weights + first * LANES + turn * LANES), (features.places + first)[turn]


def _sum_over_patch(code: Code, features: Any, weights: LoopValue, term: Any) -> LoopValue:
    """`term(weights, place)` gives the two factors for one vector."""
    sums = [LoopVariable(code.vector(0)) for _ in range(UNROLL)]
    for turn, vector, place in _vectors(code, features, weights):
        left, right = term(vector, place)
        sums[turn].value = code.multiply_add(left, right, sums[turn].value)
    first, second, third, fourth = (total.value for total in sums)
    return code.lane_sum((first + second) + (third + fourth))


@float_routine
def _slope(code: Code, features: Any, weights: LoopValue, residual: LoopValue) -> LoopValue:
    return _sum_over_patch(code, features, weights, lambda w, place: (w, code.load(residual + place)))


@float_routine
def _visible_power(code: Code, features: Any, weights: LoopValue, visible: LoopValue) -> LoopValue:
    return _sum_over_patch(code, features, weights, lambda w, place: (w, w * code.load(visible + place)))


@float_routine
def _hidden_weight(code: Code, features: Any, weights: LoopValue, visible: LoopValue) -> LoopValue:
    def term(w: LoopValue, place: LoopValue) -> tuple[LoopValue, LoopValue]:
        return code.magnitude(w), code.vector(1) - code.load(visible + place)

    return _sum_over_patch(code, features, weights, term)


@routine
def _add_feature(
    code: Code,
    features: Any,
    weights: LoopValue,
    scale: LoopValue,
    residual: LoopValue,
    visible: LoopValue,
    is_masked: LoopValue,
) -> None:
    scales = code.splat(scale)
    for masked in code.cases(is_masked, (0, 1)):
        for _, vector, place in _vectors(code, features, weights):
            seen = vector * code.load(visible + place) if masked else vector
            code.store(residual + place, code.multiply_add(scales, seen, code.load(residual + place)))


@inlined
def _reach(features: WholeFeatures, weights: Pointer, visible: Pointer) -> float:
    reach = np.float32(1) / _visible_power(features, weights, visible)
    return -reach if _hidden_weight(features, weights, visible) > 0 else reach


@compiled
def sweep(
    task: int,
    parity: int,
    residual: Plane,
    visible: Plane,
    features: WholeFeatures,
    plots: Plots,
    members: Members,
    goal: Goal,
    standing: Standing,
    relaxation: float,
    enough: float,
) -> None:
    """Members that fall silent leave. A plot rests while all around it is within `enough` times the scan's excess."""
    if standing.stopped.data[0]:
        return
    band, threshold = 2 * task + parity, goal.threshold.data[0]
    negligible = NEGLIGIBLE * goal.tol.data[0] * threshold
    at_rest = max(negligible, enough * standing.excess.data[0] * threshold)
    for across in range(plots.across):
        if largest_around(plots.unrest.data, plots, band, across) <= at_rest:
            continue
        plot = band * plots.across + across
        own, count, unrest, has_moved = members_of(members, plots, plot), 0, ZERO, False
        for number in range(plots.counts.data[plot]):
            place, feature, value, reach = get_member(own, number)
            weights = at(features.weights, feature * features.vectors * LANES)
            pixels, seen = at(residual.data, place), at(visible.data, place)
            slope = _slope(features, weights, pixels)
            if value != 0:
                violation = active_violation(slope, value, threshold)
            else:
                violation = (slope if goal.positive else abs(slope)) - threshold
            unrest = max(unrest, violation)
            if violation > negligible:
                if reach == 0:
                    reach = _reach(features, weights, seen)
                step = relaxation * abs(reach)
                free, level = value + step * slope, step * threshold
                new = free - min(free if goal.positive else max(free, -level), level)
                _add_feature(features, weights, value - new, pixels, seen, reach < 0)
                has_moved |= new != value
                value = new
            put_member(own, count, place, feature, value, reach)
            count += value != 0
        plots.counts.data[plot], plots.unrest.data[plot] = count, unrest
        if has_moved:
            plots.moved.data[plot] = standing.iterations.data[0]


@compiled
def copy_image(
    task: int, rows: int, image: Plane, visible: Plane, residual: Plane, standing: Standing
) -> None:
    if not begins_afresh(standing):
        return
    for y in range(task * rows, min(image.ny, (task + 1) * rows)):
        pixels, seen = at(image.data, y * image.y_stride), at(visible.data, y * visible.y_stride)
        out = at(residual.data, y * residual.y_stride)
        for index in range(image.nx * image.nf):
            pixel = pixels[index]
            out[index] = pixel if seen[index] != 0 else ZERO


@compiled
def subtract_members(
    task: int,
    parity: int,
    residual: Plane,
    visible: Plane,
    features: WholeFeatures,
    plots: Plots,
    members: Members,
    standing: Standing,
) -> None:
    if not begins_afresh(standing):
        return
    first = (2 * task + parity) * plots.across
    for plot in range(first, first + plots.across):
        own = members_of(members, plots, plot)
        for number in range(plots.counts.data[plot]):
            place, feature, value, reach = get_member(own, number)
            weights = at(features.weights, feature * features.vectors * LANES)
            _add_feature(
                features, weights, -value, at(residual.data, place), at(visible.data, place), reach < 0
            )


@compiled
def write_code(task: int, plots: Plots, members: Members, sites: Sites, code: Plane) -> None:
    for plot in range(task * plots.across, (task + 1) * plots.across):
        own = members_of(members, plots, plot)
        for number in range(plots.counts.data[plot]):
            place, feature, value, _ = get_member(own, number)
            y, rest = divmod(place - sites.first, sites.down)
            code.data[y * code.y_stride + rest // sites.across * code.nf + feature] = value
