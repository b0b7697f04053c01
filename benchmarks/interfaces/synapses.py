"""Wiring listed synapses in each way, and the shipped types of synapse."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

import petapy
from interfaces import case

DEGREE, RADIUS, STEPS, RATE = 100, 4, 500, 0.004
SIZE = "4 million synapses"


def sheet(scale, kind=petapy.SparseConn, pre="A", **wiring):
    model = petapy.Model(nx=200, ny=20 * scale, dt=0.1)
    model.add(petapy.CurrentLIF, "A")
    model.add(kind, "C", pre=pre, post="A", channelCode=0, **wiring)
    return model


def loading(scale, **wiring):
    def ours():
        with petapy.load(sheet(scale, **wiring)) as column:
            column.step()

    return ours


def chosen_rows(count):
    random = np.random.default_rng(0)
    others = np.concatenate([random.choice(count, DEGREE, replace=False) for _ in range(count)])
    starts = np.arange(count + 1) * DEGREE
    return sparse.csr_array((np.ones(len(others), np.float32), others, starts), (count, count))


@case("Wiring by `probability`", SIZE, "`scipy.sparse.random_array`")
def by_probability(scale):
    count = 4000 * scale
    draw = partial(sparse.random_array, (count, count), density=DEGREE / count, format="csr", rng=0)
    yield loading(scale, probability=DEGREE / count, weight={"uniform": [0, 1]}), draw


@case("Wiring by `inDegree`", SIZE, "`choice` for each neuron")
def by_in_degree(scale):
    yield loading(scale, inDegree=DEGREE, weight=1), lambda: chosen_rows(4000 * scale).T.tocsr()


@case("Wiring by `outDegree`", SIZE, "`choice` for each neuron")
def by_out_degree(scale):
    yield loading(scale, outDegree=DEGREE, weight=1), lambda: chosen_rows(4000 * scale)


@case("Wiring by `numSynapses`", SIZE, "SciPy, from random lists")
def by_total(scale):
    count, total = 4000 * scale, 4000 * scale * DEGREE

    def by_hand():
        ends = np.random.default_rng(0).integers(count, size=(2, total))
        sparse.csr_array((np.ones(total, np.float32), ends), (count, count))

    yield loading(scale, numSynapses=total, weight=1), by_hand


@case("Wiring by distance", SIZE, "a k-d tree, out to four radii")
def by_distance(scale):
    def by_hand():
        tree = KDTree(np.argwhere(np.ones((20 * scale, 200))), boxsize=(20 * scale, 200))
        near = tree.sparse_distance_matrix(tree, 4 * RADIUS, output_type="ndarray")
        kept = near[np.random.default_rng(0).random(len(near)) < np.exp(-((near["v"] / RADIUS) ** 2) / 2)]
        sparse.csr_array((np.ones(len(kept), np.float32), (kept["i"], kept["j"])))

    falling = {"falloff": "gaussian", "radius": RADIUS, "wrapAround": True}
    yield loading(scale, probability=1, weight=1, **falling), by_hand


def random_lists(scale):
    random, total = np.random.default_rng(0), 4000 * scale * DEGREE
    ends = random.integers(4000 * scale, size=(2, total))
    return ends, random.random(total), random.integers(1, 30, total) / 10


@case("Wiring from arrays", f"{SIZE} with weights and delays", "SciPy, from lists")
def from_arrays(scale):
    ends, weights, delays = random_lists(scale)
    yield (
        loading(scale, sources=ends[0], targets=ends[1], weight=weights, delay=delays),
        lambda: [sparse.csr_array((values, ends)) for values in (weights, delays)],
    )


@case("Wiring from `synapseFile` and `delayFile`", SIZE, "`load_npz`")
def from_files(scale):
    (ends, *columns), files = random_lists(scale), {"synapseFile": "w.npz", "delayFile": "d.npz"}
    for name, values in zip(files.values(), columns, strict=True):
        sparse.save_npz(name, sparse.csr_array((values, ends), (4000 * scale,) * 2))
    yield loading(scale, **files), lambda: list(map(sparse.load_npz, files.values()))


def stepping(scale, kind, one_step, **parameters):
    """Random spikes reach cells through such synapses. The plain side only has the synapses, and no delays."""
    count, random = 4000 * scale, np.random.default_rng(0)
    model = sheet(scale, kind, "Input", inDegree=DEGREE, weight=0.5, delay=[1, 2], **parameters)
    model.add(petapy.Retina, "Input", backgroundRate=RATE * 1e4, refractoryPeriod=0, absRefractoryPeriod=0)
    targets = random.integers(count, size=(count, DEGREE))
    state = {"W": np.full(targets.shape, 0.5, np.float32), "x": np.ones(count), "u": np.zeros(count)}
    state["eligibility"] = np.zeros(targets.shape)

    def by_hand():
        for _ in range(STEPS):
            fired = np.flatnonzero(random.random(count, np.float32) < RATE)
            sent = one_step(fired, targets[fired], **state)
            np.bincount(targets[fired].ravel(), sent.ravel(), count)

    with petapy.load(model) as column:
        yield lambda: column.step(STEPS), by_hand


def facilitate(fired, reached, W, x, u, eligibility):
    x += (1 - x) * 0.001
    u *= 0.9999
    u[fired] += 0.1 * (1 - u[fired])
    used = u[fired] * x[fired]
    x[fired] -= used
    return W[fired] * used[:, None]


def depress(fired, reached, W, x, u, eligibility):
    x += (1 - x) * 0.000125
    x[fired] /= 2
    return W[fired] * x[fired, None]


def reward(fired, reached, W, x, u, eligibility):
    """Only the half of the rule that acts at pre spikes."""
    x *= 0.995
    eligibility *= 0.9999
    eligibility[fired] -= 0.001 * x[reached]
    np.clip(W + 0.01 * eligibility, 0, 1, out=W)
    return W[fired]


@case("`DepressingConn`", f"{SIZE}, {STEPS} steps at 40 Hz", "a loop over the steps")
def depressing(scale):
    yield from stepping(scale, petapy.DepressingConn, depress)


@case("`FacilitatingConn`", f"{SIZE}, {STEPS} steps at 40 Hz", "a loop over the steps")
def facilitating(scale):
    yield from stepping(scale, petapy.FacilitatingConn, facilitate)


@case("`RewardSTDPConn`", f"{SIZE}, {STEPS} steps that are all rewarded", "a loop over the steps")
def rewarded(scale):
    rule = {"aPlus": 0.001, "aMinus": 0.001, "maxWeight": 1, "reward": 0.01}
    yield from stepping(scale, petapy.RewardSTDPConn, reward, **rule)
