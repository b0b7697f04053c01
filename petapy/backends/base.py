"""The seam: what every back end does."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from petapy.ir.fields import Field, View
from petapy.ir.ops import HostCall, Op

# program(first_step, count) runs its ops once for each of `count` steps. It may return before they are done.
Program = Callable[[int, int], None]


class Backend(ABC):
    """Owns the memory of fields, which it allocates when they are first used, and runs ops on them."""

    name: str

    def __init__(self) -> None:
        # Told what the user is waiting for, such as the compiler.
        self.announce: Callable[[str], None] = lambda message: None
        # Rises whenever an AdjustableConstant has a new value, which programs must take up before they run.
        self.adjustments = 0

    @property
    def description(self) -> str:
        return self.name

    @abstractmethod
    def read(self, view: View, step: int = 0) -> np.ndarray:
        """A copy of the values, as step `step` sees them."""

    @abstractmethod
    def write(self, view: View, values: ArrayLike, step: int = 0) -> None:
        """Set the values, which are broadcast to the view's shape."""

    @abstractmethod
    def read_steps(self, field: Field, first_step: int, count: int) -> np.ndarray:
        """What a ring holds for `count` steps in a row: shape (count, *field.shape)."""

    def borrow_steps(self, field: Field, first_step: int, count: int) -> list[np.ndarray]:
        """`read_steps` in pieces that need not be copies: use them before the next step, and only read them."""
        return [self.read_steps(field, first_step, count)]

    @abstractmethod
    def write_steps(self, field: Field, first_step: int, values: np.ndarray) -> None: ...

    @abstractmethod
    def adopt(self, field: Field, array: Any) -> None:
        """Use a dense array of this back end's own kind as the field's memory, in place of any before."""

    def release(self, field: Field) -> None:  # noqa: B027 (optional)
        """Let go of an adopted array. Another must be adopted before the field is used again."""

    @abstractmethod
    def free_memory(self) -> int:
        """Bytes that fields may take."""

    @abstractmethod
    def compile(self, ops: Sequence[Op]) -> Program:
        """Bind ops, none of them a HostCall, to their kernels and memory."""

    def close(self) -> None:  # noqa: B027 (optional)
        """Give back threads and device memory."""

    def bind(self, ops: Sequence[Op]) -> Program:
        """Like `compile`, but the ops may call the host."""
        parts: list[Program] = []
        for on_host, group in itertools.groupby(ops, lambda op: isinstance(op, HostCall)):
            neighbours = list(group)
            parts.append(_host_program(neighbours) if on_host else self.compile(neighbours))
        if len(parts) == 1:
            return parts[0]

        def step_by_step(first_step: int, count: int) -> None:
            for step in range(first_step, first_step + count):
                for part in parts:
                    part(step, 1)

        return step_by_step


def _host_program(calls: list[Any]) -> Program:
    def run(first_step: int, count: int) -> None:
        for step in range(first_step, first_step + count):
            for call in calls:
                call.function(step)

    return run
