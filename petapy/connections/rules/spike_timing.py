"""Pair-based spike-timing-dependent plasticity, whatever holds the weights."""

from typing import Any, ClassVar

from petapy.connections.clocks import PLASTIC
from petapy.connections.rules.event_learning import EventLearning, lower_bound
from petapy.connections.rules.spike_rule import Decaying, SpikeRule, StateTable
from petapy.core.schema import REQUIRED, Real


class SpikePairs(SpikeRule):
    """Every pair of a pre spike and a post spike counts. The traces carry their amplitude and sign.

    A pre spike counts when it arrives. If the post neuron fires in that same step, the pair potentiates.
    """

    aPlus: Any
    aMinus: Any

    pre_state: ClassVar[StateTable] = {"preTrace": Decaying("tauPlus")}
    post_state: ClassVar[StateTable] = {"postTrace": Decaying("tauMinus")}

    def on_pre(self, s: Any) -> None:
        s.preTrace += self.aPlus * s.spike
        self.paired(s, s.spike * s.postTrace)

    def on_post(self, s: Any) -> None:
        s.postTrace -= self.aMinus * s.spike
        self.paired(s, s.spike * s.preTrace)

    def paired(self, s: Any, change: Any) -> None:
        s.W += change


class SpikeTiming(SpikePairs, EventLearning, abstract=True):
    """The rule of a SparseConn and of an STDPConn."""

    aPlus = Real(REQUIRED, "A weight's rise when the post neuron fires as a spike arrives.", when=PLASTIC)
    aMinus = Real(REQUIRED, "Its fall when a spike arrives just after the post neuron fired.", when=PLASTIC)
    tauPlus = Real(
        20.0, "The rise decays with this time constant as the pair moves apart.", above=0, when=PLASTIC
    )
    tauMinus = Real(20.0, "The same for the fall.", above=0, when=PLASTIC)
    minWeight = lower_bound(0.0)

    @property
    def equations(self) -> SpikeRule:
        return self
