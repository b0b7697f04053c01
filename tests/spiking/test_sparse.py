"""SparseConn: its delivery against matrix products, its memory, and bad files."""

import numpy as np
import pytest
from scipy import sparse

from petapy.engine.building import build_model
from petapy.engine.memory import needed_bytes
from petapy.errors import Findings, ModelError
from petapy.modelfile.reading import read_model
from tests.support.running import differing, petapy, sets, write_model
from tests.support.spiking import poisson, record

LAYERS = {"Pre": poisson(300, nf=5), "Post": {"type": "HyPerLayer", "nf": 3, "phase": 1}}
SIZE = {"nx": 4, "ny": 2}


def joined(**parameters):
    return {"PreToPost": {"type": "SparseConn", "channelCode": 0, **parameters}}


def test_each_connection_and_each_column_seed_has_its_own_wiring(build):
    first = {**joined(probability=0.5, weight=1)["PreToPost"], "pre": "Pre", "post": "Post"}
    columns = [
        build(LAYERS, {"A": first, "B": first}, **SIZE, randomSeed=seed) for seed in (10**7, 10**7 + 1)
    ]
    assert len({column[name].matrix.toarray().tobytes() for column in columns for name in "AB"}) == 4


@pytest.mark.parametrize("probability", [0, 1])
def test_all_or_nothing_without_self_connections(probability, build, backend_name):
    connection = joined(probability=probability, weight=1, selfConnections=False)["PreToPost"]
    column = build({"A": {"type": "HyPerLayer", "nf": 4, "valueV": 1}}, {"AToA": connection}, backend_name)
    np.testing.assert_array_equal(column["AToA"].matrix.toarray(), probability * (1 - np.eye(4)))
    column.step()
    np.testing.assert_array_equal(column["A"].V, 3 * probability)


def test_a_file_gives_each_synapse_its_weight_and_delay(build, backend_name, tmp_path):
    rng = np.random.default_rng(0)
    weights = rng.standard_normal((40, 24)) * (rng.random((40, 24)) < 0.3)
    steps = rng.choice([0, 1, 4], weights.shape) * (weights != 0)
    sparse.save_npz(tmp_path / "w.npz", sparse.csc_matrix(weights))
    sparse.save_npz(tmp_path / "d.npz", sparse.coo_array(steps * 0.5))
    column = build(
        LAYERS, joined(synapseFile="w.npz", delayFile="d.npz"), backend_name, **SIZE, nbatch=2, dt=0.5
    )
    pre, post = (history.reshape(13, 2, -1) for history in record(column, 12, "Pre", "Post"))
    wanted = sum(pre[4 - delay : 13 - delay] @ (weights * (steps == delay)) for delay in (0, 1, 4))
    np.testing.assert_allclose(post[4:], wanted, atol=1e-5)


@pytest.mark.parametrize(("delays", "wanted"), [([1, 3], [0, 1, 0, 2]), ([2], [0, 0, 3, 0])])
def test_a_pair_may_have_several_synapses_in_a_file(delays, wanted, build, backend_name, tmp_path):
    for name, values in [("w", [1, 2]), ("d", delays)]:
        sparse.save_npz(tmp_path / name, sparse.coo_array((values, ([0] * len(values),) * 2)))
    layers = {"Pre": {"type": "Alarm", "valueV": 1}, "Post": {**LAYERS["Post"], "nf": 1}}
    (post,) = record(build(layers, joined(synapseFile="w.npz", delayFile="d.npz"), backend_name), 4, "Post")
    assert post[1:].ravel().tolist() == wanted


def test_several_delays_are_shared_out_evenly(build):
    layers = {"Pre": {"type": "Alarm", "valueV": 1}, "Post": {**LAYERS["Post"], "nf": 3000}}
    (post,) = record(build(layers, joined(probability=1, weight=1, delay=[1, 2, 5])), 7, "Post")
    np.testing.assert_array_equal(post[1:].sum(0), 1)
    np.testing.assert_allclose(post[1:].reshape(7, -1).sum(1), [0, 1000, 1000, 0, 0, 1000, 0], rtol=0.1)


