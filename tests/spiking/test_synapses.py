"""Synapse types of a user's own, against a simulation of each synapse by itself."""

import logging
import math

import numpy as np
import pytest

import petapy
from petapy.errors import ModelError
from petapy.plugin import Decaying, Synapse
from tests.spiking.synapse_types import Everything, Listener
from tests.support.spiking import POISSON

STEPS, BATCH, DT = 40, 2, 0.5
RANDOM = np.random.default_rng(1)
# Some pairs repeat, and the delays fill more than one word of the directory.
SOURCES, TARGETS = np.sort(RANDOM.integers(7, size=40)), RANDOM.integers(5, size=40)
DELAYS, WEIGHTS = RANDOM.choice([2, 3, 5, 35], size=40), RANDOM.uniform(0.2, 0.8, 40)


def network(kind=Everything, post_phase=1, rewarded=5, **parameters):
    model = petapy.Model(nx=1, ny=1, nbatch=BATCH, dt=DT, randomSeed=1234567890)
    model.add(Listener, "Pre", nf=7)
    model.add(Listener, "Post", nf=5, phase=post_phase)
    model.add(petapy.Retina, "Reward", nf=rewarded, backgroundRate=300, **POISSON)
    model.add(petapy.SparseConn, "RewardToPre", channelCode=0, probability=0.5, weight=1)
    listed = {"sources": SOURCES, "targets": TARGETS, "delay": DELAYS * DT, "weight": WEIGHTS}
    model.add(kind, "PreToPost", channelCode=0, **listed | {"rewardLayerName": "Reward"} | parameters)
    return model


class Reference:
    """Every synapse has all variables, and they decay in every step."""

    def __init__(self, lags):
        self.lags, self.weights, self.spikes = lags, WEIGHTS.copy(), []
        first = {"x": 0.5, "count": 2, "y": 0, "tag": 0.3, "last": -1}
        self.state = [[dict(first) for _ in WEIGHTS] for _ in range(BATCH)]

    def step(self, column, tau=6.0, habit=0.0, learns=True):
        """Takes the neurons from the step that the column has just made. Gives the post layer's input."""
        pre_v, post_v, fired, rewards = (
            x.reshape(BATCH, -1).astype(float)
            for x in (column["Pre"].V, column["Post"].V, column["Post"].activity, column["Reward"].activity)
        )
        self.spikes.append(column["Pre"].activity.reshape(BATCH, -1).astype(float))
        received, before, rate = np.zeros((BATCH, 5)), self.weights.copy(), float(learns)
        for n, (pre, post, lag) in enumerate(zip(SOURCES, TARGETS, self.lags, strict=True)):
            own = [(b, self.state[b][n], np.broadcast_to(rewards[b], 5)[post]) for b in range(BATCH)]
            # A pre neuron's variables begin to decay when the first spike could arrive at any synapse.
            age = len(self.spikes) - lag + self.lags.min()
            for b, s, _ in own:
                s["x"] = 1 + (s["x"] - 1) * math.exp(-DT / 4 * (age > 0))
                s["y"] *= math.exp(-DT / tau)
                s["tag"] = 0.3 + (s["tag"] - 0.3) * math.exp(-DT / tau)
                if len(self.spikes) > lag and (spike := self.spikes[-1 - lag][b, pre]):
                    s["x"], s["count"] = s["x"] * 0.7, s["count"] + spike
                    received[b, post] += spike * (before[n] * s["x"] + s["tag"] * s["y"] + 0.01 * s["count"])
                    s["tag"] += 0.1 * s["y"] * spike + 0.01 * (column.time - s["last"])
                    s["last"] = column.time
                    self.weights[n] -= rate * (0.02 * s["y"] + 0.01 * pre_v[b, pre])
            for b, s, reward in own:
                if fired[b, post]:
                    change = 0.02 * s["x"] * s["tag"] + 0.001 * s["count"] * s["y"]
                    self.weights[n] += rate * (change + 0.01 * post_v[b, post] * reward)
                    s["y"] += 0.2 * fired[b, post] + 0.1 * math.tanh(post_v[b, post])
            for _, s, reward in own:
                if reward:
                    self.weights[n] += rate * (0.05 * reward * s["tag"] * s["y"] + habit * s["x"])
                    s["tag"] /= 2
        return received

    def follow(self, column, steps, **how):
        for _ in range(steps):
            column.step()
            np.testing.assert_allclose(column["Post"].V[:, 0, 0], self.step(column, **how), atol=2e-5)
        np.testing.assert_allclose(column["PreToPost"].matrix.toarray(), by_pair(self.weights), atol=2e-5)
        for matrix, states in zip(column["PreToPost"].variable("tag"), self.state, strict=True):
            np.testing.assert_allclose(matrix.toarray(), by_pair([s["tag"] for s in states]), rtol=1e-11)


