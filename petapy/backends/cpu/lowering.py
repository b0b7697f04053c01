"""From an op to stages that are ready to call."""

from collections.abc import Callable
from typing import NamedTuple

from petapy.backends.cpu.codegen.arguments import Block, Callback
from petapy.backends.cpu.codegen.machine_code import function_of_loop, function_of_map
from petapy.backends.cpu.codegen.maps import Generated, receiver_stages
from petapy.backends.cpu.stages import Packing, Receiver, Stage
from petapy.backends.registry import select
from petapy.ir.ops import Op


class CompiledStage(NamedTuple):
    """A stage with the address of its code and the block of its arguments."""

    function: int
    block: Block
    elements: int | None
    tasks: int
    work: float
    packing: Packing | None = None


def lower(op: Op, on_compile: Callable[[], None]) -> list[CompiledStage]:
    stages: list[Stage | Generated] = select(op, "cpu").lower(op)
    stages = [stage for stage in stages if stage.tasks and stage.elements != 0]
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
    slots = {
        name: block.add(callbacks[value] if isinstance(value, Receiver) else value)
        for name, value in stage.arguments.items()
    }
    function = function_of_loop(stage.loop, slots, on_compile)
    return CompiledStage(function, block, stage.elements, stage.tasks, stage.work, stage.packing)
