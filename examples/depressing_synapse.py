"""Send regular trains of spikes through a depressing synapse, and compare what arrives with the closed form.

Usage: python depressing_synapse.py [FIGURE.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import petapy

U, TAU, SPIKES, RATES = 0.5, 800, 10, np.array([2, 5, 20])
intervals = 1000 / RATES
times = intervals[:, None] * np.arange(1, SPIKES + 1)

model = petapy.Model(nx=1, ny=1, dt=1)
model.add(petapy.SpikeLayer, "Trains", nf=3)
model.add(petapy.HyPerLayer, "Input", nf=3, phase=1)
pairs = {"sources": [0, 1, 2], "targets": [0, 1, 2]}
model.add(petapy.DepressingConn, "TrainsToInput", channelCode=0, **pairs, weight=1, U=U, tauRecovery=TAU)

with petapy.load(model) as column:
    column["Trains"].feed(times=times.ravel(), neurons=np.repeat([0, 1, 2], SPIKES))
    received = column.record("Input", "V")
    column.step(int(times.max()))
    arrived = np.array([values[values != 0] for values in received.values[:, 0].T])

# From spike to spike, the resources approach their steady level by a constant factor.
remaining = np.exp(-intervals / TAU)[:, None]
steady = (1 - remaining) / (1 - (1 - U) * remaining)
theory = U * (steady + (1 - steady) * ((1 - U) * remaining) ** np.arange(SPIKES))
error = np.abs(arrived / theory - 1).max()
print(f"The largest relative difference from the closed form is {error:.1e}")

figure = Figure(figsize=(5, 2.8), layout="constrained")
plot, numbers = figure.subplots(), np.arange(1, SPIKES + 1)
plot.plot(numbers, theory.T, color="0.75", label=["closed form", None, None])
plot.set_prop_cycle(None)
plot.plot(numbers, arrived.T, "o", label=[f"{rate} Hz" for rate in RATES])
plot.set(xlabel="spike of the train", ylabel="what arrives, in weights", ylim=(0, None), xticks=numbers)
plot.legend()
picture = sys.argv[1] if len(sys.argv) > 1 else "depressing_synapse.png"
figure.savefig(picture, dpi=80)
print(f"Wrote {picture}")