def by_pair(values):
    matrix = np.zeros((7, 5))
    np.add.at(matrix, (SOURCES, TARGETS), values)
    return matrix


@pytest.mark.parametrize(("post_phase", "rewarded", "habit"), [(1, 5, 0.01), (0, 1, 0), (1, 1, 0.01)])
def test_every_kind_of_variable_and_event(post_phase, rewarded, habit, backend_name):
    with petapy.load(network(Everything, post_phase, rewarded, habit=habit), backend=backend_name) as column:
        Reference(DELAYS + 1 - post_phase).follow(column, STEPS + 15, habit=habit)


def test_a_time_constant_can_change_between_events():
    reference = Reference(DELAYS)
    with petapy.load(network(), backend="numpy") as column:
        reference.follow(column, 10)
        column["PreToPost"].tau = 1.5
        reference.follow(column, 10, tau=1.5)


@pytest.mark.parametrize("at_restart", [False, True])
def test_only_the_weights_rest_in_a_warm_up(at_restart, tmp_path):
    reference, model = Reference(DELAYS + 1), network(post_phase=0, plasticityFlag=False)
    with petapy.load(model, backend="numpy") as column:
        reference.follow(column, 12, learns=False)
        column.checkpoint(tmp_path / "warm")
        if not at_restart:
            for learns in (True, False, True):
                column["PreToPost"].plasticityFlag = learns
                reference.follow(column, 6, learns=learns)
            return
    options = {"restart": tmp_path / "warm", "set": {"PreToPost.plasticityFlag": True}}
    with petapy.load(model, backend="numpy", **options) as column:
        reference.follow(column, 12)


def test_a_restart_keeps_every_bit(backend_name, tmp_path):
    def outcome(column):
        column.step(25)
        link = column["PreToPost"]
        return [link.matrix.data, link.variable("tag")[1].data, link.variable("x"), link.variable("y")]

    with petapy.load(network(post_phase=0), backend=backend_name) as column:
        column.step(23)
        column.checkpoint(tmp_path / "saved")
        whole = outcome(column)
    with petapy.load(network(post_phase=0), backend=backend_name, restart=tmp_path / "saved") as column:
        np.testing.assert_equal(outcome(column), whole)


@pytest.mark.parametrize("rewarded", [1, 45])
def test_long_runs_of_synapses_agree_with_numpy(rewarded):
    """The CPU takes those a vector at a time."""

    def outcome(backend):
        model = petapy.Model(nx=1, ny=1, nbatch=2, randomSeed=1234567890)
        model.add(Listener, "Pre", nf=45)
        model.add(Listener, "Post", nf=45, phase=1)
        model.add(petapy.Retina, "Reward", nf=rewarded, backgroundRate=300, **POISSON)
        wiring = {"numSynapses": 3000, "weight": 1e-3, "delay": [0, 1, 3]}
        model.add(Everything, "PreToPost", channelCode=0, rewardLayerName="Reward", **wiring)
        with petapy.load(model, backend=backend) as column:
            column.step(12)
            return column["PreToPost"].matrix.data, column["PreToPost"].variable("tag")[1].data

    found, wanted = outcome("cpu"), outcome("numpy")
    assert np.ptp(wanted[0]) > 0.01
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.slow
def test_threads_change_no_bit():
    def outcome(threads):
        model = petapy.Model(nx=1, ny=1, nbatch=2, randomSeed=1234567890)
        model.add(Listener, "Pre", nf=2100)
        model.add(Listener, "Post", nf=2100, phase=1)
        wiring = {"inDegree": 2050, "weight": 1e-4, "delay": [1, 2]}
        model.add(Everything, "PreToPost", channelCode=0, **wiring, reward=1e-3)
        with petapy.load(model, backend="cpu", threads=threads) as column:
            column.step(4)
            return column["PreToPost"].matrix.data, column["Post"].V

    np.testing.assert_equal(outcome(1), outcome(2))


