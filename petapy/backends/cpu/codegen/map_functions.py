"""The functions that a map can become: a stage, what a delivery calls with each tile, or a visit of synapses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from petapy.backends.cpu import machine
from petapy.backends.cpu.codegen.arguments import STAGE_PARAMETERS, Call, CallbackSlot, NumberSlot
from petapy.backends.cpu.codegen.assembly import ADDRESS, Function, Value
from petapy.backends.cpu.codegen.loop_nest import LoopNest, Operand
from petapy.backends.cpu.codegen.signatures import BoundMap
from petapy.backends.cpu.codegen.visits import BoundVisit, VisitWriter
from petapy.backends.host import CACHE_LINE

_TILE_PARAMETERS = ("y", "x", "f", "rows", "columns", "features", "row_stride", "column_stride")


def _operands(call: Call, bound: BoundMap, corner: Sequence[Value], by_task: bool) -> dict[int, Operand]:
    """With `by_task`, each task reduces into a cache line of its own."""
    reductions = {id(output) for output in bound.op.outputs if output.reduction not in (None, "any")}
    operands = {}
    for key, (slot, spacing, varies) in bound.walks.items():
        start, strides = slot.read(call), [stride.read(call) for stride in slot.strides[1:]]
        for coordinate, stride in zip(corner, strides, strict=False):
            start = start.offset(coordinate * stride, slot.start.dtype)
        if by_task and key in reductions:
            start = start.offset(call.task * CACHE_LINE, np.uint8)
        operands[key] = Operand(start, strides, spacing, varies)
    return operands


def stage_function(
    bound: BoundMap, lengths: Sequence[NumberSlot], share: NumberSlot, by_task: bool, style: dict[str, Any]
) -> str:
    """Each task takes a share of the outermost loop. `style` has options of a LoopNest."""
    code = Function(**STAGE_PARAMETERS)
    call = Call.of(code)
    outer, *inner = (length.read(call) for length in lengths)
    first = call.task * share.read(call)
    outer = code.intrinsic("smin", share.read(call), outer - first)
    LoopNest(call, bound, _operands(call, bound, [first], by_task), **style).write([outer, *inner])
    return code.text()


def tile_function(bound: BoundMap, joining_width: NumberSlot) -> str:
    """The one load that is not bound reads the tile. Columns of the joining width, side by side, are one run."""
    code = Function(record=ADDRESS, values=ADDRESS, **dict.fromkeys(_TILE_PARAMETERS, np.int64))
    record, values, y, x, f, rows, columns, features, row_stride, column_stride = code.parameters.values()
    call = CallbackSlot.call_in(record)
    tile = Operand(values, [row_stride, column_stride, code.constant(1, np.int64)], "dense", varies=True)
    operands = dict.fromkeys(map(id, bound.op.nodes), tile) | _operands(call, bound, [y, x, f], by_task=True)
    joined = features.equals(joining_width.read(call)) & column_stride.equals(features)
    lengths = [rows, code.where(joined, 1, columns), code.where(joined, columns * features, features)]
    LoopNest(call, bound, operands, width=machine.LANES, partial=True).write(lengths)
    return code.text()


def visit_function(bound: BoundVisit) -> str:
    return VisitWriter(bound).write()
