"""The random words of initial values."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from petapy.backends.base import Program
from petapy.backends.cpu.stages import Loop, Stage
from petapy.backends.host import HostBackend
from petapy.backends.registry import kernel
from petapy.backends.sizes import ceil_divide
from petapy.ir.fields import Field, View
from petapy.ir.ops import Op
from petapy.ir.taus import COMPONENTS

_TASK_WORDS = 4096
_CYCLES_PER_WORD = 6


@dataclass(frozen=True, eq=False, kw_only=True)
class DrawWords(Op):
    """`ir.taus.draw_words`. `state` is (1, 3, 1, generator), and `target` is (1, generator, 1, draw)."""

    state: View
    target: View
    in_circle: bool

    def reads(self) -> list[View]:
        return [self.state]

    def writes(self) -> list[View]:
        return [self.state, self.target]


@kernel(DrawWords, "cpu", types=("uint32",))
def draw_words(op: DrawWords) -> list[Stage]:
    _, generators, _, draws = op.target.shape
    each = ceil_divide(_TASK_WORDS, draws)
    tasks, work = ceil_divide(generators, each), _CYCLES_PER_WORD * op.target.size
    return [Stage(Loop("drawing", "draw_words"), {**vars(op), "each": each}, tasks=tasks, work=work)]


class CompiledDrawer:
    """Takes the place of `ir.taus.draw_words`. Its result lasts until the next call."""

    def __init__(self, backend: HostBackend) -> None:
        self._backend = backend
        self._programs: dict[tuple[int, int, bool], tuple[DrawWords, Program]] = {}

    def __call__(self, state: Any, draws: int, in_circle: bool = False) -> np.ndarray:
        backend, count = self._backend, len(state.z1)
        if (key := (count, draws, in_circle)) not in self._programs:
            shapes = {"state": (1, len(COMPONENTS), 1, count), "target": (1, count, 1, draws)}
            views = {name: Field(name, shape, np.uint32).view() for name, shape in shapes.items()}
            op = DrawWords(**views, in_circle=in_circle)
            self._programs[key] = op, backend.compile([op])
        op, program = self._programs[key]
        words = backend.array(op.state)[0, :, 0]
        words[:] = [getattr(state, name) for name in COMPONENTS]
        program(0, 1)
        vars(state).update(zip(COMPONENTS, words.copy(), strict=True))
        return backend.array(op.target)[0, :, 0]
