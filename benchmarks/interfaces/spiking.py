"""Recording spikes, playing them, and listed synapses as a matrix."""

import numpy as np
from scipy import sparse

import petapy
from interfaces import case

STEPS = 2000


def recorded(scale, variable, keep):
    """Integrate-and-fire neurons that are driven to fire regularly."""
    count, model = 1000 * scale, petapy.Model(nx=1000, ny=scale, dt=0.1)
    cell = {"tau": 20, "capacitance": 200, "Vrest": -60, "Vth": -50, "current": 200}
    model.add(petapy.ConductanceLIF, "E", valueV={"uniform": [-60, -50]}, **cell)

    def ours():
        recording = column.record("E", *variable[:1], **(variable[1] if variable else {}))
        column.step(STEPS)
        recording.stop()

    def by_hand():
        V, kept = np.linspace(-60, -50, count, dtype=np.float32), []
        for _ in range(STEPS):
            V += (-40 - V) * 0.005
            fired = np.flatnonzero(V > -50)
            V[fired] = -60
            kept.append(keep(V, fired))
        return np.concatenate(kept)

    with petapy.load(model) as column:
        yield ours, by_hand


@case("`record` of spikes", "10,000 neurons, 2,000 steps", "a loop of simpler neurons")
def record_spikes(scale):
    yield from recorded(scale, (), lambda V, fired: fired)


@case("`record` of `V`", "every tenth of 10,000 neurons, 2,000 steps", "a loop of simpler neurons")
def record_potentials(scale):
    yield from recorded(
        scale, ("V", {"neurons": np.arange(0, 1000 * scale, 10)}), lambda V, fired: V[::10].copy()
    )


@case(
    "`SpikeLayer.feed` and its steps",
    "a million spikes of 10,000 neurons, 2,000 steps",
    "sort, and fill each step",
)
def play_spikes(scale):
    random, count, model = np.random.default_rng(0), 1000 * scale, petapy.Model(nx=1000, ny=scale)
    times, neurons = random.uniform(0, STEPS, 100 * count), random.integers(count, size=100 * count)
    model.add(petapy.SpikeLayer, "S")

    def ours():
        with petapy.load(model) as column:
            column["S"].feed(times=times, neurons=neurons)
            column.step(STEPS)

    def by_hand():
        order = np.argsort(times)
        for fired in np.split(neurons[order], np.searchsorted(times[order], np.arange(1, STEPS))):
            np.bincount(fired, minlength=count)

    yield ours, by_hand


def wired(scale):
    model = petapy.Model(nx=1000, ny=2 * scale, dt=0.1)
    model.add(petapy.ConductanceLIF, "E")
    listed = {"probability": 0.1 / scale, "weight": {"uniform": [0, 1]}, "delay": 0.1}
    model.add(petapy.SparseConn, "C", pre="E", post="E", channelCode=0, **listed)
    return petapy.load(model)


@case("`SparseConn.matrix`", "4 million synapses", "SciPy, from lists")
def read_matrix(scale):
    with wired(scale) as column:
        lists = column["C"].matrix.tocoo()
        yield (
            lambda: column["C"].matrix.data,
            lambda: sparse.csr_array((lists.data, (lists.row, lists.col)), lists.shape).data,
        )


@case("Assigning `SparseConn.matrix`", "4 million synapses", "SciPy, from lists")
def assign_matrix(scale):
    with wired(scale) as column:
        lists = (column["C"].matrix * 0.5).tocoo()
        yield lambda: setattr(column["C"], "matrix", lists), lists.tocsc
