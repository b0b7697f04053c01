"""Where the features lie on a signal, an image or a clip."""

from typing import Literal, NamedTuple

from petapy.weights.tiled import TiledAxis

Shape = tuple[int, ...]
# "same" gives a position for each stride. A number pads both ends, as in PyTorch, and "valid" is 0.
Pad = Literal["same", "valid"] | int


class Tiling(NamedTuple):
    """Each has an entry for each axis: (time,), (height, width) or (time, height, width). No `pad` is "same"."""

    patch: Shape
    stride: Shape
    pad: tuple[Pad, ...] = ()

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