@pytest.mark.parametrize(("dtype", "moves"), [(np.float64, True), (np.float32, False)])
def test_state_is_float64_unless_the_class_says_otherwise(dtype, moves):
    class Slow(Synapse):
        post_state, state_dtype = {"level": Decaying(1e9, first=1)}, dtype

        def on_pre(self, s):
            s.sent = s.level

    with petapy.load(network(Slow), backend="numpy") as column:
        column.step(10)
        level = column["PreToPost"].variable("level")
    np.testing.assert_allclose(1 - level, 10 * DT / 1e9 * moves, rtol=1e-6)


def test_weights_are_held_to_their_bounds_without_a_word(caplog):
    with petapy.load(network(minWeight=0.2, maxWeight=0.8), backend="numpy") as column:
        column.step(STEPS)
        weights = column["PreToPost"].matrix.data
    assert (weights.min(), weights.max()) == (np.float32(0.2), np.float32(0.8))
    assert not [x for x in caplog.records if x.levelno >= logging.WARNING]


def synapse_with(**body):
    return type("Mine", (Synapse,), {"on_pre": lambda self, s: None} | body)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"extra_state": ["a"]}, "extra_state must be a dict"),
        ({"pre_state": {"W": 0}}, "pre_state cannot hold W"),
        ({"pre_state": {"a": 0}, "extra_state": {"a": 0}}, "pre_state uses that name"),
        ({"post_state": {"a": Decaying("tua")}}, "parameter tua, but there is no such"),
        ({"post_state": {"a": (20, 0)}}, "needs numbers, names of parameters or Decaying"),
        ({"on_post": lambda self: None}, r"on_post\(self, s\)"),
        ({"on_pre": Synapse.on_pre}, "needs a method on_pre"),
    ],
)
def test_a_mistake_in_the_class_is_named(body, message):
    with pytest.raises(TypeError, match=message):
        synapse_with(**body)


def assigning(name, value):
    return lambda self, s: setattr(s, name, value(s))


@pytest.mark.parametrize(
    ("body", "parameters", "message"),
    [
        (
            {"pre_state": {"a": 0}, "on_pre": assigning("a", lambda s: s.W)},
            {},
            "Move a from pre_state to extra",
        ),
        ({"post_state": {"a": 0}, "on_post": assigning("a", lambda s: s.pre.V)}, {}, "from s.pre.V"),
        (
            {"on_pre": assigning("W", lambda s: s.post.v)},
            {},
            'reads s.post.v, but Listener "Post" has no such',
        ),
        ({"on_pre": assigning("W", lambda s: s.W * np.ones(5))}, {}, "uses an array"),
        ({"extra_state": {"a": Decaying(0)}}, {}, "time constant of a must be above 0"),
        (
            {"on_reward": assigning("W", lambda s: s.reward)},
            {"rewardLayerName": "Pre"},
            "layer of one neuron",
        ),
    ],
)
def test_a_mistake_in_an_event_is_named(body, parameters, message):
    with pytest.raises(ModelError, match=message):
        petapy.load(network(synapse_with(**body), **parameters), backend="numpy")


def test_a_reward_that_nothing_reads_draws_a_warning(caplog):
    petapy.load(network(synapse_with()), backend="numpy").close()
    assert "rewardLayerName has no effect" in caplog.text


@pytest.mark.parametrize("targets", [[], [3, 40_000, 69_999]])
@pytest.mark.parametrize("backend", ["numpy", "cpu"])
def test_a_layer_with_several_shards_of_which_some_are_empty(targets, backend):
    """It gives what a small layer gives, whose neurons all fire in every step too."""

    def outcome(size, targets):
        model = petapy.Model(nx=1, ny=1, randomSeed=1234567890)
        model.add(Listener, "Pre", nf=2)
        model.add(petapy.ConstantLayer, "Post", nf=size, valueV=0.5)
        listed = {"sources": np.array([0, 1, 1][: len(targets)], int), "targets": np.array(targets, int)}
        model.add(Everything, "PreToPost", channelCode=-1, **listed, weight=1, delay=2, reward=0.5)
        with petapy.load(model, backend=backend) as column:
            column.step(8)
            return column["PreToPost"].matrix.data, column["PreToPost"].variable("y")[..., [0, -1]]

    np.testing.assert_equal(outcome(140_000, targets), outcome(4, range(len(targets))))
