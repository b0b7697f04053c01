"""Runs plans on the caller's arrays, and keeps them bound so that the next call of that shape is cheap."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, Protocol

import numpy as np

from petapy.backends.base import Backend, Program
from petapy.backends.choice import BackendChoice
from petapy.ir.fields import Shape
from petapy.ops.arguments import Array, gpu_of
from petapy.ops.plans import Plan

MOST_PLANS = 256
# The plans that are kept may together work on this share of the memory.
SHARE_OF_MEMORY = 1 / 8
# Their `repr` tells all about them, if they are valid.
_PLAIN_SETTINGS = (int, str, tuple, list, range, np.integer, type(None))


class OperatorProblem(Protocol):
    """All of a call but its arrays' values and type. Equal problems share a plan."""

    @property
    def result_shapes(self) -> tuple[Shape, ...]: ...
    @property
    def flops(self) -> int: ...
    def fill(self, plan: Plan) -> None: ...


class Runner:
    """One back end and its bound plans. Calls take turns, since each has the whole device to itself."""

    def __init__(self, open_backend: Callable[[], Backend]) -> None:
        self._open_backend = open_backend
        self._lock = threading.Lock()
        self._backend: Backend | None = None
        self._plans: dict[tuple[OperatorProblem, np.dtype], tuple[Plan, Program]] = {}
        self._spare_bytes = 0.0

    def run(self, problem: OperatorProblem, arguments: dict[str, Array], results: list[Array]) -> None:
        key = (problem, arguments["x"].dtype)
        with self._lock:
            plan, program = self._plans.get(key) or (self._new_plan(*key), None)
            assert self._backend
            arrays = [(field, arguments[name]) for name, field in plan.arguments.items()]
            arrays += zip(plan.results, results, strict=True)
            try:
                for field, array in arrays:
                    self._backend.adopt(field, array)
                # After adopting, or a GPU would allocate these fields.
                if program is None:
                    program = self._backend.compile(plan.ops)
                    self._plans[key] = plan, program
                program(0, 1)
            finally:
                for field, _ in arrays:
                    self._backend.release(field)

    def _new_plan(self, problem: OperatorProblem, dtype: np.dtype) -> Plan:
        """Also makes sure that there is a back end with room for it."""
        problem.fill(plan := Plan(dtype))
        nbytes = sum(field.nbytes for field in {view.field for op in plan.ops for view in op.reads()})
        # A back end keeps its workspace and packed weights while it lives, so all plans go together.
        if self._backend and (len(self._plans) >= MOST_PLANS or nbytes > self._spare_bytes):
            self._plans.clear()
            self._backend.close()
            self._backend = None
        if self._backend is None:
            self._backend = self._open_backend()
            self._spare_bytes = self._backend.free_memory() * SHARE_OF_MEMORY
        self._spare_bytes -= nbytes
        return plan


# By GPU. None is the CPU.
_runners: dict[int | None, Runner] = {}
_problems: dict[Hashable, OperatorProblem] = {}
_forced: ContextVar[Runner | None] = ContextVar("runner", default=None)
# A child process has none of the threads, and a lock may have been held.
_inherited: list[Runner] = []
os.register_at_fork(after_in_child=lambda: _inherited.extend(_runners.pop(gpu) for gpu in list(_runners)))


@contextmanager
def using(runner: Runner) -> Iterator[None]:
    """For tests and benchmarks: send NumPy arrays to another back end, such as the GPU's emulator."""
    token = _forced.set(runner)
    try:
        yield
    finally:
        _forced.reset(token)


def _runner_for(gpu: int | None) -> Runner:
    if gpu not in _runners:
        _runners.setdefault(gpu, Runner(BackendChoice("cpu" if gpu is None else "cuda", device=gpu).open))
    return _runners[gpu]


def _on(gpu: int | None) -> AbstractContextManager[None]:
    if gpu is None:
        return nullcontext()
    from petapy.backends.cuda.cupy_device import on_gpu

    return on_gpu(gpu)


def _dense(array: Array) -> Array:
    if type(array) is np.ndarray and (flags := array.flags).c_contiguous and flags.aligned:
        return array
    if isinstance(array, np.ndarray):
        return np.require(array, requirements=["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])
    return array if array.flags.c_contiguous else array.copy(order="C")


def _spelling(setting: Any) -> Hashable:
    """Equal only for settings that mean the same. Those that are merely equal may not: 1 is valid, but not True."""
    if isinstance(setting, np.ndarray):
        return setting.dtype.str, setting.shape, setting.tobytes()
    return repr(setting) if isinstance(setting, _PLAIN_SETTINGS) else object()


def _problem(
    pose: Callable[..., OperatorProblem], arrays: dict[str, Array], settings: dict[str, Any]
) -> OperatorProblem:
    """Checking the settings again would take as long as a small operator."""
    key = (pose, *[array.shape for array in arrays.values()], *map(_spelling, settings.values()))
    problem = _problems.get(key)
    if problem is None:
        if len(_problems) >= MOST_PLANS:
            _problems.clear()
        problem = _problems[key] = pose(**arrays, **settings)
    return problem


def run(pose: Callable[..., OperatorProblem], arrays: dict[str, Array], **settings: Any) -> list[Array]:
    """`pose` takes the arrays and the settings by name, and checks them."""
    problem, gpu = _problem(pose, arrays, settings), gpu_of(arrays["x"])
    with _on(gpu):
        arguments = {name: _dense(array) for name, array in arrays.items()}
        results = [np.empty_like(arguments["x"], order="C", shape=shape) for shape in problem.result_shapes]
        if any(result.size for result in results):
            (_forced.get() or _runner_for(gpu)).run(problem, arguments, results)
    return results
