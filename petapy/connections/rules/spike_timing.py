"""Pair-based spike-timing-dependent plasticity, whatever holds the weights."""

from typing import Any

import numpy as np

from petapy.connections.clocks import PLASTIC
from petapy.connections.pairing import pairing
from petapy.connections.rules import LearningRule
from petapy.core.quantities import fading
from petapy.core.schema import REQUIRED, Real
from petapy.core.variation import only_when_set
from petapy.ir.fields import View
from petapy.ir.ops import Map, trace
from petapy.ir.sparse import Incoming, Outgoing, PairSparse
from petapy.modelfile.document import INFINITY

# A trace ends below this, before it becomes a subnormal number, which some processors are slow with.
_FADED = 1e-30
_BOUND = only_when_set("only the weights that change are held to it")


class SpikeTiming(LearningRule, abstract=True):
    """Traces carry their amplitude and sign, so a weight changes by pre trace * post + pre * post trace.

    A pre spike counts when it arrives. If the post neuron fires in that same step, the pair potentiates.
    """

    aPlus = Real(REQUIRED, "A weight's rise when the post neuron fires as a spike arrives.", when=PLASTIC)
    aMinus = Real(REQUIRED, "Its fall when a spike arrives just after the post neuron fired.", when=PLASTIC)
    tauPlus = Real(
        20.0, "The rise decays with this time constant as the pair moves apart.", above=0, when=PLASTIC
    )
    tauMinus = Real(20.0, "The same for the fall.", above=0, when=PLASTIC)
    minWeight = Real(0.0, "No change leaves a weight below this.", when=PLASTIC, varies=_BOUND)
    maxWeight = Real(INFINITY, "No change leaves a weight above this.", when=PLASTIC, varies=_BOUND)

    @property
    def _longest_lag(self) -> int:
        """Learning comes after all layers have published, and must still find what was delivered."""
        return max(map(self.owner.lag, range(self.owner.arbors)))

    def link(self) -> None:
        self.owner.pre.published.require_delay(self._longest_lag)

    def reserve(self) -> None:
        if self.may_wake:
            self.owner.pre.published.reserve_delay(self._longest_lag)

    def check_values(self) -> None:
        if self.maxWeight < self.minWeight:
            raise self.mistake("maxWeight must not be below minWeight", "maxWeight")

    def traces(self) -> list[View]:
        raise NotImplementedError

    def paused(self) -> None:
        """Spikes from before a pause must not pair with those after it."""
        for memory in self.traces():
            self.context.write(memory, 0)

    def _faded(self, memory: Any, tau: float) -> Any:
        return np.where(abs(memory) < _FADED, 0, memory * fading(self.context.dt, tau))

    def pre_trace_op(self, memory: View, arriving: View) -> Map:
        def equation(s: Any) -> None:
            s.memory = self._faded(s.memory, self.tauPlus) + self.aPlus * s.spikes

        return trace(equation, memory=memory, spikes=arriving)

    def post_trace_op(self, memory: View, spikes: View, earlier: View) -> Map:
        """`earlier` gets the trace without this step's spikes, which is what an arriving spike meets."""

        def equation(s: Any) -> None:
            s.earlier = self._faded(s.memory, self.tauMinus)
            s.memory = s.earlier - self.aMinus * s.spikes

        return trace(equation, memory=memory, spikes=spikes, earlier=earlier)

    def pairing_op(self, activities: list[View], synapses: Outgoing, incoming: Incoming) -> PairSparse:
        """`activities` are the arriving spikes and their trace, then the post spikes and their earlier trace."""
        return pairing(activities, synapses, incoming, self.minWeight, self.maxWeight)
