"""Random initial weights. Each data patch has a generator, which fills its arbors in turn."""

import copy

import numpy as np

from petapy.core.random import DRAWS_AT_ONCE, WORDS, Generators, in_groups
from petapy.core.schema import REQUIRED, Integer, Real
from petapy.ir.taus import COMPONENTS, skipped
from petapy.weights.initializers import Initializer
from petapy.weights.weights import Weights


class RandomWeight(Initializer, abstract=True):
    def fill(self, weights: Weights, data: np.ndarray) -> None:
        extent = self.owner.pre.extent
        count = weights.num_data_patches if weights.shared else extent.count(weights.geometry.pre_halo)
        seeds = self.context.seeds.take(count) + self.global_indices(weights)
        for group, generators in in_groups(seeds, weights.geometry.patch_size, self.context.backend):
            for patches in data[:, group]:
                self.fill_arbor(generators, patches.reshape(len(patches), -1))

    def fill_arbor(self, generators: Generators, patches: np.ndarray) -> None:
        for start in range(0, size := patches.shape[1], DRAWS_AT_ONCE):
            patches[:, start : start + DRAWS_AT_ONCE] = self.draw(
                generators, min(DRAWS_AT_ONCE, size - start)
            )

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
        values = self._value(words[:, ::2])
        return np.where(self._vanishes(words[:, 1::2]), 0, values) if self.sparseFraction else values

    def fill_arbor(self, generators: Generators, patches: np.ndarray) -> None:
        if not self.minNNZ:
            super().fill_arbor(generators, patches)
            return
        # One word picks the first entry. An entry takes a second word only while the patch may get more zeros.
        size, start = patches.shape[1], copy.copy(generators)
        words = generators.words(1 + 2 * size)
        vanishes = self._vanishes(words[:, 2::2])
        may_vanish = vanishes.cumsum(axis=1) - vanishes < size - self.minNNZ
        taken = 1 + (1 + may_vanish).cumsum(axis=1)
        values = self._value(np.take_along_axis(words, taken - 1 - may_vanish, axis=1))
        entries = (words[:, :1] + np.arange(size)) % size
        np.put_along_axis(patches, entries, np.where(vanishes & may_vanish, 0, values), axis=1)
        for name in COMPONENTS:
            setattr(generators, name, skipped(name, getattr(start, name), taken[:, -1]))


class GaussianRandomWeight(RandomWeight):
    """Normally distributed."""

    wGaussMean = Real(0.0, "The mean.")
    wGaussStdev = Real(1.0, "The standard deviation.")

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
