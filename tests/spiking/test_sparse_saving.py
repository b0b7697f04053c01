"""SparseConn across a restart, and its `matrix`."""

import shutil

import numpy as np
import pytest
from scipy import sparse

import petapy
from petapy.connections import sparse_saving, sparse_store
from petapy.io.pvp import read_pvp
from tests.support.running import ROOT

SPREAD = {"numSynapses": 400, "weight": {"normal": [0, 1]}, "delay": {"uniform": [0, 6]}}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sparse_store, "MOST_TARGETS", 5)
    monkeypatch.setattr(sparse_store, "_PIECE_SYNAPSES", 90)


def load(parameters, backend="numpy", column=(), **options):
    model = petapy.Model(nx=1, ny=1, dt=1, randomSeed=1234567890, **dict(column))
    model.add(petapy.Retina, "P", nf=20, backgroundRate=300, refractoryPeriod=0, absRefractoryPeriod=0)
    model.add(petapy.HyPerLayer, "Q", nf=12, phase=1, InitVType="ZeroV")
    model.add(petapy.SparseConn, "PToQ", channelCode=0, **parameters)
    return petapy.load(model, backend=backend, **options)


def course(column, steps=8):
    """What P sends and what Q gets."""
    frames = [
        (column.step(), column["P"].activity.ravel(), column["Q"].activity.ravel())[1:] for _ in range(steps)
    ]
    return [np.array(each) for each in zip(*frames, strict=True)]


def leave(connection):
    pass


def scale(connection):
    connection.matrix = connection.matrix * 3


def rewire(connection):
    matrix = connection.matrix.tocoo()
    is_kept = matrix.row % 2 == 0
    connection.matrix = sparse.coo_array(
        (matrix.data[is_kept], (matrix.row[is_kept], matrix.col[is_kept])), matrix.shape
    )


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(("change", "files"), [(leave, set()), (scale, {"W"}), (rewire, {"W", "delay"})])
def test_a_restart_goes_on_with_the_same_synapses(
    change, files, is_large, backend_name, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(sparse_saving, "MOST_ALWAYS_WRITTEN", 10**9 * (not is_large))
    with load(SPREAD, backend_name) as column:
        column.step(3)
        change(column["PToQ"])
        column.step(4)
        column.checkpoint("saved")
        matrix, wanted = column["PToQ"].matrix, course(column)
    written = {path.stem.removeprefix("PToQ_") for path in tmp_path.glob("saved/*.npz")}
    assert written == (files if is_large else files | {"W"})
    if written:
        for part in ("data", "indices", "indptr"):
            np.testing.assert_array_equal(
                getattr(sparse.load_npz("saved/PToQ_W.npz"), part), getattr(matrix, part)
            )
    for checkpoint in ("saved", "again"):
        with load(SPREAD, backend_name, restart=checkpoint) as column:
            column.checkpoint(checkpoint + "!" if checkpoint == "again" else "again")
            np.testing.assert_array_equal(course(column)[1], wanted[1])
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize(("change", "weight"), [(leave, 5), (scale, 3)])
def test_a_new_weight_takes_effect_unless_the_run_has_its_own(change, weight, caplog):
    with load({"probability": 1, "weight": 1}) as column:
        change(column["PToQ"])
        column.checkpoint("saved")
    with load({"probability": 1, "weight": 5}, restart="saved") as column:
        np.testing.assert_array_equal(column["PToQ"].matrix.toarray(), weight)
    assert ("keeps the checkpoint's weights" in caplog.text) == (weight == 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"numSynapses": 401}, "joins other neurons"),
        ({"seed": 3}, "joins other neurons"),
        ({"delay": 9}, "P_Delays"),
    ],
)
def test_other_synapses_are_refused(change, message):
    with load(SPREAD) as column:
        column.checkpoint("saved")
    with pytest.raises(petapy.PetapyError, match=message):
        load(SPREAD | change, restart="saved")


def test_a_new_run_takes_over_the_weights():
    with load(SPREAD) as column:
        column.checkpoint("saved")
        wanted = column["PToQ"].matrix.toarray()
    borrowing = SPREAD | {"weight": 1, "initializeFromCheckpointFlag": True}
    with load(
        borrowing, column={"initializeFromCheckpointDir": "saved"}, set={"column.randomSeed": 5}
    ) as column:
        np.testing.assert_array_equal(column["PToQ"].matrix.toarray(), wanted)


