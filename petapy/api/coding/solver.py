"""Carries arrays to and from a SparseCoder's columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from petapy.api.coding.keeping import column_of
from petapy.api.coding.models import CoderModel, SolverSettings
from petapy.api.column import HyPerCol
from petapy.connections.rules.turning import TurningState
from petapy.errors import DataError


class Solution(NamedTuple):
    codes: np.ndarray
    has_converged: np.ndarray


class Solver:
    """`features` are (feature, height, width, channel). The columns are kept while `owner` lives."""

    def __init__(self, settings: SolverSettings, features: np.ndarray, owner: object) -> None:
        self._settings, self._features, self._owner = settings, features, owner

    def encode(self, images: Sequence[np.ndarray]) -> Solution:
        with self._showing(images, job="encode") as column:
            excess = _stepped(column)
            return Solution(_own(column["Code"].activity), excess <= np.float32(self._settings.tol))

    def learn(
        self, images: Sequence[np.ndarray], rate: float, progress: TurningState
    ) -> tuple[np.ndarray, TurningState]:
        """The features after one update, and what the rule then remembers."""
        with self._showing(images, job="learn", learning_rate=rate) as column:
            rule = column._engine["Dictionary"].rule
            rule.progress = progress
            _stepped(column)
            return column["Dictionary"].weights.data[0].copy(), rule.progress

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """The largest images that the codes cover."""
        with self._column(job="decode", batch=len(codes), grid=codes.shape[1:3]) as column:
            column["Code"].activity = codes
            column.step()
            return column["Image"].activity

    @contextmanager
    def _showing(self, images: Sequence[np.ndarray], **job: Any) -> Iterator[HyPerCol]:
        tiling = self._settings.tiling
        grid = tiling.grid((max(x.shape[0] for x in images), max(x.shape[1] for x in images)))
        shape = (len(images), *tiling.covered(grid), self._features.shape[3])
        pixels, inside = np.zeros(shape, np.float32), np.zeros((*shape[:3], 1), bool)
        for index, image in enumerate(images):
            region = (index, slice(image.shape[0]), slice(image.shape[1]))
            pixels[region], inside[region] = image, True
        is_masked = not inside.all()
        with self._column(batch=len(images), grid=grid, is_masked=is_masked, **job) as column:
            column["Image"].activity = pixels
            if is_masked:
                column["Mask"].activity = inside
            yield column

    @contextmanager
    def _column(self, **job: Any) -> Iterator[HyPerCol]:
        features = self._features
        model = CoderModel(settings=self._settings, features=len(features), channels=features.shape[3], **job)
        with column_of(model, self._owner) as column:
            weights = column["Dictionary"].weights
            if not np.array_equal(weights.borrow()[0], features):
                weights.data = features
            yield column


def _stepped(column: HyPerCol) -> np.ndarray:
    """Take a step, and give each code's excess."""
    column.step()
    if not np.isfinite(excess := column["Code"].excess).all():
        raise DataError("the code overflowed float32: normalise the images, or scale them down")
    return excess


def _own(snapshot: np.ndarray) -> np.ndarray:
    """A layer's snapshot is a copy that nobody else holds."""
    snapshot.flags.writeable = True
    return snapshot
