"""Reward a cell half a second after it has answered one of its 100 inputs. That input's synapse wins.

The cell cannot know what the reward is for, but the right synapse is the only one that is eligible every time.
Usage: python rewarded_synapse.py [FIGURE.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import petapy

SECONDS, CHOSEN, WINDOW, STRONGEST = 150, 0, 10, 6

model = petapy.Model(nx=1, ny=1, dt=1, randomSeed=1)
model.add(petapy.Retina, "Inputs", nf=100, backgroundRate=2, refractoryPeriod=0, absRefractoryPeriod=0)
model.add(petapy.CurrentLIF, "Cell", phase=1, synapseType="instant", poissonRate=800, poissonWeight=1)
rule = {"aPlus": 0.2, "aMinus": 0.2, "tauEligibility": 1000, "maxWeight": STRONGEST}
model.add(petapy.RewardSTDPConn, "InputsToCell", channelCode=0, probability=1, weight=1, **rule)

with petapy.load(model) as column:
    synapses, inputs, answers = column["InputsToCell"], column.record("Inputs"), column.record("Cell")
    history, usual = [synapses.matrix.data], 0.0
    for half_second in range(2 * SECONDS):
        column.step(499)
        # The half second before this one earns the reward.
        earlier = (column.time - 999, column.time - 499)
        gaps = answers.between(*earlier).times - inputs.between(*earlier).train(CHOSEN)[:, None]
        earned = np.count_nonzero((gaps >= 0) & (gaps <= WINDOW))
        # Only what exceeds the usual reward teaches, or all busy synapses would grow.
        synapses.reward, usual = earned - usual, usual + (earned - usual) / 20
        column.step()
        synapses.reward = 0
        if half_second % 10 == 9:
            history.append(synapses.matrix.data)

weights = np.array(history)
chosen, others = weights[:, CHOSEN], np.delete(weights, CHOSEN, axis=1)
print(f"The rewarded weight ends at {chosen[-1]:.2f} mV")
print(f"The others have a mean of {others[-1].mean():.2f} mV, and reach {others[-1].max():.2f} mV")

figure = Figure(figsize=(5, 2.8), layout="constrained")
plot, seconds = figure.subplots(), np.linspace(0, SECONDS, len(weights))
plot.plot(seconds, others, color="0.75", linewidth=0.5, label=["the other 99", *[None] * 98])
plot.plot(seconds, chosen, color="C3", linewidth=2, label="rewarded")
plot.set(xlabel="time, s", ylabel="weight, mV")
plot.legend()
picture = sys.argv[1] if len(sys.argv) > 1 else "rewarded_synapse.png"
figure.savefig(picture, dpi=80)
print(f"Wrote {picture}")
