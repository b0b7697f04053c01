"""PetaVision's rule: a weight changes by the learning rate times pre times post."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from petapy.connections.clocks import PLASTIC
from petapy.connections.rules import CoactivityRule
from petapy.connections.sums import entries_of
from petapy.core.quantities import possibly
from petapy.core.schema import REQUIRED, Flag, Real
from petapy.core.state import StateEntry, small_field
from petapy.core.variation import fixed
from petapy.ir.expressions import load
from petapy.ir.fields import Field, View
from petapy.ir.ops import Op, assign, trace
from petapy.weights.weights import Weights

L2_DECAY = "The fraction of a weight that each update takes away."


class Hebbian(CoactivityRule):
    """For weights in patches. The change may come an update late, its rate may fall, and the weights may decay."""

    dWMax = Real(REQUIRED, "The learning rate.", when=PLASTIC)
    immediateWeightUpdate = Flag(True, "If false, a change is applied one update late.", when=PLASTIC)
    normalizeDw = Flag(True, "For shared weights, take the mean over the active pre neurons.", when=PLASTIC)
    dWMaxDecayInterval = Real(
        0.0,
        "Updates between reductions of dWMax. 0: never.",
        when=PLASTIC,
        varies=fixed("it decides whether the connection counts its updates"),
    )
    dWMaxDecayFactor = Real(0.0, "The fraction by which it is reduced.", at_least=0, below=1, when=PLASTIC)
    combine_dW_with_W_flag = Flag(False, "Without effect.", when=PLASTIC)
    useMask = Flag(False, "Must be false: use a MaskLayer.", when=PLASTIC)
    weightL2Decay = Real(0.0, L2_DECAY, at_least=0, at_most=1, when=PLASTIC)
    weightL1Decay = Real(0.0, "How far each update moves a weight towards 0.", at_least=0, when=PLASTIC)

    def change(self, s: Any) -> None:
        """dW is the Hebbian term, and `rate` the present dWMax."""
        s.W = s.W + self.decayed(s.dW, s.W, self.weightL2Decay)

    def decayed(self, change: Any, weight: Any, fraction: Any) -> Any:
        """A change, less that fraction of the weight and the L1 decay."""
        if possibly(self.weightL2Decay):
            change = change - fraction * weight
        if possibly(self.weightL1Decay):
            change = change - np.clip(weight, -self.weightL1Decay, self.weightL1Decay)
        return change

    def changed(self) -> dict[str, Weights]:
        """What `change` reads and writes, by its name there."""
        return {"W": self.owner.weights}

    @cached_property
    def pending(self) -> Weights | None:
        return None if self.immediateWeightUpdate else self.owner.own_weights.companion("dW")

    @cached_property
    def rate_decay(self) -> View | None:
        """What remains of dWMax, as a fraction, and the updates until it next falls."""
        if self.dWMaxDecayInterval <= 0:
            return None
        name = f"{self.owner.name} rate decay"
        return Field(name, (1, 1, 1, 2), np.float64, contents=lambda: [1, 0]).view()

    def rate(self) -> Any:
        """The present learning rate, in float64."""
        if self.rate_decay:
            return self.dWMax * load(self.rate_decay[:, :, :, :1])
        return self.dWMax * np.float64(1)

    def held(self) -> list[Weights]:
        return [self.pending] if self.pending else []

    def link(self) -> None:
        super().link()
        if self.useMask:
            self.report("useMask is obsolete: put a MaskLayer on the error layer", "useMask")

    def update_ops(self) -> list[Op]:
        summing, mean = self.owner.sums.means if self.normalizeDw else self.owner.sums.totals
        rate = self.rate()
        fresh = (rate.astype(mean.dtype) * mean).astype(np.float32)
        change = load(entries_of(self.pending)) if self.pending else fresh
        views = {name: entries_of(weights) for name, weights in self.changed().items()}
        ops = [*summing, trace(self.change, dW=change, rate=rate.astype(np.float32), **views)]
        if self.pending:
            ops.append(assign(entries_of(self.pending), fresh))
        if decay := self.rate_decay:
            ops.append(trace(self._decay_rate, remaining=decay[:, :, :, :1], wait=decay[:, :, :, 1:]))
        return ops

    def _decay_rate(self, s: Any) -> None:
        falls = s.wait <= 0
        s.remaining = np.where(falls, s.remaining * (1 - self.dWMaxDecayFactor), s.remaining)
        s.wait = np.where(falls, self.dWMaxDecayInterval, s.wait - 1)

    def state(self) -> Iterator[StateEntry]:
        if self.pending:
            yield from self.owner.own_weights.entries("dW", self.pending)
        if decay := self.rate_decay:
            yield small_field(f"{self.owner.name}_dWMaxDecay", self.context, decay, optional=True)
