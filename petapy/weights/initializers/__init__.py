"""The values of weightInitType. Each is a class in any module of this package."""

from typing import Any

import numpy as np

from petapy.core.component import Part
from petapy.core.variation import initial
from petapy.weights.weights import Weights


class Initializer(Part, abstract=True):
    # The connection.
    owner: Any
    usual_variation = initial()

    def fill(self, weights: Weights, data: np.ndarray) -> None:
        """Set `data`, which is (arbor, data patch, nyp, nxp, nfp) and starts as zeros."""
        raise NotImplementedError

    def global_indices(self, weights: Weights) -> np.ndarray:
        """The number that each of this rank's data patches has in a single process."""
        if weights.shared:
            return np.arange(weights.num_data_patches)
        extent = self.owner.pre.extent
        indices = extent.indices(weights.geometry.pre_halo)[0].reshape(-1)
        return indices % (extent.count(weights.geometry.pre_halo) // extent.whole[0])

    @staticmethod
    def unit_cell_indices(weights: Weights) -> np.ndarray:
        """Each data patch's place in the unit cell."""
        if weights.shared:
            return np.arange(weights.num_data_patches)
        return weights.geometry.unit_cell_indices.reshape(-1)
