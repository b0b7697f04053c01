"""Carries arrays to and from a SparseCoder's columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from petapy.api.coding import planes
from petapy.api.coding.keeping import column_of
from petapy.api.coding.models import CoderModel, SolverSettings
from petapy.api.coding.tiling import Shape
from petapy.api.column import HyPerCol, engine_of
from petapy.connections.rules.turning import TurningState
from petapy.errors import DataError

# Each item is (*size, channels). A masked array's hidden values have no effect.
Batch = np.ndarray | Sequence[np.ndarray]


class Solution(NamedTuple):
    codes: np.ndarray
    has_converged: np.ndarray


class Lesson(NamedTuple):
    """The features after one update, what the rule then remembers, and what it learned from."""

    features: np.ndarray
    progress: TurningState
    codes: np.ndarray
    squared_error: float


class Solver:
    """Codes data of one to three axes as they are, and applies the dictionary and its transpose.

    `features` are (feature, *patch, channel), data (n, *size, channel), and codes (n, *grid, feature).
    The columns are kept while `owner` lives.
    """

    def __init__(self, settings: SolverSettings, features: np.ndarray, owner: object) -> None:
        self._settings, self._tiling, self._owner = settings, settings.tiling, owner
        self._shape, self._weights = features.shape, planes.stacked(features)

    def encode(self, data: Batch) -> Solution:
        with self._showing(data, job="encode") as column:
            excess = step_to_code(column).reshape(len(data), -1).max(axis=1)
            return Solution(self._codes(column, len(data)), excess <= np.float32(self._settings.tol))

    def learn(self, data: Batch, rate: float, progress: TurningState) -> Lesson:
        with self._showing(data, job="learn", learning_rate=rate) as column:
            rule, patch = engine_of(column)["Dictionary"].rule, self._tiling.patch
            rule.progress = progress._replace(heading=planes.stacked(progress.heading))
            step_to_code(column)
            features, progress = column["Dictionary"].weights.data[0].copy(), rule.progress
            codes, squares = self._codes(column, len(data)), np.square(column["Residual"].activity)
        return Lesson(
            planes.unstacked(features, patch),
            progress._replace(heading=planes.unstacked(progress.heading, patch)),
            codes,
            planes.total_of_planes(squares, self._tiling, _largest(data)[:-1]),
        )

    def decode(self, codes: np.ndarray, size: Shape) -> np.ndarray:
        """The data of that size that the codes describe."""
        with self._column(job="decode", batch=len(codes), size=tuple(size)) as column:
            column["Code"].activity = codes.reshape(-1, *planes.solid(codes.shape[1:-1])[1:], codes.shape[-1])
            column.step()
            return planes.sum_of_planes(_own(column["Image"].activity), self._tiling, tuple(size))

    def correlate(self, data: Batch) -> np.ndarray:
        """The transpose of `decode`."""
        with self._showing(data, job="correlate") as column:
            column.step()
            return self._codes(column, len(data))

    def _codes(self, column: HyPerCol, count: int) -> np.ndarray:
        codes = _own(column["Code"].activity)
        by_time = codes.reshape(count, -1, *codes.shape[1:])
        return by_time.reshape(count, *by_time.shape[-1 - self._tiling.axes :])

    @contextmanager
    def _showing(self, data: Batch, **job: Any) -> Iterator[HyPerCol]:
        values, known = _side_by_side(data)
        size = values.shape[1:-1]
        if 0 in self._tiling.grid(size):
            raise DataError(f"data of the size {size} are too small for patches of {self._tiling.patch}")
        is_masked = not known.all() or planes.reaches_outside(self._tiling, size)
        with self._column(batch=len(data), size=size, is_masked=is_masked, **job) as column:
            column["Image"].activity = planes.to_planes(values, self._tiling)
            if is_masked:
                column["Mask"].activity = planes.to_planes(known, self._tiling)
            yield column

    @contextmanager
    def _column(self, **job: Any) -> Iterator[HyPerCol]:
        model = CoderModel(settings=self._settings, features=self._shape[0], channels=self._shape[-1], **job)
        with column_of(model, self._owner) as column:
            weights = column["Dictionary"].weights
            if not np.array_equal(weights.borrow()[0], self._weights):
                weights.data = self._weights
            yield column


def _largest(data: Batch) -> Shape:
    return tuple(map(int, np.max([item.shape for item in data], axis=0)))


def _side_by_side(data: Batch) -> tuple[np.ndarray, np.ndarray]:
    """One array of the largest size, and where it is known. Elsewhere it is 0."""
    shape = (len(data), *_largest(data))
    values, known = np.zeros(shape, np.float32), np.zeros(shape, bool)
    for index, item in enumerate(data):
        region: Any = (index, *map(slice, item.shape))
        values[region], known[region] = np.ma.filled(item, 0), ~np.ma.getmask(item)
    return values, known


def step_to_code(column: HyPerCol) -> np.ndarray:
    """Take a step, and give each code's excess."""
    column.step()
    if not np.isfinite(excess := column["Code"].excess).all():
        raise DataError(
            "the code overflowed float32: normalise the data, or scale them down. With a hard threshold, raise tau"
        )
    return excess


def _own(snapshot: np.ndarray) -> np.ndarray:
    """A layer's snapshot is a copy that nobody else holds."""
    snapshot.flags.writeable = True
    return snapshot
