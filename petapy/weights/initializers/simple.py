"""Initial weights that follow a short rule."""

import numpy as np

from petapy.core.schema import Flag, Real, unread
from petapy.weights.initializers import Initializer
from petapy.weights.weights import Weights


class FileWeight(Initializer):
    """The weights of initWeightsFile, or zeros without one."""

    def fill(self, weights: Weights, data: np.ndarray) -> None:
        """The connection reads the file, as it does for every weightInitType."""


class UniformWeight(Initializer):
    """The same weight everywhere."""

    weightInit = Real(0.0, "The weight.")
    connectOnlySameFeatures = Flag(False, "Connect each pre feature only to the same post feature.")

    def fill(self, weights: Weights, data: np.ndarray) -> None:
        nfp = weights.geometry.nfp
        is_same = self.global_indices(weights).reshape(-1, 1, 1, 1) % nfp == np.arange(nfp)
        data[...] = self.weightInit * (is_same | (not self.connectOnlySameFeatures))


class OneToOneWeights(Initializer):
    """One weight at the centre of each patch, onto the feature with the patch's number."""

    weightInit = Real(1.0, "The weight.")

    def post_features(self, cells: np.ndarray, arbor: int, arbors: int) -> np.ndarray:
        return cells

    def fill(self, weights: Weights, data: np.ndarray) -> None:
        nyp, nxp, nfp = weights.geometry.patch_shape
        for arbor, patches in enumerate(data):
            features = self.post_features(self.unit_cell_indices(weights), arbor, len(data))
            patches[:, nyp // 2, nxp // 2] = self.weightInit * (features[:, None] == np.arange(nfp))


class IdentWeight(OneToOneWeights):
    """OneToOneWeights with a weight of 1."""

    weightInit = unread(1.0)


class OneToOneWeightsWithDelays(OneToOneWeights):
    """Each arbor of a patch reaches a post feature of its own."""

    def post_features(self, cells: np.ndarray, arbor: int, arbors: int) -> np.ndarray:
        return cells * arbors + arbor


class SmartWeight(Initializer):
    """Every weight is its patch's index in the unit cell. For tests."""

    def fill(self, weights: Weights, data: np.ndarray) -> None:
        data[...] = self.unit_cell_indices(weights).reshape(-1, 1, 1, 1)