def test_memory_follows_the_synapses(tmp_path):
    def memory(probability, **more):
        layers = {"Pre": poisson(1, writeStep=-1), "Post": {"type": "HyPerLayer", "writeStep": -1}}
        connections = joined(probability=probability, weight=1, **more)
        path = write_model(
            tmp_path, {"column": {"nx": 400, "ny": 250}, "layers": layers, "connections": connections}
        )
        return needed_bytes(build_model(read_model(path, Findings()), Findings()))

    assert memory(0) < 100 * 100_000
    assert memory(2e-3) - memory(1e-3) == pytest.approx(2 * 10**7, rel=0.02)
    assert memory(1e-3, weightSpread=1) - memory(1e-3) == pytest.approx(4 * 10**7, rel=0.02)


def test_a_restart_keeps_the_wiring(tmp_path, capsys):
    column = {**SIZE, "stopTime": 8, "lastCheckpointDir": ""}
    write_model(
        tmp_path, {"column": column, "layers": LAYERS, "connections": joined(probability=0.3, weight=1)}
    )
    run = ["run", "model.yaml", "--backend", "numpy"]
    assert petapy(tmp_path, *run, "-s", 10**7, "-o", "whole") == 0
    assert (
        petapy(tmp_path, *run, "-s", 10**7, *sets(column__stopTime=4, column__lastCheckpointDir="half")) == 0
    )
    assert petapy(tmp_path, *run, "-c", "half") == 0
    assert not [name for name in differing(tmp_path / "whole", tmp_path / "output") if name.endswith(".pvp")]
    assert petapy(tmp_path, *run, "-c", "half", *sets(PreToPost__probability=0.4)) != 0
    assert "joins other neurons than the checkpoint" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"synapseFile": "absent.npz"}, "No such file"),
        ({"synapseFile": "model.yaml"}, "cannot be read as a file of scipy.sparse.save_npz"),
        ({"synapseFile": "turned.npz"}, r"\(24, 40\), but \(pre neurons, post neurons\) is \(40, 24\)"),
        ({"synapseFile": "nan.npz"}, "finite"),
        ({"synapseFile": "outside.npz"}, "cannot be read"),
        ({"synapseFile": "eye.npz", "delayFile": "absent.npz"}, "there is no file absent.npz"),
        ({"synapseFile": "eye.npz", "delayFile": "ones.npz"}, "delays where synapseFile has no synapse"),
        ({"synapseFile": "eye.npz", "delayFile": "negative.npz"}, "from 0 to 1000 steps"),
        ({"synapseFile": "eye.npz", "delayFile": "eye.npz", "delay": 1}, "either delay or delayFile"),
    ],
)
def test_mistakes(parameters, message, build, tmp_path):
    eye = np.eye(40, 24)
    for name, values in {
        "eye": eye,
        "turned": eye.T,
        "nan": eye * np.nan,
        "ones": eye + 1,
        "negative": -eye,
    }.items():
        sparse.save_npz(tmp_path / name, sparse.csr_array(values))
    outside = sparse.csr_array(eye)
    outside.indices[3] = 99
    sparse.save_npz(tmp_path / "outside", outside)
    with pytest.raises(ModelError, match=message):
        build(LAYERS, joined(**parameters), **SIZE)


def test_too_many_synapses_are_refused_before_any_is_made(build):
    with pytest.raises(ModelError, match=r"about 7.5e\+12 synapses"):
        build(LAYERS, joined(probability=0.5, weight=1), nx=1000, ny=1000)


def test_projections_that_do_not_fit_together_are_refused(build, monkeypatch):
    monkeypatch.setattr("petapy.engine.simulation.total_host_memory", lambda: 2**30)
    one = {**joined(numSynapses=10**8, weight=1, weightSpread=1)["PreToPost"], "pre": "Pre", "post": "Post"}
    with pytest.raises(ModelError, match=r"needs at least 1.68 GiB .* 300,000,000 listed synapses"):
        build(LAYERS, dict.fromkeys("ABC", one), **SIZE)


@pytest.mark.parametrize(
    "files", [{"synapseFile": "model.yaml"}, {"synapseFile": "w.npz", "delayFile": "d.npz"}]
)
def test_checking_needs_no_synapses(files, tmp_path):
    connections = joined(**files, plasticityFlag=True, aPlus=1, aMinus=1)
    write_model(tmp_path, {"column": {**SIZE, "stopTime": 1}, "layers": LAYERS, "connections": connections})
    assert petapy(tmp_path, "check", "model.yaml") == 0
    assert petapy(tmp_path, "run", "model.yaml", "--backend", "numpy") != 0
    assert not (tmp_path / "output").exists()


