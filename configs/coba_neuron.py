"""The neuron of coba.yaml."""

import numpy as np

from petapy.plugin import Neuron, Real


class COBA(Neuron):
    """Integrates and fires, with an excitatory conductance on channel 0 and an inhibitory one on channel 1."""

    tau = Real(20, "The membrane time constant in ms.", above=0)
    Vrest = Real(-60, "The resting potential in mV, and V after a spike.")
    Vth = Real(-50, "The threshold.")
    drive = Real(20, "A constant input, in mV.")
    refractory = Real(5, "The time from a spike until V moves again.", at_least=0)
    Vexc, tauE = Real(0, "Excitatory reversal potential."), Real(5, "Excitatory decay time.", above=0)
    Vinh, tauI = Real(-80, "Inhibitory reversal potential."), Real(10, "Inhibitory decay time.", above=0)

    extra_state = {"gE": 0, "gI": 0, "wait": 0}  # noqa: RUF012

    def equation(self, s):
        gE, gI = s.gE + s.G0, s.gI + s.G1
        current = self.Vrest + self.drive - s.V + gE * (self.Vexc - s.V) + gI * (self.Vinh - s.V)
        V = np.where(s.wait > 0, s.V, s.V + current * (s.dt / self.tau))
        fires = self.Vth < V
        s.A, s.V = fires, np.where(fires, self.Vrest, V)
        s.wait = np.where(fires, round(self.refractory / s.dt) - 1, np.maximum(s.wait - 1, 0))
        s.gE, s.gI = gE * (1 - s.dt / self.tauE), gI * (1 - s.dt / self.tauI)
