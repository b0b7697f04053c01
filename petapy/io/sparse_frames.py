"""Many frames of sparse activity, as one list of entries."""

import math
from typing import NamedTuple

import numpy as np


class SparseFrames(NamedTuple):
    """Frame n has `counts[n]` entries, each a flat index and a value. They follow those of the frames before."""

    counts: np.ndarray
    indices: np.ndarray
    values: np.ndarray

    @classmethod
    def of_dense(cls, frames: np.ndarray) -> "SparseFrames":
        values = np.asarray(frames, np.float32).reshape(-1)
        active = np.flatnonzero(values != 0)
        frame, indices = np.divmod(active, math.prod(frames.shape[1:]))
        return cls(np.bincount(frame, minlength=len(frames)), indices, values[active])

    def dense(self, frame_shape: tuple[int, ...]) -> np.ndarray:
        frames = np.zeros((len(self.counts), math.prod(frame_shape)), np.float32)
        frames[0 if len(frames) == 1 else self.frame_numbers(), self.indices] = self.values
        return frames.reshape(len(frames), *frame_shape)

    def frame_numbers(self) -> np.ndarray:
        """For each entry."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def only(self, is_wanted: np.ndarray) -> "SparseFrames":
        """`is_wanted` has a flag for each frame."""
        if is_wanted.all():
            return self
        kept = np.repeat(is_wanted, self.counts)
        return SparseFrames(self.counts[is_wanted], self.indices[kept], self.values[kept])

    def reordered(self, order: np.ndarray) -> "SparseFrames":
        """Frame n of the result is frame order[n]."""
        counts = self.counts[order]
        shifts = np.cumsum(self.counts)[order] - np.cumsum(counts)
        entries = np.arange(counts.sum()) + np.repeat(shifts, counts)
        return SparseFrames(counts, self.indices[entries], self.values[entries])
