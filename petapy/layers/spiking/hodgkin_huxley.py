"""The squid axon of Hodgkin and Huxley (1952), at 6.3 °C."""

from typing import Any, ClassVar

import numpy as np

from petapy.core.functions import exprel
from petapy.core.quantities import computed
from petapy.core.schema import Derived, Real
from petapy.layers.spiking.cell import Cell

# In ms. The upstroke of a spike takes only a few such steps.
_LONGEST_STEP = 0.1
# In ms: the gate h, at rest.
_SLOWEST_GATE = 8.6


def _rates(v: Any) -> dict[str, tuple[Any, Any]]:
    """How often each kind of gate opens and closes in a ms, at v mV above rest."""
    return {
        "m": (1 / exprel(2.5 - 0.1 * v), 4 * np.exp(v * (-1 / 18))),
        "h": (0.07 * np.exp(v * (-1 / 20)), 1 / (np.exp(3 - 0.1 * v) + 1)),
        "n": (0.1 / exprel(1 - 0.1 * v), 0.125 * np.exp(v * (-1 / 80))),
    }


class HodgkinHuxley(Cell):
    """A cell with sodium, potassium and leak channels. The defaults are those of 10,000 µm² of squid axon."""

    capacitance = Real(100.0, Cell.capacitance.help, above=0)
    Vrest = Real(-65.0, "The potential from which the gates' rates are measured.")
    Vth = Real(-20.0, "A spike counts when V rises through this.")
    gNa = Real(12000.0, "The sodium conductance in nS, with all gates open.", at_least=0)
    gK = Real(3600.0, "The potassium conductance.", at_least=0)
    gLeak = Real(30.0, "The leak conductance.", at_least=0)
    VNa = Real(Derived("Vrest + 115", lambda cell: cell.Vrest + 115), "The reversal potential of sodium.")
    VK = Real(Derived("Vrest - 12", lambda cell: cell.Vrest - 12), "That of potassium.")
    Vleak = Real(Derived("Vrest + 10.6", lambda cell: cell.Vrest + 10.6), "That of the leak.")

    extra_state: ClassVar = {**Cell.extra_state, "m": 0.0, "h": 0.0, "n": 0.0}

    def link(self) -> None:
        super().link()
        if (dt := self.context.dt) > _LONGEST_STEP:
            raise self.mistake(
                f"steps of {dt:g} ms cannot follow its spikes. Set dt to {_LONGEST_STEP} or less"
            )

    def time_constants(self) -> list[Any]:
        return [*super().time_constants(), _SLOWEST_GATE, computed(np.divide, self.capacitance, self.gLeak)]

    def start(self, s: Any) -> None:
        for name, (opening, closing) in _rates(s.V - self.Vrest).items():
            setattr(s, name, opening / (opening + closing))

    def equation(self, s: Any) -> None:
        """The gates are half a step behind V. So each is advanced with the other's value in mid-step."""
        for name, (opening, closing) in _rates(s.V - self.Vrest).items():
            gate, total = getattr(s, name), opening + closing
            setattr(s, name, gate + (opening - total * gate) * (s.dt * exprel(total * -s.dt)))
        inflow, sodium, potassium = self.inflow(s), self.gNa * s.m**2 * s.m * s.h, self.gK * (s.n**2) ** 2
        own = sodium * (self.VNa - s.V) + potassium * (self.VK - s.V) + self.gLeak * (self.Vleak - s.V)
        conductance = sodium + potassium + self.gLeak + inflow.conductance
        V = inflow.after_jump(self.charged(s.V, inflow.total(s.V, own), conductance, s.dt))
        s.A, s.V = (self.Vth > s.V) & (self.Vth <= V), V
