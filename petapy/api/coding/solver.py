"""Finds and decodes the sparse codes of batches of images, on a column."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from petapy.api.coding.network import CodeLayer, DictionaryConn, ResidualLayer
from petapy.api.coding.tiling import Pair, Tiling
from petapy.api.column import HyPerCol
from petapy.api.loading import load
from petapy.api.model import Model
from petapy.connections.derived import TransposeConn
from petapy.errors import DataError
from petapy.modelfile.seeds import LEAST_SEED

STEPS_BETWEEN_CHECKS = 25
# With momentum, a code's time constant is the square root of gain / leak. Learning waits for this many.
_SETTLING_TIMES = 7


@dataclass(frozen=True)
class SolverSettings:
    tiling: Tiling
    threshold: float
    positive: bool
    backend: str
    threads: int | None


class Solution(NamedTuple):
    codes: np.ndarray
    has_converged: np.ndarray


class Solver:
    """Keeps one column at a time, and makes another when the images need a different shape."""

    def __init__(self, settings: SolverSettings, features: np.ndarray) -> None:
        self._settings, self._tiling = settings, settings.tiling
        self._cleanup = ExitStack()
        # Batch elements, and the rows and columns of the code.
        self._shape = (0, 0, 0)
        self.use(features)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def use(self, features: np.ndarray) -> None:
        """Take a dictionary, (feature, height, width, channel)."""
        self._features = features
        self._has_weights = self._has_rates = False

    def encode(self, images: Sequence[np.ndarray], tolerance: float, most_steps: int) -> Solution:
        """Each code is taken at the first check that its own image passes, so batching cannot change it."""
        column = self._begin(images)
        codes = np.empty((len(images), *self._shape[1:], len(self._features)), np.float32)
        is_done = np.zeros(len(images), bool)
        for done in range(0, most_steps, STEPS_BETWEEN_CHECKS):
            column.step(min(STEPS_BETWEEN_CHECKS, most_steps - done))
            passes = ~is_done & (column["Code"].distance_from_rest()[: len(images)] <= tolerance)
            if passes.any():
                codes[passes] = column["Code"].activity[: len(images)][passes]
                is_done |= passes
            if is_done.all():
                break
        else:
            codes[~is_done] = column["Code"].activity[: len(images)][~is_done]
        return Solution(_finite(codes), is_done)

    def slopes(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """The energy's downward slope in each weight, once the code has roughly settled."""
        column = self._begin(images)
        column.step(self._settling_steps)
        return _finite(self._tiling.to_features(column["Dictionary"].hebbian_sums()))

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """The largest images that the codes cover."""
        column = self._column_for(len(codes), codes.shape[1:3])
        column["Code"].activity = np.pad(codes, [(0, self._shape[0] - len(codes)), (0, 0), (0, 0), (0, 0)])
        column["Residual"].show(image=0, inside=-1)
        return self._tiling.unfold(column["Residual"].activity[: len(codes)])

    def _begin(self, images: Sequence[np.ndarray]) -> HyPerCol:
        grid = self._tiling.grid((max(x.shape[0] for x in images), max(x.shape[1] for x in images)))
        column = self._column_for(len(images), grid)
        if not self._has_rates:
            leak = float(np.square(self._features, dtype=np.float64).sum()) / len(self._features)
            gain = self._tiling.largest_gain(self._features)
            column["Code"].set_rates(1 / gain, leak)
            self._settling_steps = max(
                2 * STEPS_BETWEEN_CHECKS, round(_SETTLING_TIMES * (gain / leak) ** 0.5)
            )
            self._has_rates = True
        shape = (self._shape[0], *self._tiling.covered(grid), self._features.shape[3])
        pixels, inside = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        for index, image in enumerate(images):
            region = (index, slice(image.shape[0]), slice(image.shape[1]))
            pixels[region], inside[region] = image, 1
        column["Code"].reset()
        column["Residual"].show(self._tiling.fold(pixels), self._tiling.fold(inside))
        return column

    def _column_for(self, count: int, grid: Pair) -> HyPerCol:
        if grid != self._shape[1:] or not self._shape[0] / 2 < count <= self._shape[0]:
            self._cleanup.close()
            self._shape = (count, *grid)
            loaded = load(self._model(), backend=self._settings.backend, threads=self._settings.threads)
            self._column = self._cleanup.enter_context(loaded)
            self._has_weights = self._has_rates = False
        if not self._has_weights:
            with self._column["Dictionary"].weights.edit() as weights:
                weights[0] = self._tiling.to_weights(self._features)
            self._has_weights = True
        return self._column

    def _model(self) -> Model:
        (count, rows, columns), y, x = self._shape, self._tiling.y, self._tiling.x
        model = Model(ny=rows, nx=columns, nbatch=count, randomSeed=LEAST_SEED, errorOnNotANumber=False)
        model.add(
            CodeLayer,
            "Code",
            nf=len(self._features),
            VThresh=self._settings.threshold,
            positive=self._settings.positive,
            sparseLayer=True,
            InitVType="ZeroV",
            writeStep=-1,
        )
        model.add(
            ResidualLayer,
            "Residual",
            phase=1,
            nyScale=y.step,
            nxScale=x.step,
            nf=self._features.shape[3] * y.block * x.block,
            InitVType="ZeroV",
            writeStep=-1,
        )
        model.add(
            DictionaryConn,
            "Dictionary",
            pre="Code",
            post="Residual",
            channelCode=0,
            nyp=y.padded,
            nxp=x.padded,
            weightInitType="UniformWeight",
            normalizeMethod="none",
            plasticityFlag=False,
            writeStep=-1,
        )
        model.add(TransposeConn, "ResidualToCode", originalConnName="Dictionary", channelCode=0, writeStep=-1)
        return model


def _finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise DataError("the code overflowed float32: normalise the images, or scale them down")
    return values
