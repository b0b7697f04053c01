"""Turns a map into stages, and a receiver into a function of tiles. Shapes are arguments of both."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from petapy.backends.cpu import machine
from petapy.backends.cpu.codegen.costs import weight
from petapy.backends.cpu.codegen.signatures import BoundMap, neutral
from petapy.backends.cpu.stages import Receiver
from petapy.backends.host import CACHE_LINE
from petapy.ir.expressions import Apply, Expression, Load, Take, cast, rewrite
from petapy.ir.fields import Field, Shape, View
from petapy.ir.ops import Map, Output

# Long enough to hide the cost of starting a task, and short enough to share out evenly.
_CYCLES_PER_TASK = 8000
_NEURONS_PER_TASK = 2048
# A map of no more data finds it in a cache, so prefetching its loads would only cost instructions.
_CACHED_BYTES = 4 << 20


class Generated(NamedTuple):
    """Code that `map_functions.<writer>(bound, *settings)` writes. The other fields are those of a Stage."""

    writer: str
    bound: BoundMap
    settings: tuple[Any, ...]
    elements: int = 1
    tasks: int = 1
    work: float = 0.0


class _Axis(NamedTuple):
    length: int
    is_reduced: bool
    # One for each walked view.
    strides: tuple[int, ...]


def _walked(op: Map) -> dict[int, View]:
    """What each Load, Take and Output walks through, with a stride of zero where it is broadcast."""
    views = {id(node): node.view for node in op.nodes if isinstance(node, Load)}
    views |= {id(node): node.view[:, :1, :1, :1] for node in op.nodes if isinstance(node, Take)}
    views |= {id(output): output.target for output in op.outputs}
    return {
        key: replace(view, strides=tuple(s * (n > 1) for n, s in zip(view.shape, view.strides, strict=True)))
        for key, view in views.items()
    }


def _simplified(op: Map) -> Map:
    """With one Load for each view, and each value of the type that its output needs."""
    loads: dict[View, Expression] = {}
    values = rewrite(
        [output.value for output in op.outputs],
        lambda node: loads.setdefault(node.view, node) if isinstance(node, Load) else node,
    )
    outputs = [replace(output, value=value) for output, value in zip(op.outputs, values, strict=True)]
    return Map(op.shape, tuple(replace(output, value=_narrowest(output, op.shape)) for output in outputs))


def _flag_under(node: Expression) -> Expression | None:
    """The truth value that a node merely spells as 0 or 1."""
    if node.dtype == bool:
        return node
    if not isinstance(node, Apply):
        return None
    is_square = node.function == "multiply" and node.operands[0] is node.operands[1]
    return _flag_under(node.operands[0]) if is_square or node.function == "cast" else None


def _narrowest(output: Output, shape: Shape) -> Expression:
    """The value in the cheapest type that gives the same result."""
    value = output.value
    if output.reduction == "sum":
        flag = _flag_under(value)
        return cast(value, np.float64) if flag is None or math.prod(shape) >= 2**31 else cast(flag, np.int32)
    value = cast(value, bool if output.reduction == "any" else output.target.dtype)
    is_widened = isinstance(value, Apply) and value.function == "cast" and value.dtype == np.float64
    if output.reduction and is_widened and value.operands[0].dtype == np.float32:
        return value.operands[0]
    return value


def _reduced_shape(op: Map) -> Shape:
    return next((output.target.shape for output in op.outputs if output.reduction), op.shape)


def _reduces_whole_elements(op: Map) -> bool:
    return all(output.target.shape[1:] == (1, 1, 1) for output in op.outputs if output.reduction)


def _axes(op: Map, views: Sequence[View]) -> list[_Axis]:
    """The axis of the elements, then one for each loop: as few as possible, and the reduced ones last."""
    axes = [
        _Axis(length, kept == 1 and length != 1, tuple(view.strides[axis] for view in views))
        for axis, (length, kept) in enumerate(zip(op.shape, _reduced_shape(op), strict=True))
    ]
    axes[1:] = [axis for axis in axes[1:] if axis.length != 1]
    if not _reduces_whole_elements(op):
        axes.sort(key=lambda axis: axis.is_reduced)
    loops: list[_Axis] = []
    for axis in axes[1:]:
        whole = tuple(stride * axis.length for stride in axis.strides)
        if loops and (loops[-1].is_reduced, loops[-1].strides) == (axis.is_reduced, whole):
            axis = axis._replace(length=loops.pop().length * axis.length)
        loops.append(axis)
    reduces = any(output.reduction for output in op.outputs)
    if not loops or (reduces and not loops[-1].is_reduced):
        loops.append(_Axis(1, reduces, (0,) * len(views)))
    return [axes[0], *loops]


def _cycles_per_neuron(op: Map) -> float:
    accesses = len(op.reads()) + len(op.outputs)
    return (accesses + 0.4 * sum(map(weight, op.nodes))) / 8


def _with_partial_results(op: Map, tasks: int) -> tuple[Map, list[Generated]]:
    """The map with a result of its own for each element and task, and the stage that combines those."""
    batch, outputs, combining = op.shape[0], [], []
    across_batch = _reduced_shape(op)[0] != batch
    for output in op.outputs:
        if output.reduction in (None, "any"):
            outputs.append(output)
            continue
        dtype = np.dtype(np.float64) if output.reduction == "sum" else output.value.dtype
        start = neutral(output)
        # A cache line for each, because different threads write them.
        shape = (batch, 1, tasks, CACHE_LINE // dtype.itemsize)
        results = Field("partial results", shape, dtype, contents=np.array(start).copy).view()[:, :, :, :1]
        outputs.append(replace(output, target=results[:, :, :1]))
        if across_batch:
            results = results.transpose(1, 0, 2, 3)
        combining += [replace(output, value=Load(results)), Output(results, cast(start, dtype))]
    if not combining:
        return op, []
    return Map(op.shape, tuple(outputs)), map_stages(
        Map(combining[-1].target.shape, tuple(combining)), split=False
    )


def map_stages(op: Map, split: bool = True) -> list[Generated]:
    """Tasks share out the outermost loop."""
    if not op.outputs or not math.prod(_reduced_shape(op)):
        return []
    op = _simplified(op)
    elements, *loops = _axes(op, list(_walked(op).values()))
    work = _cycles_per_neuron(op) * math.prod(axis.length for axis in loops)
    unit = CACHE_LINE if len(loops) == 1 else 1
    task_work = max(_CYCLES_PER_TASK, _NEURONS_PER_TASK * _cycles_per_neuron(op))
    # Only sums over whole elements have partial results.
    split = split and (_reduces_whole_elements(op) or not loops[0].is_reduced)
    tasks = max(1, round(work / task_work)) if split else 1
    share = max(1, math.ceil(loops[0].length / tasks / unit)) * unit
    tasks = max(1, math.ceil(loops[0].length / share))
    combining: list[Generated] = []
    if elements.is_reduced or (loops[0].is_reduced and tasks > 1):
        op, combining = _with_partial_results(op, tasks)

    walked = _walked(op)
    axes = _axes(op, list(walked.values()))
    shape, strides = tuple(axis.length for axis in axes), zip(*(axis.strides for axis in axes), strict=True)
    views = [
        replace(view, shape=shape, strides=own) for view, own in zip(walked.values(), strides, strict=True)
    ]
    bound = BoundMap(op, dict(zip(walked, views, strict=True)))
    nbytes = sum(view.size * view.dtype.itemsize for view in {*op.reads(), *op.writes()})
    style = {
        "width": 1 if shape[-1] == 1 else machine.LANES,
        "kept": sum(not axis.is_reduced for axis in axes[1:]),
        "is_cached": nbytes <= _CACHED_BYTES,
    }
    settings = (bound.block.add(shape[1:]).items, bound.block.add(share), bool(combining), style)
    return [Generated("stage_function", bound, settings, elements.length, tasks, work + 50), *combining]


def _map_of_tiles(receiver: Receiver, tile: Load) -> tuple[Map, list[Generated]]:
    """What to do with each tile, and the stages of an epilogue that has to wait for the whole target."""
    target, epilogue = receiver.target, receiver.epilogue
    delivered = Load(target) + tile if receiver.accumulate else tile
    if epilogue is None or not _reduces_whole_elements(epilogue):
        return Map(target.shape, (Output(target, delivered),)), map_stages(epilogue) if epilogue else []
    values = rewrite(
        [output.value for output in epilogue.outputs],
        lambda node: delivered if isinstance(node, Load) and node.view == target else node,
    )
    outputs = (replace(output, value=value) for output, value in zip(epilogue.outputs, values, strict=True))
    return Map(target.shape, tuple(outputs)), []


def receiver_stages(receiver: Receiver, tasks: int) -> tuple[Generated, list[Generated]]:
    """The function that `receive` calls, and the stages that follow the last tile."""
    tile = Load(Field("tile", receiver.target.shape, receiver.target.dtype).view())
    op, later = _map_of_tiles(receiver, tile)
    op, combining = _with_partial_results(_simplified(op), tasks)
    walked = {key: view for key, view in _walked(op).items() if key != id(tile)}

    _, _, nx, nf = op.shape
    if nf == 1:
        walked = {key: replace(v, strides=(*v.strides[:3], v.strides[2])) for key, v in walked.items()}
    bound = BoundMap(op, walked)
    rows_are_runs = nx == 1 or all(view.strides[2] == nf * view.strides[3] for view in walked.values())
    return Generated(
        "tile_function", bound, (bound.block.add(nf if rows_are_runs else -1),)
    ), combining + later
