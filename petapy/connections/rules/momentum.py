"""Hebbian learning in which each change is blended with the last."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from petapy.connections.clocks import PLASTIC
from petapy.connections.own_weights import read_named_file
from petapy.connections.rules.hebbian import L2_DECAY, Hebbian
from petapy.core.quantities import computed, ever, fading
from petapy.core.schema import REQUIRED, Choice, Derived, InputPath, Integer, Real, When, on
from petapy.core.state import StateEntry
from petapy.core.variation import initial
from petapy.weights.weights import Weights

_DEFAULT_TAU = {"viscosity": 100.0, "simple": 0.25, "alex": 0.9}
_USES_OLD_TAU = When(
    "plasticityFlag is set and timeConstantTau is absent",
    lambda c: c.plasticityFlag and not c.given("timeConstantTau"),
)
_USES_NEW_TAU = When("plasticityFlag is set", lambda c: c.plasticityFlag and c.momentumTau is None)


def _by_old_name(owner: Any) -> Any:
    """weightL2Decay is inherited, and so is read before momentumDecay."""
    entry = owner.group.entries.get("momentumDecay")
    try:
        return Momentum.momentumDecay.convert(entry) if entry else 0.0
    except ValueError:  # reported when its turn comes
        return 0.0


class Momentum(Hebbian):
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
        Derived("momentumDecay", _by_old_name),
        L2_DECAY,
        at_least=0,
        at_most=1,
        when=PLASTIC,
    )
    initPrev_dWFile = InputPath("", "A weight file with the first momentum.", when=PLASTIC, varies=initial())
    prev_dWFrameNumber = Integer(0, "Its frame.", when=on("initPrev_dWFile"), varies=initial())

    @property
    def momentum(self) -> float:
        tau = self.timeConstantTau if self.momentumTau is None else self.momentumTau
        if self.momentumMethod == "viscosity":
            return fading(1, computed(np.maximum, tau, 0))
        return tau

    def change(self, s: Any) -> None:
        gain = 1 - self.momentum if self.momentumTau is None else 1
        decay = self.weightL2Decay * s.rate if self.momentumMethod == "alex" else self.weightL2Decay
        s.prev = self.decayed(gain * s.dW + self.momentum * s.prev, s.W, decay)
        s.W = s.W + s.prev

    def changed(self) -> dict[str, Weights]:
        return super().changed() | {"prev": self.previous}

    @cached_property
    def previous(self) -> Weights:
        """The last change."""
        return self.owner.own_weights.companion("prev_dW")

    def held(self) -> list[Weights]:
        return [*super().held(), self.previous]

    def written(self) -> dict[str, Weights]:
        return {f"{self.owner.name}.prevDelta": self.previous}

    def link(self) -> None:
        super().link()
        if self.momentumTau is not None:
            self.warn("momentumTau is the old form of timeConstantTau, and learns faster", "momentumTau")

    def check_values(self) -> None:
        if (
            self.momentumTau is None
            and self.momentumMethod != "viscosity"
            and ever(self.timeConstantTau >= 1)
        ):
            raise self.mistake(
                f"with {self.momentumMethod}, timeConstantTau must be below 1", "timeConstantTau"
            )

    def initialize(self) -> None:
        if self.initPrev_dWFile:
            read_named_file(self, "initPrev_dWFile", self.previous, self.prev_dWFrameNumber, wraps=True)

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        yield from self.owner.own_weights.entries("prev_dW", self.previous)
