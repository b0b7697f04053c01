"""An array whose frames are read from a file only when they are asked for."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

# read_span(start, stop) gives these frames, at least one, as an array that nobody else holds.
ReadSpan = Callable[[int, int], np.ndarray]
# The same for several spans, where that is quicker than one by one.
ReadSpans = Callable[[list[tuple[int, int]]], list[np.ndarray]]

# A block is long enough to hide the cost of a read, and short enough to stay in the processor's cache.
BLOCK_BYTES = 2**19
# Reading across a gap of this size costs about as much as another read.
_GAP_BYTES = 2**16
# The most that scattered spans may hold when they are read together.
_SPANS_BYTES = 2**24


def frames_per_block(frame_bytes: int) -> int:
    return max(BLOCK_BYTES // max(frame_bytes, 1), 1)


def _each(read_span: ReadSpan, spans: list[tuple[int, int]]) -> list[np.ndarray]:
    return [read_span(*span) for span in spans]


class LazyFrames:
    """A read-only array with frames along its first axis. Indexing reads just the frames that it needs.

    The first index picks frames; the others apply to each of them.
    No span is longer than `block_length` frames, nor crosses a multiple of it.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: DTypeLike,
        read_span: ReadSpan,
        block_length: int | None = None,
        read_spans: ReadSpans | None = None,
    ) -> None:
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self._frame_bytes = math.prod(shape[1:]) * self.dtype.itemsize
        self._read_span, self._read_spans = read_span, read_spans or partial(_each, read_span)
        self._block_length = block_length or frames_per_block(self._frame_bytes)

    @classmethod
    def one_by_one(
        cls, shape: tuple[int, ...], dtype: DTypeLike, read_frame: Callable[[int], np.ndarray]
    ) -> "LazyFrames":
        return cls(shape, dtype, lambda start, _: read_frame(start)[np.newaxis], block_length=1)

    def viewed(self, shape: tuple[int, ...]) -> "LazyFrames":
        """The first `shape[0]` frames, each reshaped to `shape[1:]`."""

        def read_span(start: int, stop: int) -> np.ndarray:
            return self._read_span(start, stop).reshape(-1, *shape[1:])

        def read_spans(spans: list[tuple[int, int]]) -> list[np.ndarray]:
            return [frames.reshape(-1, *shape[1:]) for frames in self._read_spans(spans)]

        return LazyFrames(shape, self.dtype, read_span, self._block_length, read_spans)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def blocks(self) -> Iterator[np.ndarray]:
        """All frames in order, as many at a time as are read most quickly."""
        for start in range(0, len(self), self._block_length):
            yield self._read_span(start, min(start + self._block_length, len(self)))

    def each(self, numbers: Sequence[int]) -> list[np.ndarray]:
        """Frames that are known to exist, as arrays of their own."""
        return [frames[0] for frames in self._read_spans([(number, number + 1) for number in numbers])]

    def __iter__(self) -> Iterator[np.ndarray]:
        for block in self.blocks():
            # A frame that is kept must not keep its whole block in memory.
            yield from block if len(block) == 1 else map(np.ndarray.copy, block)

    def __getitem__(self, key: Any) -> np.ndarray:
        first, *rest = (key or (slice(None),)) if isinstance(key, tuple) else (key,)
        if first is None:
            return self[tuple(rest)][np.newaxis]
        if first is Ellipsis:
            spans_frames = sum(index is not None for index in rest) < self.ndim
            return self[(slice(None), Ellipsis, *rest) if spans_frames else tuple(rest)]
        within = tuple(rest)
        if isinstance(first, int | np.integer):
            if not -len(self) <= first < len(self):
                raise IndexError(f"there is no frame {first} among {len(self)} frames")
            number = int(first) % len(self)
            return self._read_span(number, number + 1)[0][within]
        if not isinstance(first, slice) and any(np.ndim(index) for index in within):
            raise IndexError("a list of frames cannot be combined with other lists; index in two steps")
        frame_shape = np.broadcast_to(0, self.shape[1:])[within].shape if within else self.shape[1:]
        if isinstance(first, slice) and (chosen := range(len(self))[first]).step == 1:
            return self._gathered((len(chosen), *frame_shape), self._consecutive(chosen), within)
        numbers = self._numbers(first)
        frames = self._gathered((numbers.size, *frame_shape), self._scattered(numbers.ravel()), within)
        return frames.reshape(numbers.shape + frame_shape)

    def _numbers(self, index: Any) -> np.ndarray:
        """The frames that an index picks, in a time that does not grow with the file."""
        if isinstance(index, slice):
            return np.arange(*index.indices(len(self)))
        np.broadcast_to(False, len(self))[index]  # raises NumPy's own errors
        index = np.asarray(index)
        return np.flatnonzero(index) if index.dtype == bool else index.astype(np.intp) % max(len(self), 1)

    def _consecutive(self, numbers: range) -> Iterator[tuple[Any, np.ndarray]]:
        first, length = numbers.start, self._block_length
        cuts = [first, *range(first - first % length + length, numbers.stop, length), numbers.stop]
        for start, stop in pairwise(cuts if numbers else ()):
            yield slice(start - first, stop - first), self._read_span(start, stop)

    def _scattered(self, numbers: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
        places = np.argsort(numbers, kind="stable")
        numbers = numbers[places]
        is_far = (np.diff(numbers) - 1) * self._frame_bytes > _GAP_BYTES
        cuts = np.flatnonzero(is_far | (np.diff(numbers // self._block_length) != 0)) + 1
        runs = list(pairwise([0, *cuts.tolist(), len(numbers)] if len(numbers) else ()))
        at_once = max(_SPANS_BYTES // max(self._block_length * self._frame_bytes, 1), 1)
        for some in (runs[n : n + at_once] for n in range(0, len(runs), at_once)):
            spans = [(int(numbers[start]), int(numbers[stop - 1]) + 1) for start, stop in some]
            for (start, stop), frames in zip(some, self._read_spans(spans), strict=True):
                yield places[start:stop], frames[numbers[start:stop] - numbers[start]]

    def _gathered(
        self, shape: tuple[int, ...], pieces: Iterator[tuple[Any, np.ndarray]], within: tuple[Any, ...]
    ) -> np.ndarray:
        """Each piece is some places in the result, and their frames."""
        result = np.empty(shape, self.dtype)
        # Given lists, NumPy might move their axis in front of the frames'.
        has_lists = any(np.ndim(index) for index in within)
        for places, frames in pieces:
            result[places] = [frame[within] for frame in frames] if has_lists else frames[:, *within]
        return result

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("frames in a file cannot be viewed without a copy")
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"LazyFrames(shape={self.shape}, dtype={self.dtype})"
