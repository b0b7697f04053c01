"""Winograd's transforms, and the convolution of one block."""

from typing import Any

import numpy as np

from petapy.backends.cpu.delivery.blocks import Blocks
from petapy.backends.cpu.delivery.panels import Panels
from petapy.backends.cpu.delivery.toom_cook import OUTPUTS, POINTS, matrices
from petapy.backends.cpu.delivery.winograd import TransformPass, Winograd
from petapy.backends.cpu.loops.calling import compiled, inlined
from petapy.backends.cpu.loops.packing import pack_panel
from petapy.backends.cpu.loops.products import multiply_points
from petapy.backends.cpu.loops.vectors import Code, LoopValue, at, routine
from petapy.backends.cpu.loops.windows import copy_window, prefetch_runs
from petapy.backends.cpu.stages import Plane, Pointer


def _combine(code: Code, factors: np.ndarray, vectors: list[LoopValue]) -> LoopValue:
    """The sum of factor * vector, beginning with a term that needs no multiplication."""
    first, *others = sorted(np.flatnonzero(factors), key=lambda index: factors[index] != 1)
    total = vectors[first] if factors[first] == 1 else vectors[first] * float(factors[first])
    for index in others:
        if factors[index] == 1:
            total += vectors[index]
        else:
            total = code.multiply_add(code.vector(float(factors[index])), vectors[index], total)
    return total


def _apply(code: Code, kind: str, taps: int, vectors: list[LoopValue]) -> list[LoopValue]:
    """A matrix times vectors. Opposite points share their even and odd parts, which halves the work."""
    matrix = matrices(taps)[kind].copy()
    pairs = [(plus, plus + 1) for plus in range(1, 2 * len(POINTS[taps]), 2)]
    if kind == "output":
        for plus, minus in pairs:
            vectors[plus], vectors[minus] = vectors[plus] + vectors[minus], vectors[plus] - vectors[minus]
            matrix[:, [plus, minus]] = matrix[:, [plus, minus]] @ [[0.5, 0.5], [0.5, -0.5]]
        return [_combine(code, row, vectors) for row in matrix]
    for plus, minus in pairs:
        matrix[[plus, minus]] = [[0.5, 0.5], [0.5, -0.5]] @ matrix[[plus, minus]]
    results = [_combine(code, row, vectors) for row in matrix]
    for plus, minus in pairs:
        results[plus], results[minus] = results[plus] + results[minus], results[plus] - results[minus]
    return results


def _transform(kind: str) -> Any:
    def transform(code: Code, source: LoopValue, out: LoopValue, plan: Any) -> None:
        for taps in code.cases(plan.taps, POINTS):
            inputs = matrices(taps)[kind].shape[1]
            for pair in code.range(0, plan.vectors * 2, 2):
                origin, place = source + plan.pairs[pair], out + plan.pairs[pair + 1]
                vectors = [code.load(origin + plan.from_step * index) for index in range(inputs)]
                for index, result in enumerate(_apply(code, kind, taps, vectors)):
                    code.store(place + plan.to_step * index, result)

    transform.__name__ = f"transform_{kind}"
    return routine(transform)


transform_input, transform_filter, transform_output = map(_transform, ("input", "filter", "output"))


@compiled
def pack_points(
    task: int,
    weights: Pointer,
    panels: Panels,
    packed: Pointer,
    elements: Pointer,
    panel: Pointer,
    halfway: Pointer,
    down: TransformPass,
    across: TransformPass,
) -> None:
    pack_panel(weights, panels, task, elements, panel)
    point = down.to_step
    for tap in range(across.taps):
        transform_filter(at(panel, tap * down.taps * point), at(halfway, tap * across.from_step), down)
    out = at(packed, task * (OUTPUTS + across.taps - 1) * across.to_step)
    for y_point in range(OUTPUTS + down.taps - 1):
        transform_filter(at(halfway, y_point * point), at(out, y_point * point), across)


@inlined
def winograd_block(
    plan: Winograd,
    blocks: Blocks,
    source: Plane,
    top: int,
    left: int,
    part: int,
    rows: int,
    out: Pointer,
    in_place: bool,
) -> None:
    """`out` is the block's place in the target. Unless `in_place`, the results go to `blocks.products`."""
    copy_window(
        source, top, left, blocks.window_rows, blocks.window_columns, blocks.window, blocks.window_stride
    )
    for strip in range(plan.strip_count):
        transform_input(at(blocks.window, plan.strips[2 * strip]), plan.halfway, plan.input_down)
        transform_input(plan.halfway, at(plan.points, plan.strips[2 * strip + 1]), plan.input_across)
    y_points, x_points = OUTPUTS + plan.input_down.taps - 1, OUTPUTS + plan.input_across.taps - 1
    weights = at(plan.weights, part * blocks.width * x_points * y_points * plan.depth)
    for feature in range(0, blocks.width, plan.panel_width):
        for x_point in range(x_points):
            if in_place or plan.fetches_target:
                # A large target is in no cache, and the last transform would wait for each of its lines.
                for row in range(x_point * blocks.rows // x_points, (x_point + 1) * blocks.rows // x_points):
                    line = at(out, row * blocks.target_stride + feature)
                    prefetch_runs(line, blocks.width, blocks.columns, plan.panel_width)
            for first in range(0, plan.depth, plan.summed_run):
                multiply_points(
                    plan.tile,
                    plan.tiles,
                    y_points,
                    at(plan.points, x_point * y_points * plan.point_stride + first),
                    plan.point_stride,
                    plan.squares,
                    min(plan.summed_run, plan.depth - first),
                    at(weights, first * plan.panel_width),
                    plan.depth,
                    plan.prefetch_pace,
                    plan.column,
                    first,
                )
            weights = at(weights, y_points * plan.depth * plan.panel_width)
            halfway = at(plan.halfway, x_point * plan.output_across.from_step)
            transform_output(plan.column, halfway, plan.output_down)
        if in_place:
            transform_output(plan.halfway, at(out, feature), plan.output_in_place)
        else:
            transform_output(plan.halfway, at(blocks.products, feature), plan.output_across)
