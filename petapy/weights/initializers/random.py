"""Random initial weights. Each data patch has a generator, which fills its arbors in turn."""

import numpy as np

from petapy.core.random import WORDS, Generators
from petapy.core.schema import REQUIRED, Integer, Real
from petapy.ir.taus import next_word
from petapy.weights.initializers import Initializer
from petapy.weights.weights import Weights


class RandomWeight(Initializer, abstract=True):
    _draws_at_once = 1 << 17

    def fill(self, weights: Weights, data: np.ndarray) -> None:
        extent = self.owner.pre.extent
        count = weights.num_data_patches if weights.shared else extent.count(weights.geometry.pre_halo)
        generators = Generators(self.context.seeds.take(count) + self.global_indices(weights))
        for patches in data:
            self.fill_arbor(generators, patches.reshape(len(patches), -1))

    def fill_arbor(self, generators: Generators, patches: np.ndarray) -> None:
        count, size = patches.shape
        for start in range(0, size, entries := max(1, self._draws_at_once // count)):
            patches[:, start : start + entries] = self.draw(generators, min(entries, size - start))

    def draw(self, generators: Generators, entries: int) -> np.ndarray:
        """The next entries of each patch."""
        raise NotImplementedError


class UniformRandomWeight(RandomWeight):
    """Uniform between two values, with some weights set to zero."""

    wMinInit = Real(0.0, "The lowest weight.")
    wMaxInit = Real(1.0, "The highest weight.")
    sparseFraction = Real(0.0, "The chance that a weight is zero.")
    minNNZ = Integer(0, "The least number of weights in a patch that are not zero.", at_least=0)

    def link(self) -> None:
        if self.wMaxInit < self.wMinInit:
            self.warn("wMaxInit is below wMinInit, and is raised to it", "wMaxInit")

    def _value(self, words: np.ndarray) -> np.ndarray:
        return self.wMinInit + max(self.wMaxInit - self.wMinInit, 0) / WORDS * words

    def _vanishes(self, words: np.ndarray) -> np.ndarray:
        # Rounded as in PetaVision, or a draw between the two values would decide otherwise.
        return words / WORDS < float(np.float32(self.sparseFraction))

    def draw(self, generators: Generators, entries: int) -> np.ndarray:
        """Without minNNZ, every weight takes two draws."""
        words = generators.words(2 * entries)
        values = self._value(words[::2])
        return (np.where(self._vanishes(words[1::2]), 0, values) if self.sparseFraction else values).T

    def fill_arbor(self, generators: Generators, patches: np.ndarray) -> None:
        if not self.minNNZ:
            super().fill_arbor(generators, patches)
            return
        count, size = patches.shape
        zeros_left, rows = np.full(count, size - self.minNNZ), np.arange(count)
        first = next_word(generators) % size
        for entry in range(size):
            values = self._value(next_word(generators))
            may_vanish = zeros_left > 0
            vanishes = may_vanish & self._vanishes(next_word(generators, may_vanish))
            zeros_left -= vanishes
            patches[rows, (first + entry) % size] = np.where(vanishes, 0, values)


class GaussianRandomWeight(RandomWeight):
    """Normally distributed."""

    wGaussMean = Real(0.0, "The mean.")
    wGaussStdev = Real(1.0, "The standard deviation.")

    # Each call ends slowly, while the last generators catch up.
    _draws_at_once = 1 << 23

    def link(self) -> None:
        is_chosen = self.given("weightInitType")  # and not the default of a keyword that PetaVision lacks
        if is_chosen and not (self.given("wGaussMean") and self.given("wGaussStdev")):
            self.warn("wGaussMean and wGaussStdev have no defaults in PetaVision; here they have 0 and 1")

    def draw(self, generators: Generators, entries: int) -> np.ndarray:
        return self.wGaussMean + self.wGaussStdev * generators.gaussians(entries)


class DiscreteUniformRandomWeight(RandomWeight):
    """One of a few evenly spaced values."""

    wMin = Real(REQUIRED, "The lowest weight.")
    wMax = Real(REQUIRED, "The highest weight.")
    numValues = Integer(REQUIRED, "How many values.", at_least=2)

    def link(self) -> None:
        if self.wMax < self.wMin:
            raise self.mistake("wMax must not be below wMin", "wMax")

    def draw(self, generators: Generators, entries: int) -> np.ndarray:
        return self.wMin + generators.levels(self.numValues, entries) * (self.wMax - self.wMin) / (
            self.numValues - 1
        )
