"""Pair-based spike-timing-dependent plasticity, whatever holds the weights."""

import math
from typing import Any

import numpy as np

from petapy.connections.base import Connection
from petapy.connections.plastic import PLASTIC
from petapy.params.document import INFINITY
from petapy.params.schema import REQUIRED, Flag, Real
from petapy.program.fields import Field, Shape, View
from petapy.program.ops import Map, Op, assign, trace
from petapy.program.sparse import Incoming, Outgoing, PairSparse

# A trace ends below this, before it becomes a subnormal number, which some processors are slow with.
_FADED = 1e-30


class SpikeTimingRule(Connection, abstract=True):
    """Traces carry their amplitude and sign, so a weight changes by pre trace * post + pre * post trace.

    A pre spike counts when it arrives. If the post neuron fires in that same step, the pair potentiates.
    """

    plasticityFlag = Flag(True, "Whether the weights learn.")
    aPlus = Real(REQUIRED, "A weight's rise when the post neuron fires as a spike arrives.", when=PLASTIC)
    aMinus = Real(REQUIRED, "Its fall when a spike arrives just after the post neuron fired.", when=PLASTIC)
    tauPlus = Real(
        20.0, "The rise decays with this time constant as the pair moves apart.", above=0, when=PLASTIC
    )
    tauMinus = Real(20.0, "The same for the fall.", above=0, when=PLASTIC)
    minWeight = Real(0.0, "No change leaves a weight below this.", when=PLASTIC)
    maxWeight = Real(INFINITY, "No change leaves a weight above this.", when=PLASTIC)

    def link(self) -> None:
        super().link()
        if not self.plasticityFlag:
            return
        if self.maxWeight < self.minWeight:
            raise self.mistake("maxWeight must not be below minWeight", "maxWeight")
        # Learning comes after all layers have published, and must still find what was delivered.
        self.pre.published.require_delay(max(map(self.lag, range(self.arbors))))

    def _faded(self, memory: Any, tau: float) -> Any:
        return np.where(abs(memory) < _FADED, 0, memory * math.exp(-self.column.dt / tau))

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

    def for_whole_batch(
        self, values: View, ops: list[Op], size: Shape | None = None, corner: tuple[int, ...] = (0, 0)
    ) -> View:
        """Dense values of all ranks' batch elements, placed at `corner` among zeros of `size`. Adds to `ops`."""
        team, elements, size = self.column.ranks.batch, self.column.elements, size or values.shape[1:]
        if team.is_alone and values.is_dense and size == values.shape[1:]:
            return values
        whole = Field(f"{self.name} pairing", (self.column.settings.nbatch, *size)).view()
        (y, x), (_, ny, nx, _) = corner, values.shape
        ops += [] if team.is_alone else [assign(whole, 0)]
        ops.append(assign(whole[elements.start : elements.stop, y : y + ny, x : x + nx], values))
        ops += self.column.combine_ops(whole, "sum", team)
        return whole

    def pairing_op(self, activities: list[View], synapses: Outgoing, incoming: Incoming) -> PairSparse:
        """`activities` are the arriving spikes and their trace, then the post spikes and their earlier trace."""
        pre, pre_trace, post, post_trace = (
            x.reshape(x.shape[0], 1, 1, x.size // x.shape[0]) for x in activities
        )
        return PairSparse(
            source=pre,
            source_trace=pre_trace,
            target=post,
            target_trace=post_trace,
            synapses=synapses,
            incoming=incoming,
            lowest=self.minWeight,
            highest=self.maxWeight,
        )
