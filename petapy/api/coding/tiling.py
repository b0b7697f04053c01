"""Where the features lie on a signal, an image or a clip."""

from typing import Any, Literal, NamedTuple

from petapy.api.arguments import whole_number
from petapy.weights.tiled import TiledAxis

Shape = tuple[int, ...]
# "same" gives a position for each stride. A number pads both ends, as in PyTorch, and "valid" is 0.
Pad = Literal["same", "valid"] | int

_AXIS_NAMES = {1: "time", 2: "height, width", 3: "time, height, width"}


def shape_text(first: str, axes: int) -> str:
    """For messages."""
    return f"({first}, {_AXIS_NAMES[axes]}[, channels])"


def each_axis(name: str, value: Any, axes: int) -> tuple[Any, ...]:
    if not isinstance(value, tuple | list):
        return (value,) * axes
    if len(value) != axes:
        raise ValueError(f"{name} must be one value, or one for each of ({_AXIS_NAMES[axes]}), not {value!r}")
    return tuple(value)


def lengths(name: str, value: Any, axes: int) -> Shape:
    return tuple(whole_number(name, length, 1) for length in each_axis(name, value, axes))


def axes_of(patch: Any, name: str = "patch") -> int:
    """One number means a square."""
    axes = len(patch) if isinstance(patch, tuple | list) else 2
    if axes not in _AXIS_NAMES:
        raise ValueError(f"{name} must be a number, or have one, two or three lengths, not {patch!r}")
    return axes


class Tiling(NamedTuple):
    """Each has an entry for each axis: (time,), (height, width) or (time, height, width). No `pad` is "same"."""

    patch: Shape
    stride: Shape
    pad: tuple[Pad, ...] = ()

    @classmethod
    def checked(cls, patch: Any, stride: Any, pad: Any) -> "Tiling":
        """From a user's arguments."""
        axes = axes_of(patch)
        tiling = cls(
            lengths("patch", patch, axes), lengths("stride", stride, axes), each_axis("pad", pad, axes)
        )
        for length, step, padding in zip(*tiling, strict=True):
            if step > length:
                raise ValueError(f"a stride of {stride} would leave gaps between patches of {patch}")
            if padding not in ("same", "valid", *range((length + 1) // 2)):
                raise ValueError(f'pad must be "same", "valid" or a number below half the patch, not {pad!r}')
        return tiling

    @property
    def axes(self) -> int:
        return len(self.patch)

    @property
    def offsets(self) -> Shape:
        """How far before the data the first patch begins."""
        return tuple(
            TiledAxis(1, stride, patch).taps.offset if pad is None else pad
            for patch, stride, pad in self._along_axes()
        )

    def _along_axes(self) -> list[tuple[int, int, int | None]]:
        pads = [None if pad == "same" else 0 if pad == "valid" else pad for pad in self.pad]
        return list(zip(self.patch, self.stride, pads or [None] * self.axes, strict=True))

    def grid(self, size: Shape) -> Shape:
        """The positions of the code of data of that size."""
        return tuple(
            -(-length // stride) if pad is None else max(0, (length + 2 * pad - patch) // stride + 1)
            for length, (patch, stride, pad) in zip(size, self._along_axes(), strict=True)
        )

    def covered(self, grid: Shape) -> Shape:
        """The usual size of data whose code has those positions."""
        return tuple(
            count * stride if pad is None else max(1, (count - 1) * stride + patch - 2 * pad)
            for count, (patch, stride, pad) in zip(grid, self._along_axes(), strict=True)
        )