def test_synapses_from_files_learn_the_same_across_a_restart(backend_name, tmp_path):
    weights = sparse.random_array((40, 24), density=0.3, rng=0, format="csr")
    sparse.save_npz(tmp_path / "w.npz", weights)
    sparse.save_npz(tmp_path / "d.npz", (weights > 0.5) * 3)
    layers = {**LAYERS, "Post": poisson(300, nf=3, phase=1)}
    rule = {"channelCode": -1, "plasticityFlag": True, "aPlus": 0.01, "aMinus": 0.02}
    connections = joined(synapseFile="w.npz", delayFile="d.npz", **rule)
    write_model(tmp_path, {"column": {**SIZE, "stopTime": 12}, "layers": layers, "connections": connections})
    run = ["run", "model.yaml", "--backend", backend_name, "-s", 10**7]
    assert petapy(tmp_path, *run, *sets(column__lastCheckpointDir="whole"), "-o", "first") == 0
    assert petapy(tmp_path, *run, *sets(column__lastCheckpointDir="half", column__stopTime=6)) == 0
    assert petapy(tmp_path, *run, *sets(column__lastCheckpointDir="resumed"), "-c", "half") == 0
    whole, resumed = (
        sparse.load_npz(tmp_path / x / "PreToPost_W.npz").toarray() for x in ("whole", "resumed")
    )
    np.testing.assert_array_equal(resumed, whole)
    assert abs(whole - weights).max() > 0.01


@pytest.mark.parametrize("most_targets", [2**16, 16])
def test_many_small_projections_add_up_as_if_alone(build, backend_name, monkeypatch, most_targets):
    monkeypatch.setattr("petapy.connections.sparse_store.MOST_TARGETS", most_targets)
    layers = {
        "P": poisson(300, nf=5),
        "Q": poisson(300, nf=2),
        "X": {"type": "HyPerLayer", "nf": 3, "phase": 1},
        "Y": {"type": "HyPerLayer", "nxScale": 0.5, "nf": 7, "phase": 1},
    }
    # The pre and post layers, the channel and the delay. The last two have no partner.
    kinds = ["PX00", "PY00", "PX00", "PX10", "QY02", "QX12", "PY09", "QX04"]
    common = {"type": "SparseConn", "numSynapses": 200, "weight": {"normal": [0, 1]}}
    connections = {
        f"C{n}": common | {"pre": pre, "post": post, "channelCode": int(channel), "delay": int(delay)}
        for n, (pre, post, channel, delay) in enumerate(kinds)
    }
    column = build(layers, connections, backend_name, **SIZE, nbatch=2)
    assert [column[name].adds_by_map for name in connections] == [True] * 6 + [False] * 2
    for scale in (1, 3):
        if scale > 1:
            column["C1"].matrix = column["C1"].matrix * scale
            column.stepper.forget_plans()
        found = {x: y.reshape(13, 2, -1) for x, y in zip(layers, record(column, 12, *layers), strict=True)}
        wanted = {"X": 0, "Y": 0}
        for name, (pre, post, channel, delay) in zip(connections, kinds, strict=True):
            sent = found[pre][9 - int(delay) : 13 - int(delay)] @ column[name].matrix.toarray()
            wanted[post] += -sent if int(channel) else sent
        for post, values in wanted.items():
            np.testing.assert_allclose(found[post][9:], values, atol=1e-4)


def test_delays_that_lie_far_apart(build, backend_name):
    layers = {"Pre": {"type": "Alarm", "valueV": 1}, "Post": {**LAYERS["Post"], "nf": 4}}
    delays = [2, 40, 41, 75]
    column = build(
        layers, joined(sources=[0] * 4, targets=[0, 1, 2, 3], weight=1, delay=delays), backend_name
    )
    assert len(column["PreToPost"].store.shards[0].occupied) == 3
    (post,) = record(column, 80, "Post")
    np.testing.assert_array_equal(post[1:, 0, 0, 0], np.eye(80)[:, delays])
