"""The network of stdp.py in Brian2's C++ standalone mode, on one thread. stdp.py runs this.

Its arguments are the network's numbers as JSON, where the traces are kept, and a folder with the inputs' spikes.
"""

import json
import sys
from pathlib import Path

import brian2 as b2
import numpy as np
from brian2 import ms

numbers, traces, folder = json.loads(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
b2.set_device("cpp_standalone", directory=str(folder / "build"))
b2.defaultclock.dt = 0.1 * ms
b2.seed(1)
# Conductances are in units of the leak, 10 nS.
top, a_plus, a_minus = (numbers[name] / 10 for name in ("strongest", "aPlus", "aMinus"))
# Row n has the step of each input's nth spike. Brian2 counts steps from 0.
steps = np.load(folder / "steps.npy") - 1
schedule = b2.TimedArray(steps.astype(float), dt=1 * b2.second)

source, source_reset = "fired : 1\ndue : 1\n", "fired += 1; due = schedule(fired * second, i)"
cell, reset = "dV/dt = (-74*mV - V - g*V) / (10*ms) : volt\ndg/dt = -g / (5*ms) : 1\n", "V = -60*mV"
if traces == "synapses":
    synapse = "w : 1\ndx/dt = -x / (20*ms) : 1 (event-driven)\ndy/dt = -y / (20*ms) : 1 (event-driven)"
    on_pre, on_post = "x += a_plus; w = clip(w + y, 0, top)", "y -= a_minus; w = clip(w + x, 0, top)"
else:
    source, source_reset = source + "drise/dt = -rise / (20*ms) : 1", source_reset + "; rise += a_plus"
    cell, reset = cell + "dfall/dt = -fall / (20*ms) : 1", reset + "; fall -= a_minus"
    synapse, on_pre, on_post = "w : 1", "w = clip(w + fall_post, 0, top)", "w = clip(w + rise_pre, 0, top)"

size = numbers["neurons"]
inputs = b2.NeuronGroup(size, source, threshold="t_in_timesteps == due", reset=source_reset, method="euler")
inputs.due = steps[0]
# So that a pair within one step potentiates.
inputs.resetter["spike"].when = "before_synapses"
cells = b2.NeuronGroup(size, cell, threshold="V > -54*mV", reset=reset, method="euler")
cells.V = "-74*mV + rand() * 20*mV"
synapses = b2.Synapses(inputs, cells, synapse, on_pre="g_post += w; " + on_pre, on_post=on_post)
synapses.connect(p=numbers["probability"])
synapses.w = "rand() * top"
monitor = b2.SpikeMonitor(cells, record=False)
b2.run(numbers["seconds"] * b2.second)
np.save(folder / "weights.npy", np.asarray(synapses.w[:] * 10, np.float32))
result = {"version": b2.__version__, "loop": b2.device._last_run_time, "spikes": int(monitor.num_spikes)}
print(json.dumps(result))
