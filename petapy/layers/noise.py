"""Layers that disturb their activity at random."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from petapy.core.functions import sinc_series
from petapy.core.quantities import computed, ever
from petapy.core.random import WORDS, Streams, threefry
from petapy.core.schema import Real
from petapy.core.state import RandomFrames, StateEntry
from petapy.ir.expressions import load
from petapy.ir.fields import Field, table
from petapy.ir.taus import next_word
from petapy.layers.ann import ANNLayer
from petapy.layers.hyper import HyPerLayer

_MOST_PERCENT = 99


def _whole_percentage(probability: Any) -> Any:
    return np.floor(np.clip(probability, 0, _MOST_PERCENT))


def last_two_digits(word: Any) -> Any:
    """word % 100, without a division. 2^16 leaves 36, so the word folds into a number that float32 holds."""
    folded = ((word >> 16) * 36 + (word & 0xFFFF)).astype(np.int32).astype(np.float32)
    return folded - 100 * np.floor((folded + 0.5) * 0.01)


def _cosine_of_turns(turns: Any) -> Any:
    """cos(2 pi turns) to 3e-7, for turns from 0 to 1. In that range it is a short series of the sine."""
    angle = (abs(turns - 0.5) - 0.25) * (2 * math.pi)
    return angle * sinc_series(angle, 6)


class DropoutLayer(ANNLayer):
    """An ANNLayer in which each update sets A to 0 in neurons chosen at random. The rest are not rescaled."""

    probability = Real(0.0, "The chance of a 0, as a whole percentage from 0 to 99.")

    @property
    def percentage(self) -> Any:
        return computed(_whole_percentage, self.probability)

    def check_values(self) -> None:
        super().check_values()
        if ever(self.percentage != self.probability):
            is_plain = isinstance(self.percentage, float)
            outcome = f"becomes {self.percentage:g}" if is_plain else "is rounded down to one"
            self.warn(f"probability is a whole percentage from 0 to 99, and {outcome}", "probability")

    def allocate(self) -> None:
        super().allocate()
        extent, margin = self.extent, self.published.margin
        # The margin has seeds too, although its draws decide nothing.
        first_seed = self.context.seeds.take(extent.count(margin))
        interior = np.s_[:, margin[0] : margin[0] + extent.local[1], margin[1] : margin[1] + extent.local[2]]
        self.streams = Streams(self.name, extent.local, lambda: first_seed + extent.indices(margin)[interior])

    def operands(self, starting: bool) -> dict[str, Any]:
        return {**super().operands(starting), **self.streams.operands}

    def transfer(self, s: Any) -> None:
        super().transfer(s)
        s.A = np.where(last_two_digits(next_word(s)) < self.percentage, 0, s.A)

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        words = list(self.streams.operands.values())
        yield RandomFrames(f"{self.name}_rand_state", words, self.extent.spread, optional=True)


class GaussianNoiseLayer(HyPerLayer):
    """V is the net input, and A is V plus normal noise.

    The noise follows from randomSeed, the layer's name, the neuron and the step. It changes no other stream.
    """

    mu = Real(0.0, "The mean of the noise.")
    sigma = Real(1.0, "Its standard deviation.")

    def allocate(self) -> None:
        super().allocate()
        context, extent = self.context, self.extent
        self._key = table(f"{self.name} key", context.seeds.key(self.name), 3)
        self._neurons = Field(f"{self.name} neurons", extent.local, np.uint32, contents=extent.indices).view()
        self._step = context.per_step(
            f"{self.name} step", lambda times: context.step + 1 + np.arange(len(times)), np.uint32
        )

    def operands(self, starting: bool) -> dict[str, Any]:
        key = load(self._key[:, :, :, :1]), load(self._key[:, :, :, 1:])
        words = threefry(key, (load(self._neurons), load(self._step)))
        radial, angular = ((word.astype(np.float32) + 0.5) * (1 / WORDS) for word in words)
        normal = np.sqrt(-2 * np.log(radial)) * _cosine_of_turns(angular)
        return {**super().operands(starting), "z": normal}

    def transfer(self, s: Any) -> None:
        s.A = s.V + (self.mu + self.sigma * s.z)
