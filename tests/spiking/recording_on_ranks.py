"""Run under MPI: a program feeds spikes and records. Each rank saves what it got."""

import sys

import numpy as np

import petapy

# For two ranks: nbatch, and the kind of connection.
SPLITS = {"batch": (2, "patches"), "space": (1, "patches"), "neuron": (1, "listed")}


def recorded(split, folder, mpi):
    (nbatch, kind), random = SPLITS[split], np.random.default_rng(0)
    model = petapy.Model(nx=4 if kind == "patches" else 5, ny=3, nbatch=nbatch, dt=0.5, randomSeed=1234567890)
    model.add(petapy.SpikeLayer, "S", nf=3)
    model.add(petapy.CurrentLIF, "E", nf=3, phase=1)
    if kind == "patches":
        weights = {"weightInitType": "UniformWeight", "weightInit": 64, "normalizeMethod": "none"}
        model.add(petapy.HyPerConn, "SToE", channelCode=0, nxp=3, nyp=3, plasticityFlag=False, **weights)
    else:
        model.add(petapy.SparseConn, "SToE", channelCode=0, inDegree=20, weight=64, delay=2)
    model.add(petapy.StateProbe, "P", targetLayer="E", neurons=[35, 0, 18], every=2)
    with petapy.load(model, backend="numpy", mpi=mpi, output=folder) as column:
        lists = {"times": 30 * random.random(900), "neurons": random.integers(36, size=900)}
        column["S"].feed(**lists, elements=random.integers(nbatch, size=900))
        given, fired = (column.record(name, element=nbatch - 1) for name in "SE")
        traces = [column.record("E", "V", neurons=neurons, every=3) for neurons in ([30, 2, 9], [1])]
        column.step(60)
    return [given.times, given.neurons, fired.times, fired.neurons, *(trace.values for trace in traces)]


if __name__ == "__main__":
    from mpi4py import MPI

    for name in SPLITS:
        arrays = recorded(name, f"{sys.argv[1]}/{name}", mpi=True)
        np.savez(f"{sys.argv[1]}/{name}{MPI.COMM_WORLD.rank}", *arrays)
