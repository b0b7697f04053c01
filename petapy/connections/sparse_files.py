"""The part of a SparseConn that takes its synapses, and perhaps their delays, from SciPy files."""

from functools import cached_property

import numpy as np

from petapy.connections.parts import ConnectionPart
from petapy.connections.sparse_wiring import read_matrix
from petapy.core.schema import InputPath, on
from petapy.errors import DataError
from petapy.layers.activity import MOST_DELAY_STEPS


class SynapseFiles(ConnectionPart):
    """Until `read` there are no synapses, so that checking a model needs no data."""

    synapseFile = InputPath(
        "", "Weights from scipy.sparse.save_npz: a row per pre neuron, a column per post neuron."
    )
    delayFile = InputPath("", "A matrix like that with each synapse's delay.", when=on("synapseFile"))

    # Of each synapse, sorted by key.
    keys = np.zeros(0, np.int64)
    weights = np.zeros(0, np.float32)
    steps = np.zeros(0, np.int16)

    def _matrix(self, parameter: str) -> tuple[np.ndarray, np.ndarray]:
        try:
            return read_matrix(self.context.document.find(getattr(self, parameter)), self.owner.matrix_shape)
        except DataError as error:
            raise self.mistake(f"{parameter}: {error}", parameter) from None

    @cached_property
    def _listed_steps(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The keys and steps in delayFile, if that exists. Linking needs them, to size the pre layer's delay line."""
        if not self.context.document.find(self.delayFile).exists():
            return None
        keys, delays = self._matrix("delayFile")
        exact = delays.astype(float) / self.context.dt
        steps = np.rint(exact)
        if ((exact < 0) | (steps > MOST_DELAY_STEPS)).any():
            raise self.mistake(f"delays must be from 0 to {MOST_DELAY_STEPS} steps of dt", "delayFile")
        if (abs(steps - exact) > 1e-3).any():
            self.warn("delays that are not multiples of dt are rounded to whole steps", "delayFile")
        return keys, steps.astype(np.int16)

    def delays(self) -> list[int]:
        """Those that occur, in steps. Until there are synapses, only the longest."""
        longest = int(self._listed_steps[1].max(initial=0)) if self._listed_steps else 0
        return np.unique(self.steps).tolist() or [longest]

    def read(self) -> None:
        self.keys, self.weights = self._matrix("synapseFile")
        if not self.delayFile:
            return
        if not self._listed_steps:
            raise self.mistake(f"delayFile: there is no file {self.delayFile}", "delayFile")
        keys, steps = self._listed_steps
        if not np.isin(keys, self.keys).all():
            raise self.mistake("delayFile has delays where synapseFile has no synapse", "delayFile")
        # A delay that the file leaves out is 0.
        self.steps = np.zeros(len(self.keys), np.int16)
        self.steps[np.searchsorted(self.keys, keys)] = steps
