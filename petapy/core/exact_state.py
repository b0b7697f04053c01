"""State in float64. PVP files hold float32, so a checkpoint has a .npy file beside each, with all the bits."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from petapy.core.context import Context
from petapy.core.state import Files, Frames
from petapy.errors import DataError
from petapy.io.npy import mapped_npy, npy_header
from petapy.ir.fields import Field, View


def most_exact(rounded: Any, exact: Any) -> Any:
    """The exact values count only where they round to the others, so whoever changes those need not know of them."""
    with np.errstate(over="ignore"):
        return np.where(exact.astype(np.float32) == rounded, exact, rounded)


@dataclass
class ExactFrames(Frames):
    """The PVP file decides: where it was changed, or stands alone, its rounded values are taken."""

    @property
    def exact_name(self) -> str:
        return f"{self.name}.float64.npy"

    def nbytes(self, context: Context) -> int:
        return 3 * super().nbytes(context)

    def save(self, context: Context) -> Files:
        yield from super().save(context)
        yield self.exact_name, self._exact_chunks(context)

    def _exact_chunks(self, context: Context) -> Iterator[bytes]:
        (levels, shape), team = self._layout(), context.ranks.cell
        batch, *size = map(int, team.whole_shape(shape, self.spread))
        yield npy_header("<f8", (levels * batch, *size))
        for values in self._exact_arrays(context):
            yield from (frame.astype("<f8").tobytes() for frame in team.frames(values, self.spread))

    def _exact_arrays(self, context: Context) -> Iterator[np.ndarray]:
        return self.arrays(context)

    def _store_exact(self, context: Context, level: int, values: np.ndarray) -> None:
        self.store(context, level, values)

    def load(self, context: Context, path: Path, borrowing: bool) -> None:
        super().load(context, path, borrowing)
        if not (exact_file := path.with_name(self.exact_name)).exists():
            return
        frames = mapped_npy(exact_file, exact_file.name)
        team, shape = context.ranks.cell, self.views[0].shape
        batch, *size = team.whole_shape(shape, self.spread)
        if frames.shape[1:] != tuple(size) or not len(frames):
            raise DataError(
                f"{exact_file.name} has the shape {frames.shape}, which is not that of the PVP file"
            )
        for level, view in enumerate(self.views):
            numbers = level * batch + np.arange(batch)[team.region(shape, self.spread)[0]]
            exact = np.stack([team.own_part(frames[n], shape, self.spread) for n in numbers % len(frames)])
            self._store_exact(context, level, most_exact(context.read(view), exact))


class Twin:
    """All the bits of a float32 variable. It takes no memory, and no room in a checkpoint, until it is used."""

    def __init__(self, rounded: View) -> None:
        self._rounded = rounded
        self.view: View | None = None

    def used(self) -> View:
        self.view = self.view or Field(self._rounded.field.name, self._rounded.shape, np.float64).view()
        return self.view


@dataclass
class TwinnedFrames(ExactFrames):
    """One float32 view, and its twin."""

    twin: Twin

    def nbytes(self, context: Context) -> int:
        return super().nbytes(context) if self.twin.view else Frames.nbytes(self, context)

    def save(self, context: Context) -> Files:
        return super().save(context) if self.twin.view else Frames.save(self, context)

    def _exact_arrays(self, context: Context) -> Iterator[np.ndarray]:
        return (most_exact(values, context.read(self.twin.used())) for values in self.arrays(context))

    def _store_exact(self, context: Context, level: int, values: np.ndarray) -> None:
        context.write(self.twin.used(), values)


def frames_for(dtype: DTypeLike) -> type[Frames]:
    """The kind of entry that keeps all the bits of such values."""
    return ExactFrames if np.dtype(dtype) == np.float64 else Frames
