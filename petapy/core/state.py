"""State is declared as entries. A checkpoint walks them, so no keyword has its own code for saving."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from petapy.core.context import Context
from petapy.core.schedules import WriteClock
from petapy.errors import DataError
from petapy.io import pvp
from petapy.ir.fields import View
from petapy.parallel.team import Spread

Chunk = bytes | memoryview
# A file's name and its contents. Every rank must run through the chunks; only its cell's leader gets them all.
Files = Iterator[tuple[str, Iterable[Chunk]]]


@dataclass
class StateEntry:
    name: str
    _: KW_ONLY
    # Whether initializeFromCheckpointFlag takes it over.
    borrowed: bool = False
    # True for what PetaVision does not save: a checkpoint may lack it.
    optional: bool = False

    suffix = ".pvp"

    @property
    def file_name(self) -> str:
        return self.name + self.suffix

    def arrays(self, context: Context) -> Iterable[np.ndarray]:
        """This rank's values of neurons or synapses. They must be finite, and are the bulk of a checkpoint."""
        return ()

    def nbytes(self, context: Context) -> int:
        return sum(values.nbytes for values in self.arrays(context))

    def save(self, context: Context) -> Files:
        raise NotImplementedError

    def load(self, context: Context, path: Path, borrowing: bool) -> None:
        """Take this rank's part. Raises DataError if the file does not fit the model."""
        raise NotImplementedError


def _words(values: np.ndarray) -> str:
    return "".join(f"{value:g}\n" if values.dtype.kind == "f" else f"{value}\n" for value in values.flat)


@dataclass
class Numbers(StateEntry):
    """A few numbers, as a .bin file and a .txt twin for people. With `per_element`, a row per batch element."""

    dtype: DTypeLike
    get: Callable[[], Any]
    # None for what is written only for PetaVision's sake.
    set: Callable[[np.ndarray], None] | None
    per_element: bool = False
    text: Callable[[np.ndarray], str] = _words

    suffix = ".bin"

    def save(self, context: Context) -> Files:
        values = np.array(self.get(), self.dtype, ndmin=1)
        if self.per_element:
            rows = context.ranks.cell.frames(values.reshape(len(values), 1, 1, -1), Spread(by_space=False))
            values = np.array(list(rows), self.dtype).reshape(-1, *values.shape[1:])
        yield self.file_name, [values.tobytes()]
        yield f"{self.name}.txt", [self.text(values).encode()]

    def load(self, context: Context, path: Path, borrowing: bool) -> None:
        if self.set is None:
            return
        mine, team = np.array(self.get(), self.dtype, ndmin=1), context.ranks.cell
        parts = team.grid.batch_width if self.per_element else 1
        stored, shape = path.read_bytes(), (parts * len(mine), *mine.shape[1:])
        row_bytes = mine.nbytes // len(mine)
        wraps = borrowing and self.per_element and stored and len(stored) % row_bytes == 0
        if len(stored) != parts * mine.nbytes and not wraps:
            raise DataError(f"the model has {parts * mine.nbytes} bytes of it, the checkpoint {len(stored)}")
        values = np.resize(np.frombuffer(stored, self.dtype), shape)
        self.set(np.split(values, parts)[team.place.batch % parts])


def attribute(
    name: str, owner: object, member: str, dtype: DTypeLike = np.float64, **options: Any
) -> Numbers:
    """An entry for one number that the host keeps in an attribute."""
    return Numbers(
        name, dtype, lambda: getattr(owner, member), lambda x: setattr(owner, member, x.item()), **options
    )


def next_write(name: str, context: Context, clock: WriteClock) -> Numbers:
    """In a run without output the clock stands still, so the entry has the time that it would have got to."""
    return Numbers(
        f"{name}_nextWrite",
        np.float64,
        lambda: clock.next if context.outputs.enabled else clock.next_after(context.time),
        lambda saved: setattr(clock, "next", saved.item()),
    )


def small_field(name: str, context: Context, view: View, **options: Any) -> Numbers:
    """An entry for a few numbers that the back end keeps."""
    return Numbers(name, view.dtype, lambda: context.read(view), lambda x: context.write(view, x), **options)


@dataclass
class Frames(StateEntry):
    """Values per neuron, as a dense PVP file: for each view in turn, a frame per batch element."""

    views: Sequence[View]
    spread: Spread
    # A checkpoint may have this many levels after those of the views. They are passed over.
    spare_levels: int = field(default=0, kw_only=True)

    def arrays(self, context: Context) -> Iterator[np.ndarray]:
        return map(context.read, self.views)

    def nbytes(self, context: Context) -> int:
        levels, shape = self._layout()
        return 4 * levels * math.prod(shape)

    def store(self, context: Context, level: int, values: np.ndarray) -> None:
        context.write(self.views[level], values)

    def _layout(self) -> tuple[int, tuple[int, ...]]:
        """The number of levels, and the shape of this rank's part of one."""
        return len(self.views), self.views[0].shape

    def save(self, context: Context) -> Files:
        yield self.file_name, self._chunks(context)

    def _chunks(self, context: Context) -> Iterator[Chunk]:
        levels, shape = self._layout()
        whole = context.ranks.cell.whole_shape(shape, self.spread)
        yield pvp.activity_header(whole[1:4], levels * whole[0], random_state=len(whole) == 5)
        for values in self.arrays(context):
            for frame in context.ranks.cell.frames(values, self.spread):
                yield pvp.activity_frame(context.time, frame)

    def load(self, context: Context, path: Path, borrowing: bool) -> None:
        (levels, shape), team, frames = self._layout(), context.ranks.cell, pvp.read_pvp(path).values
        whole = team.whole_shape(shape, self.spread)
        counts = [(levels + spare) * whole[0] for spare in range(self.spare_levels + 1)]
        count_fits = len(frames) in counts or (borrowing and len(frames))
        if frames.shape[1:] != whole[1:] or not count_fits:
            raise DataError(
                f"the model has {levels * whole[0]} frames of {_size(whole)}, "
                f"the checkpoint {len(frames)} of {_size(frames.shape)}"
            )
        elements = team.region(shape, self.spread)[0]
        for level in range(levels):
            numbers = range(level * whole[0], (level + 1) * whole[0])[elements]
            parts = [team.own_part(frames[n % len(frames)], shape, self.spread) for n in numbers]
            self.store(context, level, np.stack(parts))


def _size(shape: tuple[int, ...]) -> str:
    return f"nx={shape[2]}, ny={shape[1]}, nf={shape[3]}"


def saved_generators(z1: np.ndarray, z2: np.ndarray, z3: np.ndarray) -> np.ndarray:
    """As PetaVision keeps them: the last output and then the state, along a further axis."""
    return np.stack([z1 ^ z2 ^ z3, z1, z2, z3], axis=-1)


@dataclass
class RandomFrames(Frames):
    """The three views of `Streams`, as one file of random states."""

    def _layout(self) -> tuple[int, tuple[int, ...]]:
        return 1, (*self.views[0].shape, 4)

    def arrays(self, context: Context) -> Iterator[np.ndarray]:
        yield saved_generators(*map(context.read, self.views))

    def store(self, context: Context, level: int, values: np.ndarray) -> None:
        for word, view in enumerate(self.views, 1):
            context.write(view, values[..., word])
