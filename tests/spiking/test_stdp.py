"""STDP against its window, and against a sum over all pairs of spikes."""

import shutil

import numpy as np
import pytest
from scipy import sparse

import petapy
from petapy.errors import ModelError
from petapy.io.pvp import read_pvp
from tests.support.running import ROOT, write_model
from tests.support.spiking import poisson, record

RULE = {
    "channelCode": -1,
    "plasticityFlag": True,
    "aPlus": 0.02,
    "aMinus": 0.03,
    "tauPlus": 8,
    "tauMinus": 15,
}
PATCHES = {"type": "STDPConn", "weightInitType": "UniformWeight", "weightInit": 1, **RULE}
KINDS = {
    "listed": {"type": "SparseConn", "probability": 1, "weight": 1, **RULE},
    "shared": PATCHES,
    "own": {**PATCHES, "sharedWeights": False},
}


def window(lateness):
    """The change if the post neuron fires this long after a spike arrives."""
    return np.where(lateness >= 0, 0.02 * np.exp(-lateness / 8), -0.03 * np.exp(lateness / 15))


def weights_of(connection):
    return connection.matrix.toarray() if hasattr(connection, "matrix") else connection.weights.data


def single_pairs(build, connection, backend, post_phase=1):
    """The pre neuron fires at 20 ms, and each post neuron once. Gives their times, and their weights."""
    times = np.arange(1, 80) * 0.5
    layers = {
        "Pre": {"type": "Alarm", "valueV": 20},
        "Post": {"type": "Alarm", "nf": 79, "phase": post_phase},
    }
    column = build(layers, {"PreToPost": connection}, backend, dt=0.5)
    column["Post"].V = times
    column.step(90)
    return times, weights_of(column["PreToPost"]).reshape(-1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("delay", "post_phase", "arrival"), [(0, 1, 20), (2, 0, 22.5)])
