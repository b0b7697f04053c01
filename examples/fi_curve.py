"""Give each neuron of one layer its own current, and compare the rates with theory.

Usage: python fi_curve.py [FIGURE.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import petapy

TAU, CAPACITANCE, REST, THRESHOLD, REFRACTORY = 10, 250, -65, -50, 2  # ms, pF, mV, mV, ms
currents = np.linspace(0, 1200, 41)  # pA

model = petapy.Model(nx=1, ny=1, dt=0.1)
model.add(
    petapy.CurrentLIF,
    "Cells",
    nf=len(currents),
    current=currents,
    tau=TAU,
    capacitance=CAPACITANCE,
    Vrest=REST,
    Vth=THRESHOLD,
    refractoryPeriod=REFRACTORY,
)
with petapy.load(model) as column:
    spikes = column.record("Cells")
    column.step(20_000)
rates = spikes.rates().ravel()


def theory(current):
    """In Hz. V climbs from rest towards its steady value, until it meets the threshold."""
    steady, gap = current * TAU / CAPACITANCE, THRESHOLD - REST
    fires = steady > gap
    return fires * 1000 / (REFRACTORY - TAU * np.log(1 - gap / np.where(fires, steady, 2 * gap)))


print(f"The rates are within {abs(rates - theory(currents)).max():.1f} Hz of theory")

figure = Figure(figsize=(5, 3), layout="constrained")
plot, fine = figure.subplots(), np.linspace(0, 1200, 2000)
plot.plot(fine, theory(fine), color="0.6", label="theory")
plot.plot(currents, rates, ".", label="CurrentLIF")
plot.set(xlabel="current (pA)", ylabel="rate (Hz)")
plot.legend()
picture = sys.argv[1] if len(sys.argv) > 1 else "fi_curve.png"
figure.savefig(picture, dpi=80)
print(f"Wrote {picture}")
