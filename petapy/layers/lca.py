"""Layers that find a sparse code by descending an energy."""

from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np

from petapy.core.schema import Flag, Real, Reference
from petapy.ir.expressions import load
from petapy.ir.fields import View
from petapy.layers.ann import ANNLayer


@runtime_checkable
class TimeScaleSource(Protocol):
    def time_scale(self) -> View: ...


class DescendingLayer(ANNLayer, abstract=True):
    """Its equation has h, the length of this step in units of tau: a float64 for each batch element."""

    timeConstantTau = Real(1.0, "The time constant.", above=0)
    adaptiveTimeScaleProbe = Reference("", "A probe that gives each batch element its own step.", to="probes")

    @cached_property
    def time_scale_probe(self) -> TimeScaleSource | None:
        if not self.adaptiveTimeScaleProbe:
            return None
        return self.find("adaptiveTimeScaleProbe", TimeScaleSource, "a time-scale probe")  # type: ignore[type-abstract]

    def link(self) -> None:
        super().link()
        _ = self.time_scale_probe

    def operands(self, starting: bool) -> dict[str, Any]:
        dt, probe = self.context.dt, self.time_scale_probe
        time_scale = load(probe.time_scale()) if probe else np.float64(dt)
        return {**super().operands(starting), "h": time_scale * (dt / self.timeConstantTau)}


class HyPerLCALayer(DescendingLayer):
    """The locally competitive algorithm: V relaxes towards the net input plus the layer's own activity."""

    selfInteract = Flag(True, "Add the layer's own activity to its input.")

    def decay_and_drive(self, s: Any) -> tuple[Any, Any]:
        decay = np.exp(-s.h).astype(np.float32)
        return decay, (1 - decay) * (s.G + s.A if self.selfInteract else s.G)

    def dynamics(self, s: Any) -> None:
        decay, drive = self.decay_and_drive(s)
        s.V = decay * s.V + drive
