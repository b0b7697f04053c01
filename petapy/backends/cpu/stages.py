"""What a CPU kernel is made of: stages, each a compiled loop with its arguments and a number of tasks.

The function in `kernels/` runs once, and must not import Numba:

    @kernel(Double, "cpu")
    def double(op: Double) -> list[Stage]:
        batch, ny, nx, nf = op.target.shape
        arguments = {"source": op.source, "row": Scratch(nx * nf), "receiver": Receiver(op.target)}
        return [Stage(Loop("doubling", "double_row"), arguments, elements=batch, tasks=ny, work=ny * nx * nf)]

The function in `loops/doubling.py` runs for each batch element and task, on any thread:

    @compiled
    def double_row(task: int, source: Plane, row: Pointer, receiver: Pointer) -> None:
        for index in range(source.nx * source.nf):
            row[index] = source.data[task * source.y_stride + index] * np.float32(2)
        receive(receiver, row, task, 0, 0, 1, source.nx, source.nf, 0, source.nf)

A loop takes its arguments by name, and may also ask for `task`, `element` and `step`. It must not allocate
or raise. It is compiled once for each set of argument types, never for their values:

| In the stage                        | In the loop                                                  |
|-------------------------------------|--------------------------------------------------------------|
| int or bool, float, np.float64      | int64, float32, float64                                      |
| View                                | Plane                                                        |
| Field                               | pointer to the whole of this step's slot                     |
| np.ndarray                          | pointer to a constant table                                  |
| Scratch                             | pointer to this thread's own memory                          |
| Records                             | pointer to their int64 words                                 |
| Receiver                            | the first argument of `receive`                              |
| CalledMaps                          | tuple of pointers to the first two arguments of `call_stage` |
| tuple, NamedTuple, dataclass        | tuple or named tuple of the above                            |

Stages hand data on through a Field of their own, of shape (batch, 1, 1, size), passed as a view. All memory
that the back end allocates starts on a cache line.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike

from petapy.ir.fields import Field, View
from petapy.ir.ops import Map

Made = TypeVar("Made")
# Indexed like a flat array, with no checks.
Pointer = Any


class Plane(NamedTuple):
    """A view as a loop sees it. Strides count elements.

    `data` points to neuron (0, 0, 0) of the call's batch element, in this step's slot.
    """

    data: Pointer
    batch: int
    ny: int
    nx: int
    nf: int
    batch_stride: int
    y_stride: int
    x_stride: int
    f_stride: int


class Loop(NamedTuple):
    """A function of a module in `loops/`.

    With a `variant`, such as a tile size, the function is a factory: `function(*variant)` returns the loop.
    """

    module: str
    function: str
    variant: tuple[int | str, ...] | None = None


@dataclass(frozen=True)
class Scratch:
    """Memory for the length of one task. It starts with any contents."""

    count: int
    dtype: DTypeLike = np.float32


@dataclass(frozen=True, eq=False)
class Records:
    """Any number of rows of words, for one compiled loop. A view is its address in slot 0 and batch element 0."""

    rows: Sequence[Sequence[int | View]]


@dataclass(frozen=True, eq=False)
class Receiver:
    """Takes finished tiles of a target: stores or adds them, or runs the epilogue on them while they are hot.

    Every neuron must be received once, and the tiles of each task must depend on shapes alone.
    """

    target: View
    accumulate: bool = False
    epilogue: Map | None = None


@dataclass(frozen=True, eq=False)
class CalledMaps:
    """Maps that a loop runs itself, for one batch element at a time. None may reduce across elements."""

    maps: tuple[Map, ...]


class Packing(NamedTuple):
    """Marks a stage that only derives `packed` from `source`, so that it runs only when that is stale."""

    source: Field
    packed: Field


@dataclass(frozen=True, eq=False)
class Stage:
    """`elements * tasks` calls of a loop, in any order or at once. All end before the next stage begins.

    `elements` is the batch size if each call writes only what belongs to its own batch element. A stage
    that works on the whole batch leaves it at None. `tasks` depends on shapes alone.
    `work` is roughly how many cycles all tasks of one element take. It decides only whether to use threads.
    """

    loop: Loop
    arguments: Mapping[str, Any]
    elements: int | None = None
    tasks: int = 1
    work: float = 1e6
    packing: Packing | None = None


_MADE: WeakKeyDictionary[Any, dict[Hashable, Any]] = WeakKeyDictionary()


def once(owner: object, key: Hashable, make: Callable[[], Made]) -> Made:
    """`make()`, kept while `owner` lives, so that all ops on one Filter can share a packed Field."""
    made = _MADE.setdefault(owner, {})
    if key not in made:
        made[key] = make()
    return made[key]
