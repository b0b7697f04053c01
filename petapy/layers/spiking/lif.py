"""The conductance-based leaky integrate-and-fire neuron."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from petapy.core.functions import SERIES_REACH, exprel_series
from petapy.core.quantities import computed, ever, fading, possibly
from petapy.core.schema import Real, Text, unread
from petapy.ir.expressions import multiply_add, polynomial, rarely
from petapy.layers.precision import as_stored
from petapy.layers.spiking.neuron import Neuron
from petapy.layers.spiking.noise import draw_events, with_noise

LARGEST_CONDUCTANCE = 10.0
# The conductances that channels 0, 1 and 2 feed.
KINDS = ("E", "I", "IB")
_METHODS = {"a": "arma", "b": "beginning", "o": "original"}
# About the root of float32's precision: nearer than this to its pole, arma's f2 is taken from its limit.
_NEAR_POLE = 3e-4


def _clipped(conductances: Sequence[Any]) -> list[Any]:
    return [np.minimum(conductance, LARGEST_CONDUCTANCE) for conductance in conductances]


def _chance(hertz: Any, dt: Any) -> Any:
    """Of a noise event in a step, rounded as in PetaVision."""
    return np.float32(0.001) * np.float32(dt) * np.minimum(hertz, 1000 / dt).astype(np.float32)


def _log_per_growth(a: Any, b: Any) -> Any:
    """log(r) / (r - 1) for r = a / b. Between 1/2 and 2 it is a series, since log(r) = 2 artanh(contrast)."""
    contrast, ratio = (a - b) / (a + b), a / b
    square = contrast * contrast
    series = polynomial(square, [1 / order for order in range(1, 15, 2)])
    return rarely(square > 1 / 9, np.log(ratio) / (ratio - 1), (1 - contrast) * series)


def _approach(time: Any) -> Any:
    """1 - exp(-time), to full precision however short the time."""
    return rarely(abs(time) > SERIES_REACH, 1 - np.exp(-time), time * exprel_series(-time))


class LIF(Neuron, petavision_streams=True):
    """A leaky integrate-and-fire neuron with three conductances, noise and a threshold that adapts."""

    channelIndices = unread(())
    channelCoefficients = unread(())
    method = Text("arma", "How V is integrated: arma, beginning or original.")
    Vrest = Real(-70.0, "The resting potential in mV, and V after a spike.")
    Vexc = Real(0.0, "The reversal potential of G_E, which channel 0 feeds.")
    Vinh = Real(-75.0, "The reversal potential of G_I, which channel 1 feeds.")
    VinhB = Real(-90.0, "The reversal potential of G_IB, which channel 2 feeds.")
    tau = Real(20.0, "The membrane time constant in ms.", above=0)
    tauE = Real(1.0, "The decay time of G_E.", at_least=0)
    tauI = Real(5.0, "The decay time of G_I.", at_least=0)
    tauIB = Real(10.0, "The decay time of G_IB.", at_least=0)
    VthRest = Real(-55.0, "The resting threshold.")
    tauVth = Real(10.0, "The time constant of the threshold's return.", at_least=0)
    deltaVth = Real(5.0, "The rise of the threshold at a spike.")
    deltaGIB = Real(1.0, "The rise of G_IB at a spike.")
    noiseAmpE = Real(0.0, "The largest noise event on G_E.")
    noiseAmpI = Real(0.0, "The largest noise event on G_I.")
    noiseAmpIB = Real(0.0, "The largest noise event on G_IB.")
    noiseFreqE = Real(250.0, "The rate of noise events on G_E, in Hz.")
    noiseFreqI = Real(250.0, "The rate of noise events on G_I.")
    noiseFreqIB = Real(250.0, "The rate of noise events on G_IB.")

    extra_state: ClassVar = {"Vth": "VthRest", "G_E": 0.0, "G_I": 0.0, "G_IB": 0.0}

    @cached_property
    def integration(self) -> str:
        chosen = _METHODS.get((self.method or "arma")[0])
        if chosen is None:
            raise self.mistake(f"method must be arma, beginning or original, not {self.method!r}", "method")
        if self.method not in ("", "before", chosen):
            self.warn(f"there is no method {self.method!r}; by its first letter, {chosen} is used", "method")
        elif chosen != "arma":
            self.warn(f"the method {chosen} is deprecated: arma is more accurate", "method")
        return chosen

    def link(self) -> None:
        super().link()
        _ = self.integration

    def check_values(self) -> None:
        most = 1000 / self.context.dt
        for name in (f"noiseFreq{kind}" for kind in KINDS):
            matters = self.given(name) or ever(getattr(self, name.replace("Freq", "Amp")) != 0)
            if matters and ever(getattr(self, name) > most):
                self.warn(f"{name} is lowered to one event in each step, {most:g} Hz", name)

    def may_change_slowly(self) -> bool:
        """Its variables are rounded in each step, as in PetaVision."""
        return False

    def equation(self, s: Any) -> None:
        s = as_stored(s)
        inputs = self._inputs(s)
        integrate = {"arma": self._arma, "beginning": self._beginning, "original": self._original}
        s.G_E, s.G_I, s.G_IB = integrate[self.integration](s, [s.G_E, s.G_I, s.G_IB], inputs)
        s.Vth = multiply_add(s.Vth - self.VthRest, self._decay(self.tauVth), self.VthRest)
        spikes = s.Vth < s.V
        s.A = spikes
        s.V = np.where(spikes, self.Vrest, s.V)
        s.Vth = multiply_add(s.A, self.deltaVth, s.Vth)
        s.G_IB = multiply_add(s.A, self.deltaGIB, s.G_IB)

    def _inputs(self, s: Any) -> list[Any]:
        """Each channel with its noise. The numbers are drawn even if the amplitude is 0."""
        chances = [computed(_chance, getattr(self, f"noiseFreq{kind}"), s.dt) for kind in KINDS]
        return [
            with_noise(getattr(s, f"G{channel}"), size, getattr(self, f"noiseAmp{KINDS[channel]}"))
            for channel, size in enumerate(draw_events(s, chances))
        ]

    def _decay(self, tau: Any) -> Any:
        return fading(self.context.dt, tau)

    def _decayed(self, conductances: Sequence[Any]) -> list[Any]:
        taus = (self.tauE, self.tauI, self.tauIB)
        return [conductance * self._decay(tau) for conductance, tau in zip(conductances, taus, strict=True)]

    def resting(self, s: Any) -> tuple[Any, Any]:
        """The conductance and the current of all but the three synaptic conductances."""
        return 1, self.Vrest

    def membrane(self, s: Any, conductances: Sequence[Any]) -> tuple[Any, Any]:
        """tau dV/dt = current - total V. Returns the total conductance and the current."""
        total, current = self.resting(s)
        for conductance, reversal in zip(conductances, (self.Vexc, self.Vinh, self.VinhB), strict=True):
            total = total + conductance
            current = multiply_add(conductance, reversal, current) if possibly(reversal) else current
        return total, current

    # Each method advances V, and returns the new conductances.

    def _original(self, s: Any, before: list[Any], inputs: list[Any]) -> list[Any]:
        """The conductances decay, rise, and are then held over the step."""
        held = _clipped([old + new for old, new in zip(self._decayed(before), inputs, strict=True)])
        total, current = self.membrane(s, held)
        steady = current / total
        s.V = steady + (s.V - steady) * np.exp(total * (-s.dt / self.tau))
        return held

    def _beginning(self, s: Any, before: list[Any], inputs: list[Any]) -> list[Any]:
        """The conductances rise, and decay during one step of Heun's method."""
        first = _clipped([old + new for old, new in zip(before, inputs, strict=True)])
        last = self._decayed(first)

        def change(potential: Any, conductances: list[Any]) -> Any:
            total, current = self.membrane(s, conductances)
            return (current - total * potential) * (s.dt / self.tau)

        predicted = change(s.V, first)
        s.V = s.V + (predicted + change(s.V + predicted, last)) * 0.5
        return last

    def _arma(self, s: Any, before: list[Any], inputs: list[Any]) -> list[Any]:
        """Exact if the time constant and the steady potential change linearly (van Hateren, 2005)."""
        unclipped = [old + new for old, new in zip(before, inputs, strict=True)]
        first = _clipped(unclipped)
        last = self._decayed(first)
        first_total, first_current = self.membrane(s, unclipped)
        last_total, last_current = self.membrane(s, last)
        closing_total = self.closing_total(last_total, first[2] - last[2])
        # The step in units of its first time constant, which then grows by first_total / closing_total.
        length = first_total * (s.dt / self.tau)
        slowing = _log_per_growth(first_total, closing_total)
        approach = _approach(length * slowing)  # 1 - f1
        pole = length + (first_total - closing_total) / closing_total
        f2 = rarely(abs(pole) < _NEAR_POLE, 1 - (1 - approach) * slowing, (length - approach) / pole)
        last_steady = last_current / last_total
        steady_fall = first_current / first_total - last_steady
        s.V = multiply_add(f2, steady_fall, multiply_add(approach, last_steady - s.V, s.V))
        return last

    def closing_total(self, last_total: Any, fall_of_ib: Any) -> Any:
        """The conductance that sets arma's last time constant. PetaVision's LIF leaves G_IB undecayed in it."""
        return last_total + fall_of_ib
