"""Cells whose V runs away at a spike, and that have a second, slower variable."""

from typing import Any, ClassVar

import numpy as np

from petapy.core.quantities import computed
from petapy.core.schema import Real, unread
from petapy.layers.spiking.cell import ResettingCell, synapse_type


class AdaptiveCell(ResettingCell, abstract=True):
    def own_current(self, V: Any, slow: Any) -> Any:
        raise NotImplementedError

    def slow_change(self, V: Any, slow: Any) -> Any:
        """For each ms."""
        raise NotImplementedError

    def advance(self, s: Any, slow: Any, rise_at_spike: Any) -> Any:
        """One step of the midpoint rule, with the synapses' part exact. Returns the slow variable."""
        inflow, half = self.inflow(s), s.dt / 2
        V_half = self.charged(s.V, inflow.total(s.V, self.own_current(s.V, slow)), inflow.conductance, half)
        V_half = np.where(s.heldSteps > 0, s.V, np.minimum(V_half, getattr(self, self.spike_level)))
        slow_half = slow + half * self.slow_change(s.V, slow)
        V = self.charged(
            s.V, inflow.total(s.V, self.own_current(V_half, slow_half)), inflow.conductance, s.dt
        )
        spikes = self.fire(s, inflow.after_jump(V))
        return slow + s.dt * self.slow_change(V_half, slow_half) + np.where(spikes, rise_at_spike, 0.0)


class AdEx(AdaptiveCell):
    """The adaptive exponential integrate-and-fire cell of Brette and Gerstner (2005)."""

    capacitance = Real(281.0, AdaptiveCell.capacitance.help, above=0)
    Vrest = Real(-70.6, AdaptiveCell.Vrest.help)
    Vth = Real(-50.4, "Where the exponential takes over from the leak.")
    tau = Real(9.3667, "The membrane time constant in ms.", above=0)
    slope = Real(2.0, "The rise of V, in mV, over which the exponential grows e-fold.", above=0)
    Vpeak = Real(0.0, "Where a spike counts, and V is reset.")
    a = Real(4.0, "How strongly the adaptation current w follows V, in nS.")
    b = Real(80.5, "The rise of w at a spike, in pA.")
    tauW = Real(144.0, "The time constant of w.", above=0)

    extra_state: ClassVar = {**AdaptiveCell.extra_state, "w": 0.0}
    spike_level = "Vpeak"

    def time_constants(self) -> list[Any]:
        return [*super().time_constants(), self.tau, self.tauW]

    def own_current(self, V: Any, w: Any) -> Any:
        upswing = self.slope * np.exp((V - self.Vth) * (1 / self.slope))
        return (self.Vrest - V + upswing) * (self.capacitance / self.tau) - w

    def slow_change(self, V: Any, w: Any) -> Any:
        return (self.a * (V - self.Vrest) - w) * (1 / self.tauW)

    def equation(self, s: Any) -> None:
        s.w = self.advance(s, s.w, self.b)


def _lower_balance(b: Any) -> Any:
    """The lower V at which nothing changes without input. If there is none, the V that comes nearest."""
    return (b - 5 - np.sqrt(np.maximum((5 - b) ** 2 - 4 * 0.04 * 140, 0))) / (2 * 0.04)


class Izhikevich(AdaptiveCell):
    """The cell of Izhikevich (2003): dV/dt = 0.04 V² + 5 V + 140 - u + input / capacitance."""

    capacitance = Real(1.0, "In pF. At 1, a current is the paper's I.", above=0)
    Vrest = unread(None)
    synapseType = synapse_type("instant", "exponential", "conductance")
    Vreset = Real(-65.0, "V after a spike: the paper's c.")
    Vth = Real(30.0, "Where a spike counts, and V is reset.")
    a = Real(0.02, "The rate of the recovery variable u, for each ms.")
    b = Real(0.2, "How strongly u follows V.")
    d = Real(8.0, "The rise of u at a spike.")

    extra_state: ClassVar = {**AdaptiveCell.extra_state, "u": 0.0}

    @property
    def resting_potential(self) -> Any:
        return computed(_lower_balance, self.b)

    def time_constants(self) -> list[Any]:
        return [*super().time_constants(), computed(np.divide, 1, abs(self.a))]

    def own_current(self, V: Any, u: Any) -> Any:
        return ((0.04 * V + 5) * V + 140 - u) * self.capacitance

    def slow_change(self, V: Any, u: Any) -> Any:
        return self.a * (self.b * V - u)

    def start(self, s: Any) -> None:
        s.u = self.b * s.V

    def equation(self, s: Any) -> None:
        s.u = self.advance(s, s.u, self.d)
