"""SparseConn: its wiring, its delivery against a matrix product, and bad files."""

import numpy as np
import pytest
from scipy import sparse

from petapy.backends.cpu.kernels.sparse import deliver_sparse as stages_of
from petapy.engine.building import build_model
from petapy.engine.memory import needed_bytes
from petapy.errors import Findings, ModelError
from petapy.gpu_check.samples import Samples, results
from petapy.gpu_check.sparse_samples import deliver_sparse, pair_sparse
from petapy.modelfile.reading import read_model
from tests.support.backends import ALL_BACKEND_NAMES, open_backend
from tests.support.running import differing, petapy, sets, write_model
from tests.support.spiking import poisson, record

LAYERS = {"Pre": poisson(300, nf=5), "Post": {"type": "HyPerLayer", "nf": 3, "phase": 1}}
SIZE = {"nx": 4, "ny": 2}


def joined(**parameters):
    return {"PreToPost": {"type": "SparseConn", "channelCode": 0, **parameters}}


def contents(view):
    return view.select(view.field.contents().reshape(-1), 0)


def dense_weights(synapses, columns):
    starts, targets, weights = (contents(view).reshape(-1) for view in synapses)
    return sparse.csr_array((weights, targets, starts), shape=(len(starts) - 1, columns)).toarray()


def result_of(op, name, threads=2):
    backend = open_backend(name, threads)
    (result,) = results(backend, [op]).values()
    backend.close()
    return result[0]


@pytest.mark.parametrize("name", ALL_BACKEND_NAMES)
@pytest.mark.parametrize("seed", range(6))
def test_delivery_is_a_matrix_product(name, seed):
    rng = np.random.default_rng(seed)
    source, target = ((1 + seed % 3, *rng.integers(1, 5, 2), rng.choice([1, 7, 150])) for _ in range(2))
    source = (1, 1, 1, 4500) if seed == 0 else source
    op = deliver_sparse(Samples(seed), source, target, probability=0.3, accumulate=seed % 2 == 1)
    sent = contents(op.source).reshape(source[0], -1) @ dense_weights(op.synapses, np.prod(target[1:]))
    wanted = sent.reshape(target) + op.accumulate * contents(op.target)
    np.testing.assert_allclose(result_of(op, name), wanted, atol=1e-4)


def test_threads_that_share_the_targets_give_the_same_bits():
    op = deliver_sparse(Samples(), (1, 2, 2, 500), (1, 1, 1, 2001), probability=0.8)
    assert stages_of(op)[0].tasks > 1
    for threads in (1, 2):
        np.testing.assert_array_equal(result_of(op, "cpu", threads), result_of(op, "numpy"))


@pytest.mark.parametrize("name", ALL_BACKEND_NAMES)
@pytest.mark.parametrize(("batch", "sources", "targets"), [(1, 5, 4200), (3, 90, 70), (2, 4200, 3)])
def test_pairing_is_two_outer_products(name, batch, sources, targets):
    op = pair_sparse(Samples(), batch, sources, targets)
    pre, pre_trace, post, post_trace = (contents(view)[:, 0, 0] for view in op.activities.values())
    before, change = dense_weights(op.synapses, targets), pre_trace.T @ post + pre.T @ post_trace
    wanted = np.where(change != 0, np.clip(before + change, op.lowest, op.highest), before)
    np.testing.assert_allclose(result_of(op, name).reshape(-1), wanted[before != 0], atol=1e-5)


def test_random_wiring_is_binomial(build):
    layers = {"Pre": poisson(1, nf=1500), "Post": {"type": "HyPerLayer", "nf": 2000}}
    matrix = build(layers, joined(probability=0.1, weight=2, weightSpread=1))["PreToPost"].matrix
    assert matrix.nnz == pytest.approx(300_000, abs=4 * 520)
    for axis, partners in enumerate(matrix.shape):
        assert (matrix != 0).sum(axis).var() == pytest.approx(partners * 0.09, rel=0.15)
    assert (matrix.data.min(), matrix.data.mean(), matrix.data.max()) == pytest.approx((1, 2, 3), abs=0.005)


def test_the_wiring_of_a_seed_never_changes(build):
    matrix = build(LAYERS, joined(probability=0.01, weight=1, weightSpread=1, seed=1), **SIZE)[
        "PreToPost"
    ].matrix
    assert np.flatnonzero(matrix.toarray()).tolist() == [71, 370, 386, 682, 720, 775, 950]
    assert matrix.data[0] == pytest.approx(0.6637448)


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


def test_several_delays_are_shared_out_evenly(build):
    layers = {"Pre": {"type": "Alarm", "valueV": 1}, "Post": {**LAYERS["Post"], "nf": 3000}}
    (post,) = record(build(layers, joined(probability=1, weight=1, delay=[1, 2, 5])), 7, "Post")
    np.testing.assert_array_equal(post[1:].sum(0), 1)
    np.testing.assert_allclose(post[1:].reshape(7, -1).sum(1), [0, 1000, 1000, 0, 0, 1000, 0], rtol=0.1)


def test_memory_follows_the_synapses(tmp_path):
    def memory(probability):
        layers = {"Pre": poisson(1, writeStep=-1), "Post": {"type": "HyPerLayer", "writeStep": -1}}
        connections = joined(probability=probability, weight=1)
        path = write_model(
            tmp_path, {"column": {"nx": 400, "ny": 250}, "layers": layers, "connections": connections}
        )
        return needed_bytes(build_model(read_model(path, Findings()), Findings()))

    assert memory(0) < 100 * 100_000
    assert memory(1e-5) - memory(0) == pytest.approx(8 * 100_000, rel=0.02)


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
        ({"weight": 1}, "probability is required"),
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


@pytest.mark.parametrize(
    ("change", "message", "status"),
    [
        ({"weight": 5}, "keeps the checkpoint's weights", 0),
        ({"weightSpread": 0.5}, "keeps the checkpoint's weights", 0),
        ({"synapseFile": "fives.npz"}, "the model gives by synapseFile", 0),
        ({"probability": 0.5}, "joins other neurons", 1),
        ({"delay": 3}, "Pre_Delays", 1),
    ],
)
def test_a_change_that_a_checkpoint_overrides_is_reported(change, message, status, tmp_path, capsys):
    sparse.save_npz(tmp_path / "fives.npz", sparse.csr_array(np.full((40, 24), 5.0)))
    column = {**SIZE, "stopTime": 2, "randomSeed": 10**7, "lastCheckpointDir": "half"}
    connections = joined(probability=1, weight=1)
    write_model(tmp_path, {"column": column, "layers": LAYERS, "connections": connections})
    run = ["run", "model.yaml", "--backend", "numpy"]
    restart = [*run, "-c", "half", *sets(column__stopTime=4, column__lastCheckpointDir="end")]
    assert petapy(tmp_path, *run) == petapy(tmp_path, *restart) == 0
    assert "warning" not in capsys.readouterr().err
    restart += sets(**{f"PreToPost__{name}": value for name, value in change.items()})
    assert bool(petapy(tmp_path, *restart)) == status
    assert message in capsys.readouterr().err
