"""Runs a list of launches for many steps, as CUDA graphs, without waiting for the device."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from petapy.backends.base import Program
from petapy.backends.cuda.code import KernelCode, Launch
from petapy.backends.cuda.context import flat
from petapy.backends.cuda.device import Device, Start
from petapy.backends.cuda.memory import DeviceBackend
from petapy.backends.cuda.waves import arranged
from petapy.ir.expressions import AdjustableConstant
from petapy.ir.fields import Field
from petapy.ir.ops import Op

# A graph's arguments are frozen, so its kernels read the step from the device's clock. That is set once for
# each replay. Longer graphs save little more, and take longer to record.
STEPS_PER_GRAPH = (8, 1)


def clock_launch(clock: Field) -> Launch:
    """A kernel that sets the clock to its first argument."""
    code = KernelCode("set_clock")
    code.number("step", np.int64(0))
    code.output("hand", flat(clock))
    return code.launch(1, 1, ["hand[0] = step;"])


class CudaBackend(DeviceBackend):
    def __init__(self, name: str, device: Device, precision: str = "float32") -> None:
        super().__init__(name, device, precision)
        # Turn this off to launch each kernel on its own, as some profilers and debuggers want.
        self.uses_graphs = True
        # For each launch that copies a field, the version that it last copied.
        self.copied_versions: WeakKeyDictionary[Launch, int] = WeakKeyDictionary()
        self._clock = Field("clock", (1, 1, 1, 1), np.int64)
        self._step_on_clock = 0

    def compile(self, ops: Sequence[Op]) -> Program:
        return Replay(self, ops)

    def close(self) -> None:
        self.copied_versions.clear()
        self._step_on_clock = 0
        super().close()

    def prepare(self, kernel: Any, launch: Launch, steps_ahead: int = 0) -> Start:
        arguments = (*launch.arguments, self._clock, np.int32(steps_ahead))
        return self.device.prepare(kernel, launch, list(map(self._passed, arguments)))

    def _passed(self, argument: Any) -> Any:
        if isinstance(argument, Field):
            return np.uint64(self.buffer(argument).address)
        return argument.value if isinstance(argument, AdjustableConstant) else argument

    @cached_property
    def _clock_setter(self) -> tuple[Any, Launch]:
        launch = clock_launch(self._clock)
        return self.device.load([launch], self.announce)[0], launch

    def set_clock(self, step: int) -> None:
        if step != self._step_on_clock:
            kernel, launch = self._clock_setter
            self.prepare(kernel, replace(launch, arguments=(np.int64(step), *launch.arguments[1:])))()
            self._step_on_clock = step


class Replay:
    """The program that `CudaBackend.compile` returns."""

    def __init__(self, backend: CudaBackend, ops: Sequence[Op]) -> None:
        self._backend = backend
        self._written = {view.field for op in ops for view in op.writes()}
        launches = [launch for op in ops for launch in backend.context.lower(op)]
        self._beforehand = [launch for launch in launches if self._can_run_beforehand(launch)]
        each_step = [launch for launch in launches if not self._can_run_beforehand(launch)]
        self.waves = arranged(each_step, backend.switched_off)
        launches = [*self._beforehand, *(launch for wave in self.waves for launch in wave)]
        self._kernels = dict(zip(launches, backend.device.load(launches, backend.announce), strict=True))
        self._graphs: dict[int, Start] = {}
        self._recorded_after = (-1, -1)
        self._has_run = False
        # Memory that runs out should do so now, not in the middle of a run.
        for field in {a for launch in launches for a in launch.arguments if isinstance(a, Field)}:
            backend.buffer(field)

    def _can_run_beforehand(self, launch: Launch) -> bool:
        """Whether the launch copies a field that stays the same while this program runs."""
        return launch.copies is not None and launch.copies not in self._written and launch.copies.slots == 1

    def __call__(self, first_step: int, count: int) -> None:
        backend = self._backend
        if self._recorded_after != (backend.adoptions, backend.adjustments):
            self._graphs.clear()  # they hold addresses and constants
            self._recorded_after, self._has_run = (backend.adoptions, backend.adjustments), False
        with backend.sharing_memory():
            self._refresh_copies()
            self._run(first_step, count)
        for field in self._written:
            backend.versions.advance(field)

    def _refresh_copies(self) -> None:
        backend = self._backend
        for launch in self._beforehand:
            assert launch.copies is not None
            version = backend.versions.of(launch.copies)
            if backend.copied_versions.get(launch) != version:
                backend.prepare(self._kernels[launch], launch)()
                backend.copied_versions[launch] = version

    def _run(self, step: int, count: int) -> None:
        end = step + count if self.waves else step
        while step < end:
            self._backend.set_clock(step)
            # Many programs run only once, and are not worth a graph.
            if self._has_run and self._backend.uses_graphs:
                steps = next(length for length in STEPS_PER_GRAPH if length <= end - step)
                self._graph(steps)()
            else:
                steps, self._has_run = 1, True
                for start in chain.from_iterable(self._starts(steps)):
                    start()
            step += steps

    def _starts(self, steps: int) -> list[list[Start]]:
        return [
            [self._backend.prepare(self._kernels[launch], launch, steps_ahead) for launch in wave]
            for steps_ahead in range(steps)
            for wave in self.waves
        ]

    def _graph(self, steps: int) -> Start:
        if steps not in self._graphs:
            self._graphs[steps] = self._backend.device.capture(self._starts(steps))
        return self._graphs[steps]
