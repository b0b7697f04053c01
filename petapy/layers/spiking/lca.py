"""A sparse code in spikes."""

from typing import Any, ClassVar

import numpy as np

from petapy.core.quantities import fading
from petapy.core.schema import REQUIRED, Derived, Flag, Real
from petapy.ir.expressions import multiply_add
from petapy.layers.spiking.neuron import Neuron

# In spikes. Without a floor, V would fall for as long as a neuron is silent, and it would answer a new input late.
_LOWEST_V = -4.0


class SpikingLCALayer(Neuron):
    """Wired like a HyPerLCALayer, it sends spikes whose mean converges to the non-negative sparse code.

    The current u relaxes as an LCA's V does. V adds up what u has above VThresh, and pays it out in spikes. So in the
    mean the input of a neuron that fires is VThresh, and that of a silent one is less: the conditions of the optimum.
    """

    sparseLayer = Flag(True, "Most activity is zero: write sparse frames.")
    VThresh = Real(REQUIRED, "The weight of the code's sum in the energy. Higher is sparser.", above=0)
    timeConstantTau = Real(REQUIRED, "The time constant of the current u.", above=0)
    spikeValue = Real(
        Derived("8 VThresh", lambda layer: 8 * layer.VThresh),
        "The activity of one spike. A neuron sends several in a step if its coefficient is higher.",
        above=0,
    )
    averagingTime = Real(
        Derived("4 timeConstantTau", lambda layer: 4 * layer.timeConstantTau),
        "The time constant with which the variable `code` follows the activity.",
        at_least=0,
    )

    extra_state: ClassVar = {"u": 0.0, "code": 0.0}
    starts_at_rest = True
    resting_potential = 0.0

    def time_constants(self) -> list[Any]:
        return [self.timeConstantTau, self.averagingTime]

    def equation(self, s: Any) -> None:
        s.u = multiply_add(s.G + s.A - s.u, 1 - fading(s.dt, self.timeConstantTau), s.u)
        V = multiply_add(s.u - self.VThresh, 1 / self.spikeValue, s.V)
        spikes = np.maximum(np.floor(V), 0)
        s.A, s.V = spikes * self.spikeValue, np.maximum(V - spikes, _LOWEST_V)
        s.code = multiply_add(s.A - s.code, 1 - fading(s.dt, self.averagingTime), s.code)
