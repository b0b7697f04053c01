"""Stochastic delivery."""

import math

import numpy as np

from petapy.backends.cuda.code import KernelCode, Launch
from petapy.backends.cuda.context import LoweringContext, flat, offsets
from petapy.backends.registry import kernel
from petapy.backends.sizes import ceil_divide
from petapy.ir.release import Release, ReleaseBySource, ReleaseByTarget

_WORD_BITS = 32


def _code(name: str, op: Release) -> KernelCode:
    code = KernelCode(name, "release.cuh")
    code.view("source", op.source)
    code.axes(op.y, op.x)
    return code


def _declare_drawing(code: KernelCode, op: Release) -> None:
    for name, words in zip(["z1", "z2", "z3"], op.streams, strict=True):
        code.output(name, words)
    code.declare("const Streams streams{z1, z2, z3};")
    code.number("dt", np.float32(op.dt))


def _declare_adding(code: KernelCode, op: Release) -> None:
    weights = op.weights
    tables = {
        "all_weights": flat(weights.field),
        "source_places": weights.sources,
        "row_places": offsets("rows of synapses", weights.rows),
        "column_places": offsets("columns of synapses", weights.columns),
        "target_places": weights.targets,
    }
    for name, view in tables.items():
        code.view(name, view)
    code.declare(f"const Synapses weights{{{', '.join(tables)}, along_y, along_x}};")
    code.output("target", op.target)


@kernel(ReleaseBySource, "cuda")
def release_by_source(op: ReleaseBySource, context: LoweringContext) -> list[Launch]:
    """The sources draw, and then the targets collect, so that no two threads add to one place."""
    patch = (1, op.y.taps // op.y.target_step, op.x.taps // op.x.target_step, op.target.shape[3])
    *sites, features = op.source.shape
    shape = (*sites, features * ceil_divide(math.prod(patch), _WORD_BITS))
    outcomes = context.workspace("released synapses", shape, np.uint32)

    drawing = _code("draw_releases", op)
    _declare_drawing(drawing, op)
    drawing.output("outcomes", outcomes)
    drawing.extent("patch", patch)
    for name, existing in [("rows", op.rows), ("columns", op.columns)]:
        drawing.declare(f"const Span {name}{{{drawing.indices([existing.start, existing.stop])}}};")
    draw = "draw_outcomes(source, streams, {outcomes, patch}, along_y, along_x, rows, columns, dt, at);"

    adding = _code("add_releases", op)
    _declare_adding(adding, op)
    adding.view("outcomes", outcomes)
    adding.extent("patch", patch)
    add = "add_released(source, target, weights, {outcomes, patch}, at);"
    return [
        drawing.launch_per_point(op.streams[0].shape, [draw]),
        adding.launch_per_point(op.target.shape, [add]),
    ]


@kernel(ReleaseByTarget, "cuda")
def release_by_target(op: ReleaseByTarget, context: LoweringContext) -> list[Launch]:
    code = _code("release_by_target", op)
    _declare_drawing(code, op)
    _declare_adding(code, op)
    statement = "draw_and_add(source, target, streams, weights, dt, at);"
    return [code.launch_per_point(op.streams[0].shape, [statement])]
