"""Fields are arrays that a back end owns. Views select from them. Neither holds memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

# (batch, y, x, feature)
Shape = tuple[int, ...]


def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Field:
    """`slots` dense 4-D arrays, one after another, that start as zeros or as `contents()`.

    Several slots make a ring: in step n, a view with a lag of d sees slot (n - d) mod slots. Delay lines,
    probe records and per-step inputs are rings, so one list of ops serves many steps.
    A `scratch` field is written before it is read in each step, and nobody looks at it afterwards.
    """

    def __init__(
        self,
        name: str,
        shape: Shape,
        dtype: DTypeLike = np.float32,
        *,
        slots: int = 1,
        scratch: bool = False,
        contents: Callable[[], ArrayLike] | None = None,
    ) -> None:
        self.name = name
        self.shape = tuple(map(int, shape))
        self.dtype = np.dtype(dtype)
        self.slots = slots
        self.scratch = scratch
        self.contents = contents

    def __repr__(self) -> str:
        return f"Field({self.name!r}, {self.shape}, {self.dtype.name}, slots={self.slots})"

    @property
    def size(self) -> int:
        """Elements in one slot."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.slots * self.size * self.dtype.itemsize

    def view(self, lag: int = 0) -> "View":
        return View(self, lag % self.slots, 0, self.shape, dense_strides(self.shape))


@dataclass(frozen=True)
class View:
    """A strided window on one slot of a field. `offset` and `strides` count elements, never backwards."""

    field: Field
    lag: int
    offset: int
    shape: Shape
    strides: Shape

    @property
    def dtype(self) -> np.dtype:
        return self.field.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        wanted = dense_strides(self.shape)
        return all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, wanted, strict=True))

    def slot(self, step: int) -> int:
        return (step - self.lag) % self.field.slots

    def __getitem__(self, slices: slice | tuple[slice, ...]) -> "View":
        offset, shape, strides = self.offset, list(self.shape), list(self.strides)
        for axis, part in enumerate(slices if isinstance(slices, tuple) else (slices,)):
            chosen = range(self.shape[axis])[part]
            offset += chosen.start * strides[axis]
            shape[axis] = len(chosen)
            strides[axis] *= chosen.step
        return replace(self, offset=offset, shape=tuple(shape), strides=tuple(strides))

    def reshape(self, *shape: int) -> "View":
        if not self.is_dense or math.prod(shape) != self.size:
            raise ValueError(f"cannot reshape {self} to {shape}")
        return replace(self, shape=shape, strides=dense_strides(shape))

    def in_a_row(self) -> "View":
        """A dense view as (batch, 1, 1, neurons)."""
        return self.reshape(self.shape[0], 1, 1, self.size // self.shape[0])

    def transpose(self, *axes: int) -> "View":
        shape, strides = (tuple(values[axis] for axis in axes) for values in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def may_overlap(self, other: "View") -> bool:
        if self.field is not other.field or self.lag != other.lag:
            return False
        if not self.strides == other.strides == dense_strides(self.field.shape):
            return True
        axes = zip(self._corner(), self.shape, other._corner(), other.shape, strict=True)
        return all(a < b + b_length and b < a + a_length for a, a_length, b, b_length in axes)

    def _corner(self) -> Iterator[int]:
        return (self.offset // stride % n for stride, n in zip(self.strides, self.field.shape, strict=True))

    def select(self, storage: np.ndarray, step: int) -> np.ndarray:
        """This view of `storage`, a flat array of all the field's slots."""
        start = self.slot(step) * self.field.size + self.offset
        strides = [stride * storage.itemsize for stride in self.strides]
        return np.ndarray(self.shape, storage.dtype, storage, start * storage.itemsize, strides)


def table(name: str, values: np.ndarray, axis: int) -> View:
    """A constant list of values that varies along one axis, and is broadcast along the others."""
    shape = tuple(len(values) if index == axis else 1 for index in range(4))
    return Field(name, shape, values.dtype, contents=lambda: values.reshape(shape)).view()
