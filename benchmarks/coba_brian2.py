"""The network of configs/coba.yaml in Brian2's C++ standalone mode, on one thread. coba.py runs this.

Conductances are in units of the leak, 10 nS. Brian2 takes Euler steps, which cost less than petapy's exponential ones.
"""

import json
import sys

import brian2 as b2
from brian2 import ms, mV

seconds, folder = float(sys.argv[1]), sys.argv[2]
b2.set_device("cpp_standalone", directory=folder)
b2.defaultclock.dt = 0.1 * ms
b2.seed(1)

neurons = b2.NeuronGroup(
    4000,
    """
    dV/dt = (-60*mV + 20*mV - V + gE * (0*mV - V) + gI * (-80*mV - V)) / (20*ms) : volt (unless refractory)
    dgE/dt = -gE / (5*ms) : 1
    dgI/dt = -gI / (10*ms) : 1
    """,
    threshold="V > -50*mV",
    reset="V = -60*mV",
    refractory=5.1 * ms,  # Brian2 counts the step of the spike
    method="euler",
    namespace={"mV": mV, "ms": ms},
)
neurons.V = "-60*mV + rand() * 10*mV"
excitatory = b2.Synapses(neurons[:3200], neurons, on_pre="gE += 0.4", delay=0.1 * ms)
inhibitory = b2.Synapses(neurons[3200:], neurons, on_pre="gI += 5.1", delay=0.1 * ms)
excitatory.connect(p=0.02)
inhibitory.connect(p=0.02)
monitor = b2.SpikeMonitor(neurons)
b2.run(seconds * b2.second)
result = {"version": b2.__version__, "loop": b2.device._last_run_time, "spikes": int(monitor.num_spikes)}
print(json.dumps(result))
