"""Random initial weights. Each data patch has a generator, which fills its arbors in turn."""

import numpy as np

from petapy.core.random import WORDS, Generators
from petapy.core.schema import REQUIRED, Integer, Real
from petapy.ir.taus import next_word
from petapy.weights.initializers import Initializer
from petapy.weights.weights import Weights

_DRAWS_AT_ONCE = 1 << 16


class RandomWeight(Initializer, abstract=True):
    def fill(self, weights: Weights, data: np.ndarray) -> None:
        extent = self.owner.pre.extent
        count = weights.num_data_patches if weights.shared else extent.count(weights.geometry.pre_halo)
        generators = Generators(self.context.seeds.take(count) + self.global_indices(weights))
        for patches in data:
            self.fill_arbor(generators, patches.reshape(len(patches), -1))

    def fill_arbor(self, generators: Generators, patches: np.ndarray) -> None:
        for entry in range(patches.shape[1]):
            patches[:, entry] = self.draw(generators)

    def draw(self, generators: Generators) -> np.ndarray:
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

    def fill_arbor(self, generators: Generators, patches: np.ndarray) -> None:
        count, size = patches.shape
        low, span = self.wMinInit, max(self.wMaxInit - self.wMinInit, 0)
        # Rounded as in PetaVision, or a draw between the two values would decide otherwise.
        sparse_fraction = float(np.float32(self.sparseFraction))
        if not self.minNNZ:
            # Then every weight takes two draws, so many can be drawn at once.
            for start in range(0, size, entries := max(1, _DRAWS_AT_ONCE // count)):
                words = generators.words(2 * min(entries, size - start))
                vanishes = words[1::2] / WORDS < sparse_fraction
                patches[:, start : start + entries] = np.where(vanishes, 0, low + span / WORDS * words[::2]).T
            return
        zeros_left, rows = np.full(count, size - self.minNNZ), np.arange(count)
        first = next_word(generators) % size
        for entry in range(size):
            values = low + span / WORDS * next_word(generators)
            may_vanish = zeros_left > 0
            vanishes = may_vanish & (next_word(generators, may_vanish) / WORDS < sparse_fraction)
            zeros_left -= vanishes
            patches[rows, (first + entry) % size] = np.where(vanishes, 0, values)


class GaussianRandomWeight(RandomWeight):
    """Normally distributed."""

    wGaussMean = Real(0.0, "The mean.")
    wGaussStdev = Real(1.0, "The standard deviation.")

    def link(self) -> None:
        is_chosen = self.given("weightInitType")  # and not the default of a keyword that PetaVision lacks
        if is_chosen and not (self.given("wGaussMean") and self.given("wGaussStdev")):
            self.warn("wGaussMean and wGaussStdev have no defaults in PetaVision; here they have 0 and 1")

    def draw(self, generators: Generators) -> np.ndarray:
        return self.wGaussMean + self.wGaussStdev * generators.gaussian()


class DiscreteUniformRandomWeight(RandomWeight):
    """One of a few evenly spaced values."""

    wMin = Real(REQUIRED, "The lowest weight.")
    wMax = Real(REQUIRED, "The highest weight.")
    numValues = Integer(REQUIRED, "How many values.", at_least=2)

    def link(self) -> None:
        if self.wMax < self.wMin:
            raise self.mistake("wMax must not be below wMin", "wMax")

    def draw(self, generators: Generators) -> np.ndarray:
        return self.wMin + generators.level(self.numValues) * (self.wMax - self.wMin) / (self.numValues - 1)
