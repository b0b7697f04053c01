"""From an op to stages that are ready to call."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from petapy.backends.cpu.codegen.arguments import Block, Callback
from petapy.backends.cpu.codegen.machine_code import LoopCall, function_of_loop, function_of_map
from petapy.backends.cpu.codegen.maps import Generated, map_stages, receiver_stages
from petapy.backends.cpu.stages import CalledMaps, Packing, Receiver, Stage
from petapy.backends.registry import select
from petapy.ir.ops import HostCall, Map, Op
from petapy.ir.solving import Repeat, SolveCode

CallbackMaker = Callable[[Receiver | Map], Callback]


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
            yield from (_call(x, Block(), _stand_in) for x in _stages(op) if isinstance(x, Stage))


def _stand_in(_: Receiver | Map) -> Callback:
    return Callback(0, Block())


def _call(stage: Stage, block: Block, callback: CallbackMaker) -> LoopCall:
    def argument(value: Any) -> Any:
        if isinstance(value, CalledMaps):
            return tuple(map(callback, value.maps))
        return callback(value) if isinstance(value, Receiver) else value

    return LoopCall(stage.loop, {name: block.add(argument(value)) for name, value in stage.arguments.items()})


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

    def callback(called: Receiver | Map) -> Callback:
        if isinstance(called, Receiver):
            return callbacks[called]
        (code,) = map_stages(called, split=False)
        return Callback(function_of_map(code, on_compile), code.bound.block)

    return [_compile(stage, callback, on_compile) for stage in stages]


def _compile(
    stage: Stage | Generated, callback: CallbackMaker, on_compile: Callable[[], None]
) -> CompiledStage:
    if isinstance(stage, Generated):
        function = function_of_map(stage, on_compile)
        return CompiledStage(function, stage.bound.block, stage.elements, stage.tasks, stage.work)
    block = Block()
    function = function_of_loop(_call(stage, block, callback), on_compile)
    return CompiledStage(function, block, stage.elements, stage.tasks, stage.work, stage.packing)
