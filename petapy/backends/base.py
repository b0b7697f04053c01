"""The seam: what every back end does."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from petapy.ir.fields import Field, View
from petapy.ir.ops import HostCall, Op
from petapy.ir.solving import Repeat, SolveCode
from petapy.ir.taus import draw_words

# program(first_step, count) runs its ops once for each of `count` steps. It may return before they are done.
Program = Callable[[int, int], None]


class Versions(WeakKeyDictionary[Field, int]):
    """How often each field has been written. A copy is stale if it was made at a lower count."""

    def of(self, field: Field) -> int:
        return self.get(field, 0)

    def advance(self, field: Field) -> None:
        self[field] = self.get(field, 0) + 1


class Backend(ABC):
    """Runs ops on fields. A field gets memory when it is first used, and loses it once nothing refers to it."""

    name: str

    def __init__(self) -> None:
        # Told what the user is waiting for, such as the compiler.
        self.announce: Callable[[str], None] = lambda message: None
        # What will probably be bound later, so that a compiler can work on all of it at once.
        self.expected_ops: Callable[[], Sequence[Op]] = tuple
        # Rises whenever an AdjustableConstant has a new value, which programs must take up before they run.
        self.adjustments = 0
        # Names of the back end's own rewrites that it must leave out.
        self.switched_off: set[str] = set()
        self.versions = Versions()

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
        """Let go of a field's memory, its own or an adopted array. Its values are lost."""

    @abstractmethod
    def free_memory(self) -> int:
        """Bytes that fields may take."""

    @abstractmethod
    def compile(self, ops: Sequence[Op]) -> Program:
        """Bind ops, none of them a HostCall, Repeat or SolveCode, to their kernels and memory."""

    def close(self) -> None:  # noqa: B027 (optional)
        """Give back threads and device memory."""

    def word_drawer(self, count: int) -> Callable[..., np.ndarray]:
        """`draw_words`, or something that gives the same words sooner if about so many are needed."""
        return draw_words

    def in_place_of(self, op: SolveCode) -> list[Op]:
        """The ops with which this back end solves. They may be of its own kinds, and may repeat."""
        return op.generic_ops()

    def bind(self, ops: Sequence[Op]) -> Program:
        """Like `compile`, but the ops may call the host, repeat and solve."""
        plain = [x for op in ops for x in (self.in_place_of(op) if isinstance(op, SolveCode) else [op])]
        parts: list[Program] = []
        for needs_host, group in itertools.groupby(plain, lambda op: isinstance(op, HostCall | Repeat)):
            neighbours = list(group)
            parts.append(self._host_program(neighbours) if needs_host else self.compile(neighbours))
        if len(parts) == 1:
            return parts[0]

        def step_by_step(first_step: int, count: int) -> None:
            for step in range(first_step, first_step + count):
                for part in parts:
                    part(step, 1)

        return step_by_step

    def _host_program(self, ops: list[Any]) -> Program:
        calls = [self._loop(op) if isinstance(op, Repeat) else op.function for op in ops]

        def run(first_step: int, count: int) -> None:
            for step in range(first_step, first_step + count):
                for call in calls:
                    call(step)

        return run

    def _loop(self, op: Repeat) -> Callable[[int], None]:
        """Only the flags come to the host. The passes between two looks at them are one program."""
        programs = cache(lambda: (self.bind(op.first), self.bind(op.ops * op.every)))

        def run(step: int) -> None:
            if self.read(op.until, step).all():
                return
            first, passes = programs()
            first(step, 1)
            passes(step, 1)
            while not self.read(op.until, step).all():
                passes(step, 1)

        return run
