"""From an op to stages that are ready to call."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from petapy.backends.cpu.codegen.arguments import Block, Callback
from petapy.backends.cpu.codegen.machine_code import LoopCall, function_of_loop, function_of_map
from petapy.backends.cpu.codegen.maps import Generated, receiver_stages
from petapy.backends.cpu.stages import Packing, Receiver, Stage
from petapy.backends.registry import select
from petapy.ir.ops import HostCall, Map, Op
from petapy.ir.solving import Repeat, SolveCode


class CompiledStage(NamedTuple):
    """A stage with the address of its code and the block of its arguments."""

    function: int
    block: Block
    elements: int | None
    tasks: int
    work: float
    packing: Packing | None = None


def _stages(op: Op) -> list[Stage | Generated]:
    return [stage for stage in select(op, "cpu").lower(op) if stage.tasks and stage.elements != 0]


def loop_calls(ops: Iterable[Op]) -> Iterator[LoopCall]:
    """The loops that the ops will need, as far as that is sure. Nothing is compiled."""
    for op in ops:
        if isinstance(op, Repeat):
            yield from loop_calls([*op.first, *op.ops])
        elif isinstance(op, SolveCode):
            yield from loop_calls(x for x in select(op, "cpu").lower(op) if x is not op.descent)
        elif not isinstance(op, HostCall | Map):
            stand_ins: dict[Receiver, Callback] = defaultdict(lambda: Callback(0, Block()))
            yield from (_call(x, Block(), stand_ins) for x in _stages(op) if isinstance(x, Stage))


def _call(stage: Stage, block: Block, callbacks: dict[Receiver, Callback]) -> LoopCall:
    slots = {
        name: block.add(callbacks[value] if isinstance(value, Receiver) else value)
        for name, value in stage.arguments.items()
    }
    return LoopCall(stage.loop, slots)


def lower(op: Op, on_compile: Callable[[], None]) -> list[CompiledStage]:
    stages = _stages(op)
    receiving_tasks: dict[Receiver, int] = {}
    for stage in stages:
        for value in stage.arguments.values() if isinstance(stage, Stage) else ():
            if isinstance(value, Receiver):
                receiving_tasks[value] = max(stage.tasks, receiving_tasks.get(value, 0))
    callbacks = {}
    for receiver, tasks in receiving_tasks.items():
        tiles, later = receiver_stages(receiver, tasks)
        callbacks[receiver] = Callback(function_of_map(tiles, on_compile), tiles.bound.block)
        stages += later
    return [_compile(stage, callbacks, on_compile) for stage in stages]


def _compile(
    stage: Stage | Generated, callbacks: dict[Receiver, Callback], on_compile: Callable[[], None]
) -> CompiledStage:
    if isinstance(stage, Generated):
        function = function_of_map(stage, on_compile)
        return CompiledStage(function, stage.bound.block, stage.elements, stage.tasks, stage.work)
    block = Block()
    function = function_of_loop(_call(stage, block, callbacks), on_compile)
    return CompiledStage(function, block, stage.elements, stage.tasks, stage.work, stage.packing)
