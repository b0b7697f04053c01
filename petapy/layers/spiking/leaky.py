"""Leaky integrate-and-fire cells in physical units."""

from typing import Any

import numpy as np

from petapy.core.functions import exprel
from petapy.core.quantities import computed
from petapy.core.schema import Real, unread
from petapy.layers.spiking.cell import ResettingCell, synapse_type


def _share_after_leak(leak: Any, decay: Any) -> Any:
    """Both are the step over a time constant. In this form they may be equal, or very far apart."""
    return np.exp(-np.minimum(leak, decay)) * exprel(-abs(leak - decay)) / exprel(-leak)


class LeakyCell(ResettingCell, abstract=True):
    """capacitance dV/dt = capacitance (Vrest - V) / tau + input."""

    tau = Real(10.0, "The membrane time constant in ms.", above=0)
    refractoryPeriod = Real(2.0, ResettingCell.refractoryPeriod.help, at_least=0)

    def time_constants(self) -> list[Any]:
        return [*super().time_constants(), self.tau]

    def equation(self, s: Any) -> None:
        inflow, leak = self.inflow(s), self.capacitance / self.tau
        current = inflow.total(s.V, (self.Vrest - s.V) * leak)
        self.fire(s, inflow.after_jump(self.charged(s.V, current, leak + inflow.conductance, s.dt)))


class CurrentLIF(LeakyCell):
    """A leaky integrate-and-fire cell with exponential currents or instant synapses, integrated exactly."""

    synapseType = synapse_type("exponential", "instant")
    Vexc = unread(0.0)
    Vinh = unread(0.0)

    def mean_share(self, tau: Any) -> Any:
        return computed(_share_after_leak, self.context.dt / self.tau, self.context.dt / tau)


class ConductanceLIF(LeakyCell):
    """A leaky integrate-and-fire cell with two conductances that decay. Weights are in nS."""

    synapseType = unread("conductance")
