"""Each wiring rule against its distribution, and weights and delays against theirs."""

import numpy as np
import pytest
from scipy import stats

from petapy.connections import sparse_store
from petapy.connections.wiring import rules
from petapy.errors import ModelError

UNLIKELY = 1e-4


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(rules, "BLOCK_SYNAPSES", 2**11)


@pytest.fixture
def wired(build):
    def synapses(pre, post=None, column=(), **parameters):
        sizes = {"A": pre, "B": post} if post else {"A": pre}
        layers = {
            name: {"type": "HyPerLayer", **(x if isinstance(x, dict) else {"nf": x})}
            for name, x in sizes.items()
        }
        connection = {
            "type": "SparseConn",
            "pre": "A",
            "post": "AB"[bool(post)],
            "channelCode": 0,
            "weight": 1,
        }
        return build(layers, {"C": connection | parameters}, **dict(column))["C"].store.own_synapses()

    return synapses


def counts(synapses, shape):
    found = np.zeros(shape, int)
    np.add.at(found, (synapses.sources, synapses.targets), 1)
    return found


def is_binomial(degrees, trials, probability):
    """By the mean and the variance, each within four standard errors."""
    variance = trials * probability * (1 - probability)
    return abs(degrees.mean() - trials * probability) < 4 * np.sqrt(variance / len(degrees)) and (
        abs(degrees.var() / variance - 1) < 4 * np.sqrt(2 / len(degrees))
    )


def test_each_pair_is_joined_with_the_probability(wired):
    joined = counts(wired(900, 1100, probability=0.1), (900, 1100))
    assert joined.max() == 1
    assert is_binomial(joined.sum(0), 900, 0.1)
    assert is_binomial(joined.sum(1), 1100, 0.1)


@pytest.mark.parametrize("degree", [30, 480])
@pytest.mark.parametrize(("rule", "axis"), [("inDegree", 0), ("outDegree", 1)])
def test_a_degree_is_exact_and_its_partners_are_random(wired, rule, axis, degree):
    joined = counts(wired(600, 700, **{rule: degree}), (600, 700))
    assert joined.max() == 1
    np.testing.assert_array_equal(joined.sum(axis), degree)
    assert is_binomial(joined.sum(1 - axis), joined.shape[1 - axis], degree / joined.shape[axis])


def test_a_total_is_exact_and_pairs_repeat_by_chance(wired):
    joined = counts(wired(300, 400, numSynapses=150_000), (300, 400))
    assert joined.sum() == 150_000
    assert is_binomial(joined.sum(0), 150_000, 1 / 400)
    assert is_binomial(joined.sum(1), 150_000, 1 / 300)
    shares = np.append(stats.poisson.pmf(range(6), 1.25), stats.poisson.sf(5, 1.25))
    assert stats.chisquare(np.bincount(joined.clip(0, 6).ravel()), shares * joined.size).pvalue > UNLIKELY


@pytest.mark.parametrize(
    "rule", [{"probability": 1}, {"inDegree": 99}, {"outDegree": 99}, {"numSynapses": 300_000}], ids=str
)
def test_without_self_connections_all_other_pairs_can_be_joined(wired, rule):
    joined = counts(wired(100, selfConnections=False, **rule), (100, 100))
    np.testing.assert_array_equal(joined > 0, ~np.eye(100, dtype=bool))


@pytest.mark.parametrize("rule", ["probability", "inDegree", "outDegree", "numSynapses"])
def test_no_synapses(wired, rule):
    assert len(wired(5, 6, **{rule: 0}).sources) == 0


