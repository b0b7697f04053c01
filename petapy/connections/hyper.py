"""HyPerConn and MomentumConn: Hebbian learning."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from petapy.connections.hebbian import HebbianSums, by_entry
from petapy.connections.plastic import PLASTIC, PlasticConnection
from petapy.model.schedules import Due
from petapy.model.state import StateEntry, small_field
from petapy.params.schema import REQUIRED, Choice, Derived, Flag, InputPath, Integer, Real, When, on
from petapy.program.expressions import load
from petapy.program.fields import Field, View
from petapy.program.ops import Op, assign, trace
from petapy.weights.weights import Weights


class HyPerConn(PlasticConnection):
    """Weights in patches. If plastic, each changes by dWMax times pre times post."""

    dWMax = Real(REQUIRED, "The learning rate.", when=PLASTIC)
    immediateWeightUpdate = Flag(True, "If false, a change is applied one update late.", when=PLASTIC)
    normalizeDw = Flag(True, "For shared weights, take the mean over the active pre neurons.", when=PLASTIC)
    dWMaxDecayInterval = Real(0.0, "Updates between reductions of dWMax. 0: never.", when=PLASTIC)
    dWMaxDecayFactor = Real(0.0, "The fraction by which it is reduced.", at_least=0, below=1, when=PLASTIC)
    combine_dW_with_W_flag = Flag(False, "Without effect.", when=PLASTIC)
    useMask = Flag(False, "Must be false: use a MaskLayer.", when=PLASTIC)

    def change(self, s: Any) -> None:
        """The equation of one update. dW is the Hebbian term, and `rate` the present dWMax."""
        s.W = s.W + s.dW

    def change_operands(self) -> dict[str, Weights]:
        return {"W": self.weights}

    @cached_property
    def hebbian(self) -> HebbianSums:
        return HebbianSums(self, self.normalizeDw)

    def companion(self, name: str) -> Weights:
        weights = Weights.like(self.weights)
        weights.name = f"{self.name} {name}"
        return weights

    @cached_property
    def pending(self) -> Weights | None:
        return self.companion("dW") if self.plastic and not self.immediateWeightUpdate else None

    @cached_property
    def rate_decay(self) -> View | None:
        """What remains of dWMax, as a fraction, and the updates until it next falls."""
        if self.dWMaxDecayInterval <= 0:
            return None
        return Field(f"{self.name} rate decay", (1, 1, 1, 2), np.float64, contents=lambda: [1, 0]).view()

    def held(self) -> list[Weights]:
        return [*super().held(), *filter(None, [self.pending])]

    def link(self) -> None:
        super().link()
        if self.useMask:
            self.report("useMask is obsolete: put a MaskLayer on the error layer", "useMask")
        if self.plastic:
            self.hebbian.add_teacher(self)

    def learn_ops(self, due: Due) -> list[Op]:
        return self._learning if self.changes(due) else []

    @cached_property
    def _learning(self) -> list[Op]:
        def entries(weights: Weights) -> View:
            return by_entry(weights.field.view(), self.geometry.nyp, self.geometry.nxp)

        (ops, mean), decay = self.hebbian.ops_and_mean, self.rate_decay
        rate = self.dWMax * load(decay[:, :, :, :1]) if decay else np.float64(self.dWMax)
        fresh, operands = (rate * mean).astype(np.float32), self.change_operands()
        change = load(entries(self.pending)) if self.pending else fresh
        views = {name: entries(weights) for name, weights in operands.items()}
        ops = [*ops, trace(self.change, dW=change, rate=rate.astype(np.float32), **views)]
        if self.pending:
            ops.append(assign(entries(self.pending), fresh))
        if decay:
            ops.append(trace(self._decay_rate, remaining=decay[:, :, :, :1], wait=decay[:, :, :, 1:]))
        return ops

    def _decay_rate(self, s: Any) -> None:
        falls = s.wait <= 0
        s.remaining = np.where(falls, s.remaining * (1 - self.dWMaxDecayFactor), s.remaining)
        s.wait = np.where(falls, self.dWMaxDecayInterval, s.wait - 1)

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        if self.pending:
            yield from self.weight_state("dW", self.pending)
        if decay := self.rate_decay:
            yield small_field(f"{self.name}_dWMaxDecay", self.column, decay, optional=True)


_DEFAULT_TAU = {"viscosity": 100.0, "simple": 0.25, "alex": 0.9}
_USES_OLD_TAU = When(
    "plasticityFlag is set and timeConstantTau is absent",
    lambda c: c.plasticityFlag and not c.given("timeConstantTau"),
)
_USES_NEW_TAU = When("plasticityFlag is set", lambda c: c.plasticityFlag and c.momentumTau is None)


class MomentumConn(HyPerConn):
    """A HyPerConn whose change is blended with its last one, and whose weights may decay."""

    momentumMethod = Choice(REQUIRED, "How tau sets the momentum.", of=list(_DEFAULT_TAU), when=PLASTIC)
    momentumTau = Real(None, "The old tau, with which dW is not scaled by 1 - momentum.", when=_USES_OLD_TAU)
    timeConstantTau = Real(
        Derived("100, 0.25 or 0.9, by method", lambda c: _DEFAULT_TAU.get(c.momentumMethod)),
        "With viscosity the momentum is exp(-1/tau); otherwise it is tau.",
        at_least=0,
        when=_USES_NEW_TAU,
    )
    momentumDecay = Real(0.0, "The old name of weightL2Decay.", at_least=0, at_most=1, when=PLASTIC)
    weightL2Decay = Real(
        Derived("momentumDecay", lambda c: c.momentumDecay),
        "The fraction of a weight that each update takes away.",
        at_least=0,
        at_most=1,
        when=PLASTIC,
    )
    weightL1Decay = Real(0.0, "How far each update moves a weight towards 0.", at_least=0, when=PLASTIC)
    initPrev_dWFile = InputPath("", "A weight file with the first momentum.", when=PLASTIC)
    prev_dWFrameNumber = Integer(0, "Its frame.", when=on("initPrev_dWFile"))

    @property
    def momentum(self) -> float:
        tau = self.timeConstantTau if self.momentumTau is None else self.momentumTau
        if self.momentumMethod == "viscosity":
            return math.exp(-1 / tau) if tau > 0 else 0.0
        return tau

    def change(self, s: Any) -> None:
        gain = 1 - self.momentum if self.momentumTau is None else 1
        decay = self.weightL2Decay * s.rate if self.momentumMethod == "alex" else self.weightL2Decay
        s.prev = gain * s.dW + self.momentum * s.prev - decay * s.W
        if self.weightL1Decay:
            s.prev = s.prev - np.clip(s.W, -self.weightL1Decay, self.weightL1Decay)
        s.W = s.W + s.prev

    def change_operands(self) -> dict[str, Weights]:
        return {"W": self.weights, "prev": self.previous}

    @cached_property
    def previous(self) -> Weights:
        """The last change."""
        return self.companion("prev_dW")

    def held(self) -> list[Weights]:
        return [*super().held(), *([self.previous] if self.plastic else [])]

    def written(self) -> dict[str, Weights]:
        return super().written() | ({f"{self.name}.prevDelta": self.previous} if self.plastic else {})

    def link(self) -> None:
        super().link()
        if self.momentumTau is not None:
            self.warn("momentumTau is the old form of timeConstantTau, and learns faster", "momentumTau")
        elif self.plastic and self.momentumMethod != "viscosity" and self.timeConstantTau >= 1:
            raise self.mistake(
                f"with {self.momentumMethod}, timeConstantTau must be below 1", "timeConstantTau"
            )

    def initialize(self) -> None:
        super().initialize()
        if self.initPrev_dWFile:
            self.read_file(self.previous, "initPrev_dWFile", self.prev_dWFrameNumber, wraps=True)

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        if self.plastic:
            yield from self.weight_state("prev_dW", self.previous)
