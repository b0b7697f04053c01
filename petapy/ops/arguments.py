"""Checks of the operators' arguments. Every message begins with the argument's name."""

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from petapy.errors import PetapyError, suggestion
from petapy.ir.fields import Shape

# A NumPy or CuPy array. Where only its shape matters, that will do.
Array = Any
Pair = tuple[int, int]
IntOrPair = int | Sequence[int]

FLOAT_TYPES = (np.dtype(np.float32), np.dtype(np.float16))
POOLING_TYPES = (*FLOAT_TYPES, np.dtype(np.int8))
LAYOUTS = ("NHWC", "NCHW", "CHWN", "HWCN")
_OTHER_NAMES = {"byxf": "NHWC", "bfyx": "NCHW", "yxfb": "HWCN"}
# For a stride, a padding or a window. It keeps all index arithmetic far from overflow.
LARGEST_SETTING = 2**24


class ArgumentError(PetapyError, ValueError, TypeError):
    """An argument of an operator has the wrong kind, type, shape or value."""


class AxisOrder(NamedTuple):
    axes: str

    @classmethod
    def named(cls, layout: Any) -> "AxisOrder":
        return cls(_OTHER_NAMES.get(name := choice("layout", layout, (*LAYOUTS, *_OTHER_NAMES)), name))

    @property
    def order(self) -> tuple[int, ...]:
        """Where N, H, W and C are."""
        return tuple(map(self.axes.index, "NHWC"))

    def sizes(self, name: str, activity: Array) -> Shape:
        """(N, H, W, C) of an argument."""
        shape = shape_of(name, activity, self.axes)
        return tuple(shape[axis] for axis in self.order)

    def stored(self, sizes: Shape) -> Shape:
        """The shape of an array with these N, H, W and C."""
        return tuple(sizes["NHWC".index(axis)] for axis in self.axes)

    def planes(self, sizes: Shape) -> Shape:
        """The same memory as (all axes before H, H, W, all axes after W)."""
        shape, rows = self.stored(sizes), self.axes.index("H")
        return math.prod(shape[:rows]), *sizes[1:3], math.prod(shape[rows + 2 :])


def choice(name: str, value: Any, known: Sequence[str]) -> str:
    for spelling in known:
        if isinstance(value, str) and value.lower() == spelling.lower():
            return spelling
    raise ArgumentError(
        f"{name} must be one of {', '.join(known)}, not {value!r}{suggestion(str(value), known)}"
    )


def _is_whole(value: Any) -> bool:
    return type(value) is int or isinstance(value, np.integer)


def _whole_numbers(values: Any) -> tuple[int, ...] | None:
    if getattr(values, "ndim", None) == 1 and values.dtype.kind in "iu":
        return tuple(values.tolist())
    if isinstance(values, list | tuple | range) and all(map(_is_whole, values)):
        return tuple(map(int, values))
    return None


def pair(name: str, value: Any, least: int = 1) -> Pair:
    values = _whole_numbers((value, value) if _is_whole(value) else value)
    if values is None or len(values) != 2:
        raise ArgumentError(f"{name} must be an int or a (y, x) pair of ints, not {value!r}")
    if min(values) < least or max(values) > LARGEST_SETTING:
        raise ArgumentError(f"{name} must be from {least} to {LARGEST_SETTING}, not {value!r}")
    return values[0], values[1]


def whole_numbers(name: str, values: Any, count: int) -> tuple[int, ...]:
    numbers = _whole_numbers(values)
    if numbers is None:
        raise ArgumentError(f"{name} must be a list or 1-D array of ints")
    if len(numbers) != count:
        raise ArgumentError(f"{name} has {len(numbers)} values, but x has {count} channels")
    return numbers


def shape_of(name: str, value: Array, axes: str) -> Shape:
    """Of an array, or a shape itself, with one axis for each letter."""
    shape = _whole_numbers(getattr(value, "shape", value))
    if shape is None or min(shape, default=0) < 0:
        raise ArgumentError(f"{name} must be an array or its shape, not {value!r}")
    if len(shape) != len(axes):
        raise ArgumentError(f"{name} must be {len(axes)}-D, ({', '.join(axes)}), but has the shape {shape}")
    return shape


def require_shape(name: str, value: Array | None, axes: str, wanted: Shape) -> None:
    if value is not None and (shape := shape_of(name, value, axes)) != wanted:
        raise ArgumentError(f"{name} must have the shape {wanted}, but has {shape}")


def positions(name: str, sizes: Shape, window: Pair, stride: Pair, pad: Pair) -> Pair:
    """How often the window fits into an input of (N, H, W, C), down and across."""
    height, width = sizes[1] + 2 * pad[0], sizes[2] + 2 * pad[1]
    if window[0] > height or window[1] > width:
        raise ArgumentError(
            f"{name} gives a window of {window[0]} x {window[1]}, which is larger than "
            f"x{' with its padding' * any(pad)}, {height} x {width}"
        )
    return (height - window[0]) // stride[0] + 1, (width - window[1]) // stride[1] + 1


def gpu_of(array: Array) -> int | None:
    cupy = sys.modules.get("cupy")
    return array.device.id if cupy and isinstance(array, cupy.ndarray) else None


def _place(array: Array) -> str:
    return "the CPU" if (gpu := gpu_of(array)) is None else f"GPU {gpu}"


def checked_arrays(types: Sequence[np.dtype], **arrays: Array) -> dict[str, Array]:
    """The arrays that were given, which must all be where `x` is and have its type."""
    arrays = {name: array for name, array in arrays.items() if array is not None or name != "bias"}
    x = arrays["x"]
    for name, array in arrays.items():
        if type(array) is type(x) is np.ndarray and array.dtype == x.dtype and array.dtype in types:
            continue
        if gpu_of(array) is None and (not isinstance(array, np.ndarray) or hasattr(array, "mask")):
            raise ArgumentError(f"{name} must be a NumPy or CuPy array, not {type(array).__name__}")
        if gpu_of(array) != gpu_of(x):
            raise ArgumentError(f"{name} is on {_place(array)}, but x is on {_place(x)}")
        if array.dtype not in types:
            raise ArgumentError(
                f"{name} must be {' or '.join(map(str, types))}, not {array.dtype}: convert it with astype"
            )
        if array.dtype != x.dtype:
            raise ArgumentError(f"{name} is {array.dtype}, but must have the type of x, {x.dtype}")
    return arrays