@pytest.mark.parametrize("wraps", [False, True])
@pytest.mark.parametrize(
    ("falloff", "share"),
    [
        ("gaussian", lambda d: np.exp(-(d**2) / 18)),
        ("exponential", lambda d: np.exp(-d / 3)),
        ("disc", lambda d: d <= 3),
    ],
)
def test_the_probability_falls_with_distance(wired, falloff, share, wraps):
    pre, post = {"nxScale": 0.5, "nyScale": 0.5, "nf": 6}, {"nyScale": 0.25, "nf": 7}
    parameters = {"probability": 0.7, "falloff": falloff, "radius": 3, "wrapAround": wraps}
    joined = counts(wired(pre, post, {"nx": 24, "ny": 20}, **parameters), (720, 840))
    (pre_y, pre_x, _), (post_y, post_x, _) = (
        np.indices(x).reshape(3, -1) + 0.5 for x in [(10, 12, 6), (5, 24, 7)]
    )
    dy, dx = abs(2 * pre_y[:, None] - 4 * post_y), abs(2 * pre_x[:, None] - post_x)
    distance = np.hypot(np.minimum(dy, 20 - dy), np.minimum(dx, 24 - dx)) if wraps else np.hypot(dy, dx)
    wanted = 0.7 * share(distance)
    assert joined.max() == 1
    for groups in (distance.astype(int), *np.indices(joined.shape) // 40):
        found, mean, variance = (
            np.bincount(groups.ravel(), x.ravel()) for x in (joined, wanted, wanted * (1 - wanted))
        )
        assert (abs(found - mean) <= 4.5 * np.sqrt(variance)).all()


@pytest.mark.parametrize(
    ("given", "law"),
    [
        ({"weight": {"normal": [2, 0.5]}}, stats.norm(2, 0.5)),
        ({"weight": {"uniform": [-1, 3]}}, stats.uniform(-1, 4)),
        ({"weight": 2, "weightSpread": 1}, stats.uniform(1, 2)),
        ({"weight": {"lognormal": [-1, 0.8]}}, stats.lognorm(0.8, scale=np.exp(-1))),
        (
            {"weight": {"normal": [1, 2], "min": 0, "max": 4, "redraw": True}},
            stats.truncnorm(-0.5, 1.5, 1, 2),
        ),
    ],
)
def test_weights_follow_their_distribution(wired, given, law):
    weights = wired(300, 300, numSynapses=100_000, **given).weights
    assert stats.kstest(weights, law.cdf).pvalue > UNLIKELY
    assert (weights > law.isf(1e-3)).sum() == pytest.approx(100, abs=40)
    assert weights.std() == pytest.approx(law.std(), rel=0.03)


@pytest.mark.parametrize("redraw", [False, True])
def test_delays_are_their_distribution_in_whole_steps(wired, redraw):
    delay = {"normal": [1.5, 0.75], "min": 0.25, "max": 3.0, "redraw": redraw}
    synapses = wired(300, 300, {"dt": 0.5}, numSynapses=100_000, delay=delay, weight={"normal": [0, 1]})
    law = stats.truncnorm(-5 / 3, 2, 1.5, 0.75) if redraw else stats.norm(1.5, 0.75)
    shares = np.diff([0, *law.cdf(np.arange(0.75, 3, 0.5)), 1])
    assert stats.chisquare(np.bincount(synapses.delays.clip(1))[1:], shares * 100_000).pvalue > UNLIKELY
    assert abs(np.corrcoef(synapses[:4])[np.triu_indices(4, 1)][[1, 2, 3, 4, 5]]).max() < 0.02


@pytest.mark.parametrize(
    "rule",
    [
        {"probability": 0.3},
        {"probability": 0.9, "falloff": "gaussian", "radius": 4},
        {"inDegree": 40},
        {"outDegree": 40},
        {"numSynapses": 20_000},
    ],
    ids=str,
)
def test_the_synapses_do_not_depend_on_how_they_are_cut(wired, rule, monkeypatch):
    given = {"weight": {"normal": [0, 1]}, "delay": {"uniform": [0, 9]}, "selfConnections": False, **rule}
    whole = wired(2, column={"nx": 15, "ny": 9}, **given)
    monkeypatch.setattr(sparse_store, "MOST_TARGETS", 37)
    monkeypatch.setattr(sparse_store, "_PIECE_SYNAPSES", 1000)
    np.testing.assert_array_equal(wired(2, column={"nx": 15, "ny": 9}, **given), whole)


@pytest.mark.parametrize(
    ("rule", "wanted"),
    [
        ({"probability": 0.3}, [3836, 3839, 0, 8, 1.2858, -0.8504]),
        ({"probability": 0.9, "falloff": "exponential", "radius": 2}, [3838, 3839, 1, 2, -0.598, -0.0755]),
        ({"inDegree": 40}, [3692, 3812, 4, 7, 0.9625, 0.2877]),
        ({"outDegree": 40}, [3748, 3822, 3, 2, -1.2489, -0.574]),
        ({"numSynapses": 100_000}, [3783, 3795, 3, 5, -0.5735, -0.4763]),
    ],
    ids=str,
)
def test_the_wiring_of_a_seed_never_changes(wired, rule, wanted, monkeypatch):
    """Checkpoints rest on it."""
    monkeypatch.undo()
    given = {"weight": {"normal": [0, 1]}, "delay": {"uniform": [0, 9]}, "seed": 1, **rule}
    synapses = wired(3, column={"nx": 32, "ny": 40}, **given).where(slice(-2, None))
    assert [*synapses.targets, *synapses.delays, *synapses.weights] == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({}, "it has no wiring. Give one of probability, inDegree, outDegree, numSynapses"),
        ({"probability": 1, "inDegree": 2}, "give either probability or inDegree"),
        ({"inDegree": 6}, "inDegree is 6, but a neuron has only 5 possible partners"),
        ({"outDegree": 8}, "only 7 possible partners"),
        ({"probability": 1, "falloff": "disc", "radius": 1}, "both layers have one position"),
        ({"inDegree": 2, "weight": [1, 2]}, "sources and targets must list them"),
        ({"inDegree": 2, "weight": {"ramp": {0: 1}}}, "cannot vary in time"),
        ({"inDegree": 2, "weight": {"normal": [0, 1]}, "weightSpread": 1}, "needs one number"),
        ({"inDegree": 2, "weight": {"lognormal": [200, 1]}}, "too large"),
        ({"inDegree": 5, "delay": {"normal": [0, 1]}}, "Bound the distribution with min and max"),
        ({"inDegree": 5, "delay": {"uniform": [900, 2000]}}, "from 0 to 1000 steps"),
        ({"inDegree": 5, "delay": {"normal": [0, 1], "min": 9, "redraw": True}}, "would redraw for ever"),
        ({"sources": [0, 1]}, "targets is required"),
        ({"sources": [0, 1], "targets": [0]}, "sources has 2 values, but targets has 1"),
        (
            {"sources": [0, 5], "targets": [0, 1]},
            r"sources\[1\] is 5, but the neurons of A have the numbers 0 to 4",
        ),
        ({"sources": [0, 1], "targets": [0.5, 1]}, r"targets\[0\] is 0.5"),
        (
            {"sources": [0, 1], "targets": [0, 1], "weight": [1, 2, 3]},
            "weight has 3 values, but sources has 2",
        ),
        ({"sources": [0, 1], "targets": [0, 1], "delay": [1, 2, 3]}, "delay has 3 values"),
        ({"sources": {"file": "absent.npy"}, "targets": [0]}, "cannot be read"),
    ],
)
def test_mistakes(wired, parameters, message):
    with pytest.raises(ModelError, match=message):
        wired(5, 7, **parameters)


def test_a_neurons_parameter_can_be_redrawn_too(build):
    start = {"normal": [0, 1], "min": 0.5, "redraw": True}
    values = build({"A": {"type": "HyPerLayer", "nf": 20_000, "valueV": start}})["A"].V.ravel()
    assert stats.kstest(values, stats.truncnorm(0.5, np.inf).cdf).pvalue > UNLIKELY
