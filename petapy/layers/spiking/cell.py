"""What the standard cells share: a membrane, two kinds of synapse, and a drive. Units are ms, mV, pA, pF and nS."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from petapy.core.draws import poisson
from petapy.core.functions import exprel
from petapy.core.quantities import computed, ever, fading, possibly
from petapy.core.schema import Choice, Derived, Flag, Real, equals, unread
from petapy.ir.expressions import multiply_add
from petapy.layers.spiking.neuron import Neuron

_DECAYING = equals("synapseType", "exponential", "conductance")
_CONDUCTING = equals("synapseType", "conductance")


def synapse_type(default: str, *others: str) -> Choice:
    """The declaration of `synapseType`."""
    meanings = {
        "exponential": "a current in pA that decays",
        "conductance": "a conductance in nS that decays",
        "instant": "a jump of V in mV",
    }
    kinds = [default, *others]
    listed = "; ".join(f"with {kind}, {meanings[kind]}" for kind in kinds)
    return Choice(default, f"What a weight is: {listed}.", of=kinds)


class Inflow(NamedTuple):
    """All that reaches a cell from outside in one step."""

    # Given V and the cell's own current, the whole current, averaged over the step.
    total: Callable[[Any, Any], Any]
    # By how much the synapses' current falls for each mV that V rises.
    conductance: Any
    # In mV, at the end of the step. None unless synapses are instant.
    jump: Any = None

    def after_jump(self, V: Any) -> Any:
        return V if self.jump is None else V + self.jump


class Cell(Neuron, abstract=True):
    """Channel 0 and the Poisson drive excite, and channel 1 inhibits. Input counts from the start of its step."""

    channelIndices = unread(())
    channelCoefficients = unread(())
    sparseLayer = Flag(True, "Most activity is zero: write sparse frames.")
    capacitance = Real(250.0, "The membrane's capacitance in pF.", above=0)
    Vrest = Real(-65.0, "The resting potential in mV.")
    current = Real(0.0, "An injected current in pA.")
    poissonRate = Real(0.0, "The total rate in Hz of the random spikes that each cell receives.", at_least=0)
    poissonWeight = Real(1.0, "The weight of each of those spikes, as on channel 0.")
    synapseType = synapse_type("conductance", "exponential", "instant")
    tauE = Real(2.0, "The decay time in ms of input on channel 0.", above=0, when=_DECAYING)
    tauI = Real(Derived("tauE", lambda cell: cell.tauE), "That on channel 1.", above=0, when=_DECAYING)
    Vexc = Real(0.0, "The reversal potential of channel 0.", when=_CONDUCTING)
    Vinh = Real(-80.0, "The reversal potential of channel 1.", when=_CONDUCTING)

    extra_state: ClassVar = {"synE": 0.0, "synI": 0.0}
    starts_at_rest = True

    @property
    def resting_potential(self) -> Any:
        return self.Vrest

    def link(self) -> None:
        super().link()
        if self.triggerLayerName and self.triggerBehavior == "updateOnlyOnTrigger":
            self.report(
                "between triggers the cell would stand still, and send its last spike again in every step. "
                "Remove triggerLayerName, or set triggerBehavior to resetStateOnTrigger",
                "triggerLayerName",
            )

    def check_values(self) -> None:
        if self.synapseType == "conductance" and ever(self.poissonWeight < 0):
            self.report("poissonWeight is a conductance here, and must not be negative", "poissonWeight")

    def time_constants(self) -> list[Any]:
        return [] if self.synapseType == "instant" else [self.tauE, self.tauI]

    def mean_share(self, tau: Any) -> Any:
        """The steady input that does in one step what a decaying input does, if that starts at 1."""
        return exprel(-self.context.dt / tau)

    def inflow(self, s: Any) -> Inflow:
        """Take in this step's input, and let the synapses decay."""
        is_instant = self.synapseType == "instant"
        excitation, inhibition = (s.G0, s.G1) if is_instant else (s.synE + s.G0, s.synI + s.G1)
        if possibly(self.poissonRate):
            arrivals = poisson(s, self.poissonRate * (s.dt / 1000))
            excitation = multiply_add(arrivals, self.poissonWeight, excitation)
        if is_instant:
            return Inflow(lambda V, own: own + self.current, 0.0, excitation - inhibition)
        s.synE, s.synI = excitation * fading(s.dt, self.tauE), inhibition * fading(s.dt, self.tauI)
        share_e, share_i = self.mean_share(self.tauE), self.mean_share(self.tauI)
        gE, gI = excitation * share_e, inhibition * share_i

        # Excitation is added last, because the drive takes longest to come.
        def with_currents(V: Any, own: Any) -> Any:
            return multiply_add(excitation, share_e, multiply_add(inhibition, -share_i, own + self.current))

        def with_conductances(V: Any, own: Any) -> Any:
            return multiply_add(gE, self.Vexc - V, multiply_add(gI, self.Vinh - V, own + self.current))

        if self.synapseType == "conductance":
            return Inflow(with_conductances, gE + gI)
        return Inflow(with_currents, 0.0)

    def charged(self, V: Any, current: Any, conductance: Any, time: float) -> Any:
        """V after a time, if the current falls by the conductance for each mV that V rises. It is exact."""
        per_current = time / self.capacitance
        return multiply_add(current, per_current * exprel(conductance * -per_current), V)


class ResettingCell(Cell, abstract=True):
    """After a spike, V is held at Vreset for the refractory period. The synapses go on."""

    Vreset = Real(Derived("Vrest", lambda cell: cell.Vrest), "V after a spike.")
    Vth = Real(-50.0, "The threshold.")
    refractoryPeriod = Real(0.0, "How long V stays at Vreset, in ms. It is rounded to steps.", at_least=0)

    extra_state: ClassVar = {**Cell.extra_state, "heldSteps": 0.0}
    # The parameter at which a spike counts.
    spike_level: ClassVar[str] = "Vth"

    def check_values(self) -> None:
        super().check_values()
        if ever(self.Vreset >= getattr(self, self.spike_level)):
            blamed = next((name for name in ("Vreset", "Vrest") if self.given(name)), self.spike_level)
            self.report(
                f"Vreset must be below {self.spike_level}, or the cell would never stop firing", blamed
            )

    def fire(self, s: Any, V: Any) -> Any:
        """End the step, given where V would go if it is not held. Returns who spikes."""
        is_held = s.heldSteps > 0
        V = np.where(is_held, s.V, V)
        spikes = getattr(self, self.spike_level) <= V
        s.A, s.V = spikes, np.where(spikes, self.Vreset, V)
        s.heldSteps = np.where(spikes, computed(np.rint, self.refractoryPeriod / s.dt), s.heldSteps - is_held)
        return spikes
