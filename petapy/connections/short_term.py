"""Short-term plasticity, in the model of Tsodyks and Markram."""

from typing import Any, ClassVar

import numpy as np

from petapy.connections.rules.spike_rule import Decaying, StateTable
from petapy.connections.synapse import Synapse
from petapy.core.schema import Real, unread
from petapy.ir.expressions import rarely
from petapy.layers.spiking.given import SpikeLayer
from petapy.modelfile.document import INFINITY


class DepressingConn(Synapse):
    """Listed synapses at which each spike uses up a share of the resources `x`, which then recover."""

    U = Real(
        0.5, "The share of the resources that a spike uses. It sends weight * U * x.", above=0, at_most=1
    )
    tauRecovery = Real(800.0, "The time constant with which the resources return.", above=0)

    plasticityFlag = unread(False)
    minWeight = unread(-INFINITY)
    maxWeight = unread(INFINITY)
    reward = unread(0.0)
    rewardLayerName = unread("")

    pre_state: ClassVar[StateTable] = {"x": Decaying("tauRecovery", towards=1)}

    def on_pre(self, s: Any) -> None:
        self.release(s, self.U, (1 - self.U) ** s.spike)

    def by_count(self, s: Any, for_several: Any, for_one: Any) -> Any:
        """A SpikeLayer can send several spikes in a step. They act one after another."""
        if not isinstance(self.pre, SpikeLayer):
            return for_one
        return rarely((s.spike > 1) & (s.spike == np.floor(s.spike)), for_several, for_one)

    def release(self, s: Any, share: Any, left_by_several: Any) -> None:
        s.sent = s.W * (self.by_count(s, (1 - left_by_several) / s.spike, share) * s.x)
        s.x -= self.by_count(s, 1 - left_by_several, share) * s.x


class FacilitatingConn(DepressingConn):
    """Depressing synapses at which each spike also raises the share `u` that it and later spikes use."""

    U = Real(0.1, "A spike raises u by U * (1 - u), and then sends weight * u * x.", above=0, at_most=1)
    tauRecovery = Real(100.0, "The time constant with which the resources return.", above=0)
    tauFacilitation = Real(1000.0, "The time constant with which u returns to 0.", above=0)

    pre_state: ClassVar[StateTable] = {**DepressingConn.pre_state, "u": Decaying("tauFacilitation")}

    def on_pre(self, s: Any) -> None:
        # Each spike multiplies 1 - u by 1 - U, and then x by 1 - u.
        left = (1 - s.u) ** s.spike * (1 - self.U) ** (s.spike * (s.spike + 1) / 2)
        s.u = self.by_count(s, 1 - (1 - s.u) * (1 - self.U) ** s.spike, s.u + self.U * (1 - s.u))
        self.release(s, s.u, left)
