"""Electrical synapses."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from petapy.core.quantities import planned
from petapy.core.schedules import Due
from petapy.core.schema import Real
from petapy.core.state import StateEntry
from petapy.ir.expressions import load
from petapy.ir.fields import Field
from petapy.ir.ops import Op
from petapy.layers.activity import PublishedActivity
from petapy.layers.base import Layer
from petapy.layers.derived import CloneVLayer
from petapy.layers.spiking.lif import LIF

GAP_CHANNEL = 3


class LIFGap(LIF, petavision_streams=True):
    """A LIF layer whose channel 3 takes its neighbours' potentials, times the strengths of gap junctions."""

    def resting(self, s: Any) -> tuple[Any, Any]:
        return 1 + s.gap_strength, self.Vrest + s.G3

    def closing_total(self, last_total: Any, fall_of_ib: Any) -> Any:
        return last_total

    def allocate(self) -> None:
        self._strength = self.new_field("gap strength")
        # The connections are a layer above this one, so they are known only by their attributes.
        self._junctions: list[Any] = [x for x in self.senders if x.channelCode == GAP_CHANNEL]
        self._weights = [x.storage.weights for x in self._junctions if hasattr(x, "storage")]
        self._measured_revisions: list[int] | None = None
        super().allocate()

    def operands(self, starting: bool) -> dict[str, Any]:
        return {**super().operands(starting), "gap_strength": load(self._strength)}

    def _strength_ops(self) -> list[Op]:
        """The gap strength is what channel 3 would get if all presynaptic activity were 1."""
        ops: list[Op] = []
        for junction in self._junctions:
            ops += junction.stand_in(_fully_active(junction.pre)).deliver_ops(self._strength, bool(ops))
        return ops

    @planned
    def _strength_may_change(self) -> bool:
        learners = [x for x in self.context.components.values() if getattr(x, "may_change", False)]
        return any(x in self._junctions or getattr(x, "weights", None) in self._weights for x in learners)

    def receive_ops(self) -> list[Op]:
        return [*(self._strength_ops() if self._strength_may_change else []), *super().receive_ops()]

    def before_steps(self, due: Due, times: np.ndarray) -> None:
        super().before_steps(due, times)
        revisions = [weights.revision for weights in self._weights]
        if self.schedule in due and not self._strength_may_change and revisions != self._measured_revisions:
            self.context.run(self._strength_ops())
            self._measured_revisions = revisions

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        yield self.neuron_state("gapStrength", self._strength)


def _fully_active(layer: Layer) -> Layer:
    """A stand-in for a layer whose activity is always 1, in the margin too."""
    ones = PublishedActivity(layer.context, layer.name, layer.extent, mirrors=False, stores_margin=True)
    ones.require_margin(layer.published.margin)
    ones.require_neighbours(layer.published.halo)
    ones.field = Field(f"{layer.name} ones", layer.extent.extended(ones.halo), contents=lambda: 1)
    stand_in = copy.copy(layer)
    stand_in.published, stand_in.sparseLayer = ones, False
    stand_in.spike_history = layer.spike_history.always_active()
    return stand_in


class GapLayer(CloneVLayer):
    """Shows another layer's V as activity, so that a connection can carry it."""

    ampSpikelet = Real(50.0, "Added where that layer is active.")

    def operands(self, starting: bool) -> dict[str, Any]:
        return {**super().operands(starting), "original_A": self.live_activity(self.original, starting)}

    def equation(self, s: Any) -> None:
        s.A = s.V + np.where(s.original_A > 0, self.ampSpikelet, 0.0)

    def start(self, s: Any) -> None:
        self.equation(s)

    def initialized(self) -> None:
        """The original may come later in the file."""
        self.initialize()
