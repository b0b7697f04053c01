"""Layers that take no input through connections, but follow another layer."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from petapy.core.quantities import computed
from petapy.core.schema import REQUIRED, Flag, Real, Reference
from petapy.ir.expressions import load
from petapy.ir.fields import View
from petapy.layers.base import Layer, describe_size


class DerivedLayer(Layer, abstract=True):
    """Its shape is not inherited: it must be given, and equal `fitting_size`."""

    originalLayerName = Reference(REQUIRED, "The layer that this one follows.", to="layers")

    @cached_property
    def original(self) -> Layer:
        return self.find("originalLayerName", Layer)

    @property
    def fitting_size(self) -> tuple[int, int, int]:
        return self.original.size

    def link(self) -> None:
        super().link()
        original = self.original
        if (wanted := describe_size(self.fitting_size, original.broadcastFlag)) != self.size_text:
            raise self.mistake(
                f"it is {self.size_text}, but to follow {original.name} it must be {wanted}",
                "originalLayerName",
            )


class CloneVLayer(DerivedLayer):
    """A is the V of another layer."""

    splits_by_neuron = True

    @cached_property
    def potential(self) -> View:
        self.refuse_cycle("originalLayerName")
        if self.original.potential is None:
            raise self.mistake(f"{self.original.subject} has no V", "originalLayerName")
        return self.original.potential

    @property
    def V(self) -> np.ndarray:
        """A copy of this rank's part of the original's membrane potential."""
        return self.snapshot(self.potential)

    def link(self) -> None:
        super().link()
        _ = self.potential

    def operands(self, starting: bool) -> dict[str, Any]:
        return {**super().operands(starting), "V": load(self.potential)}

    def start(self, s: Any) -> None:
        s.A = s.V

    def equation(self, s: Any) -> None:
        s.A = s.V


def _gain(alpha: Any, span: Any) -> Any:
    return np.log(1 / alpha - 1) / (span / 2)


class SigmoidLayer(CloneVLayer):
    """A rises from 0 to 1 with the V of another layer, and is 1/2 midway between Vrest and VthRest."""

    Vrest = Real(-70.0, "The V at which the logistic curve is near 0.")
    VthRest = Real(-55.0, "The V at which it is near 1.")
    SigmoidAlpha = Real(0.1, "Sets the steepness: the smaller, the steeper.", at_least=0, at_most=1)
    SigmoidFlag = Flag(True, "A logistic curve. If false, a straight ramp.")
    InverseFlag = Flag(False, "Give 1 - A.")

    @property
    def gain(self) -> float:
        """Infinite for a step."""
        return computed(_gain, self.SigmoidAlpha, self.VthRest - self.Vrest)

    def start(self, s: Any) -> None:
        """A starts at 0."""

    def equation(self, s: Any) -> None:
        drive = self.gain * (s.V - (self.Vrest + self.VthRest) / 2)
        logistic, ramp = 1 / (1 + np.exp(-2 * drive)), np.clip(0.5 + drive / (2 * math.log(3)), 0, 1)
        rising = logistic if self.SigmoidFlag else ramp
        s.A = 1 - rising if self.InverseFlag else rising