@pytest.mark.parametrize("checkpoint", ["with_weights", "without_weights"])
def test_a_checkpoint_of_release_0_1_0_goes_on_as_it_did(checkpoint, backend_name, caplog):
    shutil.copytree(ROOT / "tests/storage/listed_0_1_0", ".", dirs_exist_ok=True)
    changes = {"column.checkpointWrite": True, "column.checkpointWriteDir": "saved"} | {
        "column.checkpointWriteStepInterval": 100,
        "column.suppressNonplasticCheckpoints": True,
    }
    wanted = read_pvp("whole/Post.pvp").values
    for start, restart in [(10, checkpoint), (15, "later15")]:
        options = {"restart": restart, "set": changes if checkpoint == "without_weights" else {}}
        with petapy.load("model.yaml", backend=backend_name, **options) as column:
            for step in range(start + 1, start + 6):
                column.step()
                np.testing.assert_allclose(column["Post"].activity[0], wanted[step], atol=1e-5)
            column.checkpoint(f"later{start + 5}")
    assert "keeps the checkpoint's weights" not in caplog.text


def test_a_checkpoint_of_format_2_goes_on_as_it_did(backend_name):
    """It holds only the seeds of its fixed synapses, so this fails if any rule draws differently."""
    shutil.copytree(ROOT / "tests/storage/format_2", ".", dirs_exist_ok=True)
    with petapy.load("model.yaml", backend=backend_name, restart="middle") as column:
        found = column.record("Sum", "activity")
        column.step(20)
    np.testing.assert_allclose(
        found.values[:, 0], read_pvp("whole/Sum.pvp").values[21:].reshape(20, -1), atol=1e-4
    )


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize("probability", [0.2, 1])
def test_an_assigned_matrix_is_what_delivers(kind, probability, backend_name):
    rng = np.random.default_rng(0)
    weights = rng.standard_normal((20, 12)) * (rng.random((20, 12)) < 0.5)
    with load({"probability": probability, "weight": 1, "delay": 2}, backend_name) as column:
        column.step(2)
        column["PToQ"].matrix = kind(weights)
        np.testing.assert_allclose(column["PToQ"].matrix.toarray(), weights, rtol=1e-6)
        sent, got = course(column)
    np.testing.assert_allclose(got[2:], sent[:-2] @ weights, atol=1e-5)


def test_synapses_that_stay_keep_their_delays():
    with load(
        {"sources": [0, 0, 1, 2], "targets": [0, 0, 1, 2], "weight": 1, "delay": [1, 3, 2, 0]}
    ) as column:
        column["PToQ"].matrix = sparse.coo_array(([2, 5, 7], ([0, 0, 1], [0, 0, 1])), (20, 12))
        sent, got = course(column, 20)
    np.testing.assert_array_equal(got[3:, 0], 2 * sent[2:-1, 0] + 5 * sent[:-3, 0])
    np.testing.assert_array_equal(got[2:, 1], 7 * sent[:-2, 1])
    assert not got[:, 2:].any()


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.ones((12, 20)), r"\(pre neurons, post neurons\) is \(20, 12\)"),
        (np.full((20, 12), np.nan), "finite"),
        ("text", "PToQ"),
        (np.eye(20, 12), "several synapses with their own delays"),
        (sparse.coo_array(([1], ([5], [5])), (20, 12)), "the model gives no delay"),
    ],
)
def test_a_matrix_that_does_not_fit_changes_nothing(matrix, message):
    with load({"sources": [0, 0], "targets": [0, 0], "weight": [1, 2], "delay": [1, 3]}) as column:
        with pytest.raises(ValueError, match=message):
            column["PToQ"].matrix = matrix
        assert column["PToQ"].matrix.data.tolist() == [1, 2]


def test_arrays_from_a_program_give_each_synapse_and_are_saved_with_the_model():
    rng = np.random.default_rng(0)
    arrays = {
        name: rng.integers(most, size=300) for name, most in [("sources", 20), ("targets", 12), ("delay", 4)]
    }
    model = petapy.Model(nx=1, ny=1, dt=1, randomSeed=1234567890)
    model.add(petapy.Retina, "P", nf=20, backgroundRate=300, refractoryPeriod=0, absRefractoryPeriod=0)
    model.add(petapy.HyPerLayer, "Q", nf=12, phase=1, InitVType="ZeroV")
    model.add(
        petapy.SparseConn, "PToQ", channelCode=0, weight=(weights := rng.standard_normal(300)), **arrays
    )
    model.save("elsewhere/model.yaml")
    for source in (model, "elsewhere/model.yaml"):
        with petapy.load(source, backend="numpy") as column:
            sent, got = course(column)
        for step in range(3, 8):
            arriving = sent[step - arrays["delay"], arrays["sources"]] * weights
            np.testing.assert_allclose(got[step], np.bincount(arrays["targets"], arriving, 12), atol=1e-5)


def test_activity_that_a_program_sets_is_delivered(backend_name):
    with load(
        {"probability": 1, "weight": 1, "delay": 2}, backend_name, set={"P.backgroundRate": 0}
    ) as column:
        column.step()
        column["P"].activity = 0.5
        assert course(column, 4)[1][:, 0].tolist() == [0, 10, 0, 0]