def test_the_window(kind, delay, post_phase, arrival, build, backend_name):
    times, weights = single_pairs(build, {**KINDS[kind], "delay": delay}, backend_name, post_phase)
    np.testing.assert_allclose(weights - 1, window(times - arrival), atol=3e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_the_bounds(kind, build, backend_name):
    times, weights = single_pairs(build, {**KINDS[kind], "minWeight": 0.98, "maxWeight": 1.01}, backend_name)
    np.testing.assert_allclose(weights, np.clip(1 + window(times - 20), 0.98, 1.01), atol=3e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_a_long_window_decays(kind, build):
    long = {"tauPlus": 1e8, "weight" if kind == "listed" else "weightInit": 0, "aPlus": 1}
    layers = {"Pre": {"type": "Alarm", "valueV": 1}, "Post": {"type": "Alarm", "valueV": 301, "phase": 1}}
    column = build(layers, {"PreToPost": KINDS[kind] | long})
    column.step(301)
    assert weights_of(column["PreToPost"]).item() == np.float32(np.exp(-300 / 1e8))


@pytest.mark.parametrize("delays", [(0, 1), (0, 1, 4), (0, 2)])
def test_the_activity_of_time_0_counts_wherever_it_arrives(delays, build, backend_name):
    post = {"type": "Alarm", "valueV": 8, "nf": len(delays), "phase": 1}
    layers = {"Pre": {"type": "Alarm", "valueV": 2}, "Post": post}
    listed = {"sources": [0] * len(delays), "targets": list(range(len(delays))), "delay": list(delays)}
    column = build(layers, {"PreToPost": {"type": "SparseConn", "weight": 1, **listed, **RULE}}, backend_name)
    column["Pre"].activity = 1
    column.step(8)
    delay = np.array(delays)
    wanted = window(8 - (2 + delay)) + window(8 - delay) * (delay > 0)
    np.testing.assert_allclose(weights_of(column["PreToPost"])[0] - 1, wanted, atol=3e-7)


def all_pairs(pre, post, delay):
    """The change for every (pre y, x, f, post y, x, f), from activity as (time, batch, y, x, f)."""
    times = np.arange(len(pre))
    arrivals = times + delay
    counted = (times > 0)[None, :] & ((arrivals > 0) & (arrivals < len(pre)))[:, None]
    by_pair = window(times[None, :] - arrivals[:, None]) * counted
    return np.einsum("sbijk,st,tblmn->ijklmn", pre, by_pair, post, optimize=True)


def random_spikes(build, connection, backend, post_scale=1):
    post = poisson(150, nf=3, phase=1, nxScale=post_scale, nyScale=post_scale)
    connections = {"PreToPost": {**connection, "minWeight": -100}}
    column = build({"Pre": poisson(150, nf=2), "Post": post}, connections, backend, nx=4, ny=2, nbatch=2)
    return column["PreToPost"], *record(column, 25, "Pre", "Post")


def test_listed_synapses_sum_over_all_pairs_and_the_batch(build, backend_name):
    connection, pre, post = random_spikes(
        build, {**KINDS["listed"], "probability": 0.5, "delay": 2}, backend_name
    )
    matrix = connection.matrix.tocoo()
    np.testing.assert_allclose(
        matrix.data - 1, all_pairs(pre, post, 2).reshape(matrix.shape)[matrix.coords], atol=1e-5
    )


@pytest.mark.parametrize("kind", ["shared", "own"])
@pytest.mark.parametrize(("post_scale", "nxp", "nyp"), [(1, 3, 1), (0.5, 2, 3), (2, 6, 2)])
def test_patches_sum_over_all_pairs_and_the_batch(kind, post_scale, nxp, nyp, build, backend_name):
    patches = {**KINDS[kind], "nxp": nxp, "nyp": nyp, "numAxonalArbors": 2, "delay": [0, 3]}
    connection, pre, post = random_spikes(build, patches, backend_name, post_scale)
    weights, geometry = connection.weights, connection.geometry
    wanted = np.ones(weights.shape)
    for arbor, delay in enumerate([0, 3]):
        changes = all_pairs(pre, post, delay)
        for y, x, f, post_y, post_x in np.ndindex(changes.shape[:5]):
            q, p = post_y - geometry.y.start(y), post_x - geometry.x.start(x)
            if 0 <= q < nyp and 0 <= p < nxp:
                patch = weights.lookup[y + geometry.pre_halo[0], x + geometry.pre_halo[1], f]
                wanted[arbor, patch, q, p] += changes[y, x, f, post_y, post_x]
    np.testing.assert_allclose(weights.data, wanted, atol=1e-5)


def test_bounds_in_the_wrong_order_are_refused(build):
    with pytest.raises(ModelError, match="maxWeight must not be below minWeight"):
        single_pairs(build, {**KINDS["own"], "maxWeight": -1}, "numpy")


def two_layers(folder, connection):
    layers = {"Pre": poisson(300, nf=2), "Post": poisson(300, nf=3)}
    column = {"nx": 1, "ny": 1, "dt": 1, "randomSeed": 1234567890}
    return write_model(folder, {"column": column, "layers": layers, "connections": {"PreToPost": connection}})


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("bound", "value"), [("minWeight", 1.5), ("maxWeight", 0.5)])
@pytest.mark.parametrize("start", ["at once", "after a warm-up", "at a restart"])
def test_learning_does_not_start_with_a_weight_outside_its_bounds(kind, bound, value, start, tmp_path):
    model = two_layers(tmp_path, KINDS[kind] | {bound: value, "plasticityFlag": start == "at once"})
    options = {}
    if start == "at a restart":
        with petapy.load(model, backend="numpy") as column:
            column.step(3)
            column.checkpoint(tmp_path / "warm")
        options = {"restart": tmp_path / "warm", "set": {"PreToPost.plasticityFlag": True}}
    with petapy.load(model, backend="numpy", **options) as column:
        if start == "after a warm-up":
            column.step(3)
            column["PreToPost"].plasticityFlag = True
        with pytest.raises(ModelError, match=f"a weight is 1, but {bound} is {value}"):
            column.step(20)
        assert (weights_of(column["PreToPost"]) == 1).all()
        column.set({"PreToPost.minWeight": 0, "PreToPost.maxWeight": 2})
        column.step(20)


@pytest.mark.parametrize("kind", KINDS)
def test_a_weight_that_later_lies_outside_its_bounds_is_cut_with_a_warning(
    kind, backend_name, tmp_path, caplog
):
    with petapy.load(two_layers(tmp_path, KINDS[kind]), backend=backend_name) as column:
        column.step(5)
        column["PreToPost"].maxWeight = 0.5
        column.step(30)
        assert weights_of(column["PreToPost"]).max() <= 0.5
    assert caplog.text.count("outside the range from minWeight to maxWeight") == 1


@pytest.mark.parametrize("kind", KINDS)
def test_learning_can_be_switched_at_a_restart_as_between_steps(kind, tmp_path):
    model = two_layers(tmp_path, KINDS[kind] | {"plasticityFlag": False, "delay": 2})
    with petapy.load(model, backend="numpy") as column:
        for learns in (False, True, False, True):
            column["PreToPost"].plasticityFlag = learns
            column.step(9)
        wanted = weights_of(column["PreToPost"])
    for number, learns in enumerate((False, True, False, True)):
        options = {"restart": tmp_path / f"part{number - 1}"} if number else {}
        with petapy.load(
            model, backend="numpy", set={"PreToPost.plasticityFlag": learns}, **options
        ) as column:
            column.step(9)
            column.checkpoint(tmp_path / f"part{number}")
            found = weights_of(column["PreToPost"])
    assert (wanted != 1).all()
    np.testing.assert_array_equal(found, wanted)


def test_a_run_of_release_0_1_0_goes_on_with_its_weights_and_traces(backend_name, tmp_path):
    shutil.copytree(ROOT / "tests/storage/plastic_0_1_0", tmp_path, dirs_exist_ok=True)
    for restart, steps in [("saved", 2), ("later", 10)]:
        with petapy.load(tmp_path / "model.yaml", backend=backend_name, restart=tmp_path / restart) as column:
            column.step(steps)
            column.checkpoint(tmp_path / ("later" if restart == "saved" else "end"))
    for name in ("Drawn_W.npz", "Filed_W.npz"):
        found, wanted = (sparse.load_npz(tmp_path / folder / name).toarray() for folder in ("end", "whole"))
        np.testing.assert_allclose(found, wanted, atol=1e-6)
    found, wanted = (read_pvp(tmp_path / folder / "Patches_W.pvp").values for folder in ("end", "whole"))
    np.testing.assert_allclose(found, wanted, atol=1e-6)
