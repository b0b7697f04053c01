"""Short-term plasticity and rewarded STDP, against their closed forms."""

import numpy as np
import pytest

from petapy.errors import ModelError
from tests.support.spiking import poisson, record

POST = {"type": "HyPerLayer", "phase": 1, "nf": 2}


def released(times, use, recovery, facilitation=None):
    """The recursion of Tsodyks and Markram, from one spike to the next."""
    u, x, amounts = 0.0, 1.0, []
    for gap in np.diff(times, prepend=times[0]):
        u = u * np.exp(-gap / facilitation) if facilitation else 0
        x, u = 1 - (1 - x) * np.exp(-gap / recovery), u + use * (1 - u)
        amounts.append(u * x)
        x -= u * x
    return amounts


@pytest.mark.parametrize(
    ("keyword", "more"), [("DepressingConn", {}), ("FacilitatingConn", {"tauFacilitation": 30})]
)
def test_what_each_spike_of_a_train_delivers(keyword, more, build, backend_name):
    listed = {"sources": [0, 0], "targets": [0, 1], "delay": [0.5, 2], "weight": 3}
    connection = {"type": keyword, "channelCode": 0, **listed, "U": 0.3, "tauRecovery": 12, **more}
    column = build(
        {"Pre": poisson(400), "Post": POST}, {"PreToPost": connection}, backend_name, dt=0.5, nbatch=2
    )
    column["Pre"].activity = 0
    spikes, received = record(column, 60, "Pre", "Post")
    for element, (neuron, lag) in [(element, x) for element in (0, 1) for x in enumerate([1, 4])]:
        steps = np.flatnonzero(spikes[:-lag, element])
        wanted = np.zeros(61)
        wanted[steps + lag] = 3 * np.array(released(steps * 0.5, 0.3, 12, *more.values()))
        np.testing.assert_allclose(received[1:, element, 0, 0, neuron], wanted[1:], rtol=3e-7)


@pytest.mark.parametrize("giver", ["layer", "program"])
def test_a_reward_turns_the_faded_window_into_a_change(giver, build, backend_name):
    """The pre neuron fires at 20, each post neuron once, and the reward comes at 50."""
    times = np.arange(1.0, 60)
    layers = {
        "Pre": {"type": "Alarm", "valueV": 20},
        "Post": {"type": "Alarm", "nf": 59, "phase": 1},
        "Treat": {"type": "Alarm", "valueV": 50},
    }
    rule = {"aPlus": 0.2, "aMinus": 0.3, "tauPlus": 8, "tauMinus": 15, "tauEligibility": 40}
    rule |= {"rewardLayerName": "Treat"} if giver == "layer" else {}
    connection = {"type": "RewardSTDPConn", "channelCode": -1, "probability": 1, "weight": 1, **rule}
    column = build(layers, {"PreToPost": connection}, backend_name, dt=1)
    column["Post"].V = times
    column.step(49)
    assert (column["PreToPost"].matrix.data == 1).all()
    for reward, steps in [(1, 1), (0, 15)]:
        column.set({"PreToPost.reward": reward * (giver == "program")})
        column.step(steps)
    window = np.where(times >= 20, 0.2 * np.exp((20 - times) / 8), -0.3 * np.exp((times - 20) / 15))
    eligibility = window * np.exp((np.maximum(times, 20) - 50) / 40)
    np.testing.assert_allclose(column["PreToPost"].matrix.data, 1 + eligibility * (times <= 50), atol=1e-7)
    (left,) = column["PreToPost"].variable("eligibility")
    np.testing.assert_allclose(left.data, eligibility * np.exp(-15 / 40), rtol=1e-12)


def test_a_synapse_that_never_learns_says_so(build):
    connection = {"type": "DepressingConn", "channelCode": 0, "probability": 1, "weight": 1}
    column = build({"Pre": poisson(400), "Post": POST}, {"PreToPost": connection})
    with pytest.raises(ModelError, match="a DepressingConn does not read it"):
        column.set({"PreToPost.plasticityFlag": True})


@pytest.mark.parametrize(
    ("keyword", "more"), [("DepressingConn", {}), ("FacilitatingConn", {"tauFacilitation": 30})]
)
def test_spikes_of_one_step_act_one_after_another(keyword, more, build, backend_name):
    times = np.array([1, 1, 1, 3, 4, 4, 7])
    listed = {"sources": [0, 0], "targets": [0, 1], "delay": [0, 2], "weight": 3}
    connection = {"type": keyword, "channelCode": 0, **listed, "U": 0.6, "tauRecovery": 12, **more}
    pre = {"type": "SpikeLayer", "times": times.tolist(), "neurons": 0}
    column = build({"Pre": pre, "Post": POST}, {"PreToPost": connection}, backend_name)
    (received,) = record(column, 9, "Post")
    for neuron, lag in enumerate([0, 2]):
        wanted = 3 * np.bincount(times + lag, released(times, 0.6, 12, *more.values()), 10)
        np.testing.assert_allclose(received[1:, 0, 0, 0, neuron], wanted[1:], rtol=3e-7)
