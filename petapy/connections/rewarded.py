"""Spike-timing-dependent plasticity that waits for a reward."""

from typing import Any, ClassVar

from petapy.connections.rules.event_learning import lower_bound
from petapy.connections.rules.spike_rule import Decaying, StateTable
from petapy.connections.rules.spike_timing import SpikePairs
from petapy.connections.synapse import Synapse
from petapy.core.schema import REQUIRED, Real


class RewardSTDPConn(SpikePairs, Synapse):
    """Listed synapses that note pairs of spikes in an eligibility, which a reward turns into a change of weight."""

    aPlus = Real(REQUIRED, "The eligibility's rise when the post neuron fires as a spike arrives.")
    aMinus = Real(REQUIRED, "Its fall when a spike arrives just after the post neuron fired.")
    tauPlus = Real(20.0, "The rise decays with this time constant as the pair moves apart.", above=0)
    tauMinus = Real(20.0, "The same for the fall.", above=0)
    tauEligibility = Real(1000.0, "The time constant with which the eligibility fades.", above=0)
    minWeight = lower_bound(0.0)

    extra_state: ClassVar[StateTable] = {"eligibility": Decaying("tauEligibility")}

    def paired(self, s: Any, change: Any) -> None:
        s.eligibility += change

    def on_reward(self, s: Any) -> None:
        s.W += s.reward * s.eligibility
