"""An array whose frames are read from a file only when they are asked for."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


class LazyFrames:
    """A read-only array with frames along its first axis. Indexing reads just the frames that it needs.

    The first index picks frames; the others apply to each of them.
    """

    def __init__(
        self, shape: tuple[int, ...], dtype: DTypeLike, read_frame: Callable[[int], np.ndarray]
    ) -> None:
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self._read_frame = read_frame

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self._read_frame, range(len(self)))

    def __getitem__(self, key: Any) -> np.ndarray:
        first, *rest = key if isinstance(key, tuple) and key else (key,)
        if first is None:
            return self[tuple(rest)][np.newaxis]
        if first is Ellipsis:
            spans_frames = sum(index is not None for index in rest) < self.ndim
            return self[(slice(None), Ellipsis, *rest) if spans_frames else tuple(rest)]
        within = tuple(rest)
        if isinstance(first, int | np.integer):
            if not -len(self) <= first < len(self):
                raise IndexError(f"there is no frame {first} among {len(self)} frames")
            return self._read_frame(int(first) % len(self))[within]
        if not isinstance(first, slice) and any(np.ndim(index) for index in within):
            raise IndexError("a list of frames cannot be combined with other lists; index in two steps")
        numbers = np.arange(len(self))[first]
        frame_shape = np.broadcast_to(0, self.shape[1:])[within].shape
        result = np.empty(numbers.shape + frame_shape, self.dtype)
        for place, number in np.ndenumerate(numbers):
            result[place] = self._read_frame(int(number))[within]
        return result

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("frames in a file cannot be viewed without a copy")
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"LazyFrames(shape={self.shape}, dtype={self.dtype})"
