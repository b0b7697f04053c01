"""Binds ops to compiled stages, and keeps packed weights fresh."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from petapy.backends.base import Program
from petapy.backends.cpu import machine
from petapy.backends.cpu.learning import with_learning_joined
from petapy.backends.cpu.lowering import CompiledStage, loop_calls, lower
from petapy.backends.cpu.schedule import StageGroup, Tables, group_stages
from petapy.backends.cpu.stages import Packing
from petapy.backends.cpu.team import ThreadTeam, team_calls
from petapy.backends.host import HostBackend
from petapy.backends.registry import select
from petapy.ir.fields import Field
from petapy.ir.ops import Op
from petapy.ir.solving import SolveCode

# Fewer initial values do not repay the compiling of a loop.
_FEWEST_COMPILED_DRAWS = 1 << 19


class CpuBackend(HostBackend):
    name = "cpu"

    def __init__(self, threads: int = 1) -> None:
        super().__init__()
        self.threads = threads
        self._team = ThreadTeam(threads)
        self._lowered: WeakKeyDictionary[Op, list[CompiledStage]] = WeakKeyDictionary()
        # For each packed copy, the version of its source that it holds.
        self._packed: WeakKeyDictionary[Field, int] = WeakKeyDictionary()
        # Their sources. A program may run every few steps, so it counts its writes only to these.
        self._sources: WeakSet[Field] = WeakSet()
        self._addresses: WeakKeyDictionary[Field, int] = WeakKeyDictionary()
        self._adoptions = self._bindings = 0
        self._has_announced = False
        # The ops that are being bound, until their loops have been compiled ahead.
        self._binding: Sequence[Op] = ()

    @property
    def description(self) -> str:
        return f"cpu ({self.threads} thread{'s' * (self.threads > 1)}, {32 * machine.LANES}-bit vectors)"

    def adopt(self, field: Field, array: Any) -> None:
        super().adopt(field, array)
        self._addresses[field] = array.ctypes.data
        self._adoptions += 1

    def release(self, field: Field) -> None:
        super().release(field)
        self._addresses.pop(field, None)
        self._adoptions += 1

    def _allocate(self, field: Field) -> int:
        self._addresses[field] = self.storage(field).ctypes.data
        return self._addresses[field]

    def close(self) -> None:
        self._team.close()

    def word_drawer(self, count: int) -> Callable[..., np.ndarray]:
        if count < _FEWEST_COMPILED_DRAWS:
            return super().word_drawer(count)
        from petapy.backends.cpu.kernels.drawing import CompiledDrawer

        return CompiledDrawer(self)

    def in_place_of(self, op: SolveCode) -> list[Op]:
        return select(op, self.name).lower(op)

    def bind(self, ops: Sequence[Op]) -> Program:
        return super().bind(ops if "joined learning" in self.switched_off else with_learning_joined(ops))

    def compile(self, ops: Sequence[Op]) -> Program:
        self._binding = ops
        try:
            return self._bound(ops)
        finally:
            self._binding = ()

    def _bound(self, ops: Sequence[Op]) -> Program:
        written = {view.field for op in ops for view in op.writes()}
        packers: dict[Packing, Program] = {}
        in_each_step = []
        for op in ops:
            if op not in self._lowered:
                self._lowered[op] = lower(op, self._before_compiling)
            stages = self._lowered[op]
            for packing in dict.fromkeys(stage.packing for stage in stages if stage.packing):
                self._sources.add(packing.source)
                if packing.source in written:
                    written.add(packing.packed)
                elif packing not in packers:
                    packers[packing] = self._program(
                        [StageGroup([s]) for s in stages if s.packing == packing]
                    )
            in_each_step.append([stage for stage in stages if stage.packing not in packers])
        run_steps = self._program(group_stages(ops, in_each_step, self.threads))
        versions, packed = self.versions, self._packed
        self._bindings += 1
        written_sources = lru_cache(1)(lambda bindings: written.intersection(self._sources))

        def run(first_step: int, count: int) -> None:
            for packing, pack in packers.items():
                if packed.get(packing.packed) != versions.of(packing.source):
                    pack(first_step, 1)
                    packed[packing.packed] = versions.of(packing.source)
                    versions.advance(packing.packed)
            # Beforehand, because Ctrl-C raises as soon as the steps return.
            for field in written_sources(self._bindings):
                versions.advance(field)
            run_steps(first_step, count)

        return run

    def _program(self, groups: Sequence[StageGroup]) -> Program:
        tables = Tables(groups, self.threads)
        run_groups = self._team.runner(tables.groups, tables.scratch_bytes, self._before_compiling)
        located_at, adjusted_at = -1, 0

        def run(first_step: int, count: int) -> None:
            nonlocal located_at, adjusted_at
            with self._team.lock:
                if located_at != self._adoptions:
                    tables.locate(self._addresses, self._allocate)
                    located_at = self._adoptions
                if adjusted_at != self.adjustments:
                    tables.adjust()
                    adjusted_at = self.adjustments
                run_groups(first_step, count)

        return run

    def _before_compiling(self) -> None:
        if not self._has_announced:
            self._has_announced = True
            self.announce("compiling for this processor; later runs will start at once")
        if self.threads > 1:
            from petapy.backends.cpu.codegen.side_by_side import compile_side_by_side

            coming = [*self._binding, *self.expected_ops()]
            self._binding, self.expected_ops = (), tuple
            if coming:
                compile_side_by_side([*team_calls(), *loop_calls(coming)], self.threads)
