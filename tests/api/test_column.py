import copy
import gc
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import petapy
from petapy import ModelError, PetapyError
from petapy.storage.locking import FolderLocks
from tests.api.foreign import DeviceArray
from tests.api.leaky import LeakyLayer
from tests.support.running import ENVIRONMENT, MPIEXEC, ROOT, differing
from tests.support.running import petapy as command

ITEMS = np.random.default_rng(0).random((12, 4, 4, 2)).astype(np.float32)
LCA = ROOT / "configs" / "lca.yaml"
SMALL_LCA = {"vars.period": 5, "vars.updates": 3, "vars.features": 4, "column.nbatch": 2}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def network(source=petapy.ArrayLayer, **input_parameters):
    model = petapy.Model(nx=4, ny=4, nbatch=2, stopTime=6, randomSeed=123456789)
    model.add(source, "Input", nf=2, displayPeriod=2, **input_parameters)
    model.add(LeakyLayer, "Leaky", nf=3, phase=1, keep=np.float32(0.25), InitVType="ZeroV")
    model.add(
        petapy.HyPerConn,
        "Mix",
        pre="Input",
        post="Leaky",
        channelCode=0,
        weightInitType="UniformRandomWeight",
        normalizeMethod="none",
        plasticityFlag=False,
    )
    model.add(petapy.L1NormProbe, "Size", targetLayer="Leaky", textOutputFlag=False)
    return model


def fed(**options):
    return petapy.load(network(), feed={"Input": ITEMS}, **{"backend": "numpy"} | options)


def potential_after(steps, weights):
    potential = 0
    for step in range(steps):
        first = step // 2 * 2
        potential = 0.25 * potential + ITEMS[first : first + 2] @ weights.reshape(2, 3)
    return potential


def test_a_model_built_from_classes_computes_and_writes_nothing(backend_name):
    with fed(backend=backend_name) as column:
        column.run()
        expected = potential_after(6, column["Mix"].weights.data)
        np.testing.assert_allclose(column["Leaky"].activity, expected, rtol=1e-5)
        np.testing.assert_allclose(column["Size"].values, np.abs(expected).sum(axis=(1, 2, 3)), rtol=1e-5)
        assert (column.time, column.steps_done, list(column)) == (6, 6, ["Input", "Leaky", "Mix", "Size"])
    assert not list(Path().iterdir())


def test_state_can_be_set_between_steps(backend_name):
    with fed(backend=backend_name, set={"Leaky.keep": 0.5}) as column:
        column.step()
        column["Leaky"].V = DeviceArray(np.full(3, 8.0))
        column["Leaky"].total = 100
        column["Mix"].weights.data = 2
        column.step()
        expected = np.repeat(4 + 2 * ITEMS[:2].sum(axis=3, keepdims=True), 3, axis=3)
        np.testing.assert_allclose(column["Leaky"].V, expected, rtol=1e-6)
        np.testing.assert_allclose(column["Leaky"].total, 100 + expected, rtol=1e-6)


def test_state_is_fetched_once(monkeypatch):
    layer, snapshot, fetched = fed()["Leaky"], LeakyLayer.snapshot, []
    monkeypatch.setattr(LeakyLayer, "snapshot", lambda *both: fetched.append(1) or snapshot(*both))
    assert (layer.activity.shape, len(fetched)) == ((2, 4, 4, 3), 1)


def test_assignments_without_effect_are_refused():
    layer = fed()["Leaky"]
    assert layer.keep == 0.25
    with pytest.raises(PetapyError, match="nf cannot change between steps, because it shapes the model"):
        layer.nf = 7
    with pytest.raises(AttributeError, match="did you mean V"):
        layer.v = 1
    with pytest.raises(ValueError, match="read-only"):
        layer.V[:] = 1
    with pytest.raises(ValueError, match="shape"):
        layer.V = np.ones(7)
    with pytest.raises(TypeError, match="not an input layer"):
        layer.feed(ITEMS)


def test_an_unfed_array_layer_is_an_error_until_it_has_values():
    column = petapy.load(network(), backend="numpy")
    with pytest.raises(PetapyError, match=r"column\['Input'\].feed"):
        column.step()
    column["Input"].activity = ITEMS[:2]
    column.step(2)
    np.testing.assert_allclose(column["Leaky"].V, potential_after(2, column["Mix"].weights.data), rtol=1e-5)


def test_batches_from_another_library_start_again():
    column = fed()
    column["Input"].feed([DeviceArray(ITEMS[:3]), [DeviceArray(ITEMS[3:4])]])
    column.step(6)
    np.testing.assert_array_equal(column["Input"].activity, ITEMS[:2])


def test_a_restart_goes_on_in_the_data_that_were_fed(backend_name):
    with fed(backend=backend_name) as column:
        column.step(3)
        column.checkpoint("here")
        column.step(4)
        with fed(backend=backend_name, restart="here") as restarted:
            restarted.step(4)
            assert restarted.steps_done == 7
            np.testing.assert_array_equal(restarted["Leaky"].total, column["Leaky"].total)
    assert [path.name for path in Path().iterdir()] == ["here"]


def test_output_is_the_commands_also_when_resumed(tmp_path):
    plain = SMALL_LCA | {"column.savePictures": False}  # only the command draws pictures
    flags = [word for name, value in plain.items() for word in ("--set", f"{name}={value}")]
    assert command(tmp_path, "run", LCA, *flags, "-o", tmp_path / "out", "--backend", "numpy") == 0
    Path("out").rename("expected")
    for stop in (7, 15):
        changes = plain | {"column.stopTime": stop}
        with petapy.load(LCA, set=changes, output="out", resume=True, backend="numpy") as column:
            assert column.time == (0 if stop == 7 else 7)
            column.run()
    assert differing(Path("out"), Path("expected")) == []


def test_callbacks_keep_their_period_across_calls():
    column, calls = fed(), []
    cancel = column.every(2, lambda column: calls.append(column.time))
    column.every(3, lambda column: calls.append(-column.time))
    column.step(3)
    column.run()
    cancel()
    column.step(3)
    assert calls == [2, -3, 4, 6, -6, -9]


@pytest.mark.parametrize("advance", [lambda column: column.step(100), lambda column: column.run()])
def test_a_callback_or_ctrl_c_stops_between_steps(advance):
    def stop(column):
        raise StopIteration

    column = fed()
    cancel = column.every(2, stop)
    advance(column)
    assert column.steps_done == 2
    cancel()
    column.every(3, lambda column: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        advance(column)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    column.step(2)
    np.testing.assert_allclose(column["Leaky"].V, potential_after(5, column["Mix"].weights.data), rtol=1e-5)


def test_columns_do_not_interfere():
    def dictionary_after_learning(seed):
        with petapy.load(
            LCA, set=SMALL_LCA | {"column.randomSeed": seed}, backend="cpu", threads=2
        ) as column:
            for _ in range(15):
                column.step()
            return column["Dictionary"].weights.data.copy()

    seeds = [123456789, 987654321]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(dictionary_after_learning, seeds))
    np.testing.assert_array_equal(together, list(map(dictionary_after_learning, seeds)))
    assert not np.array_equal(*together)


def test_a_dropped_column_gives_back_its_threads_and_folder():
    gc.collect()
    before = set(threading.enumerate())
    column = fed(backend="cpu", threads=2, output="out")
    column.every(1, lambda _, column=column: None)
    column.step()
    with pytest.raises(PetapyError, match="another run is writing to out"):
        FolderLocks().take(Path("out"))
    del column
    gc.collect()
    assert set(threading.enumerate()) <= before
    locks = FolderLocks()
    locks.take(Path("out"))
    locks.release()


def test_weights_outlive_their_column(backend_name):
    with petapy.load(LCA, set=SMALL_LCA, backend=backend_name) as column:
        weights, transposed = column["Dictionary"].weights, column["ErrorToV1"].weights
        column.step(6)
    np.testing.assert_allclose(np.square(weights.data).sum(axis=(2, 3, 4)), 1, rtol=1e-5)
    np.testing.assert_array_equal(np.sort(transposed.data, axis=None), np.sort(weights.data, axis=None))


def test_closing_frees_the_memory_without_a_garbage_collection():
    model = petapy.Model(nx=1000, ny=1000)
    model.add(petapy.HyPerLayer, "Large")
    tracemalloc.start()
    try:
        with petapy.load(model, backend="cpu") as column:
            column.step()
            while_open = tracemalloc.get_traced_memory()[0]
        assert while_open - tracemalloc.get_traced_memory()[0] > 7_500_000
    finally:
        tracemalloc.stop()


def test_a_saved_model_runs_from_anywhere_with_its_own_class(tmp_path):
    np.save("items.npy", ITEMS)
    model = network(petapy.PvpLayer, inputPath=Path("items.npy"))
    model.save("models/saved.yaml")
    assert command(tmp_path / "models", "run", "saved.yaml", "--backend", "numpy") == 0
    column = petapy.load(model, backend="numpy")
    column.run()
    np.testing.assert_array_equal(
        petapy.read_pvp("models/output/Leaky.pvp").values[-2:], column["Leaky"].activity
    )


def test_a_class_without_a_file_is_given_to_load(caplog):
    class Doubling(petapy.HyPerLayer):
        def dynamics(self, s):
            s.V = 2 * s.V

    model = petapy.Model(nx=1, ny=1)
    model.add(Doubling, "Layer", valueV=3)
    model.save("saved.yaml")
    assert "keywords=[Doubling]" in caplog.text
    column = petapy.load("saved.yaml", keywords=[Doubling], backend="numpy")
    column.step(2)
    assert column["Layer"].V.item() == 12
    with pytest.raises(ModelError, match="unknown keyword Doubling"):
        petapy.load("saved.yaml")


def test_mistakes_and_warnings_name_the_line_that_added_the_object(caplog):
    model = petapy.Model(nx=4, ny=4)
    model.add(petapy.ANNLayer, "A", VTresh=1, valueBC=1)
    model.add(petapy.ANNLayer, "B", nf=0, initialWriteTime=1, writeStep=-1)
    with pytest.raises(
        ModelError, match=r"(?s)test_column.py:\d+.*did you mean VThresh.*nf must be at least 1"
    ):
        petapy.load(model)
    assert "initialWriteTime has no effect" in caplog.text
    with pytest.raises(ModelError):
        model.save("saved.yaml")
    assert not Path("saved.yaml").exists()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: petapy.load("absent.yaml"), "absent.yaml"),
        (lambda: petapy.load({}), "path of a model file"),
        (lambda: fed(set=["Leaky.keep=1"]), "dictionary"),
        (lambda: fed(set={"Leeky.keep": 1}), "did you mean Leaky"),
        (lambda: fed(backend="gpu"), "unknown back end"),
        (lambda: fed(threads=0), "threads must be at least 1"),
        (lambda: fed(restart="nowhere"), "nowhere"),
        (lambda: fed(restart=True), "resume=True"),
        (lambda: fed().step(-1), "at least 0"),
        (lambda: fed().step(2.5), "whole number"),
        (lambda: fed().every(0, print), "at least 1"),
        (lambda: fed()["Leeky"], "did you mean Leaky"),
        (lambda: copy.copy(fed()), "checkpoint"),
        (lambda: petapy.load(petapy.Model(nx=1, ny=1)).run(), "no stopTime"),
        (lambda: network().add("ANNLayer", "A"), "class of layer"),
        (lambda: network().add(petapy.ANNLayer, "Input"), "already"),
        (lambda: network().add(petapy.ANNLayer, "A", nf={}), "nf must be a number"),
        (lambda: network().save("model.json"), ".yaml"),
    ],
)
def test_bad_arguments_get_clear_errors(mistake, message):
    with pytest.raises((PetapyError, TypeError, ValueError, KeyError), match=message):
        mistake()


def test_a_closed_or_stepping_column_refuses_to_step():
    with fed() as column:
        column.every(1, lambda column: column.step())
        with pytest.raises(PetapyError, match="stepping already"):
            column.step()
    with pytest.raises(PetapyError, match="closed"):
        column.step()


def test_a_sweep_needs_a_choice():
    Path("swept.yaml").write_text(
        "column: {nx: 1, ny: 1}\nlayers: {A: {type: HyPerLayer}}\nsweeps: {A.valueV: [1, 2]}"
    )
    with pytest.raises(PetapyError, match=r"sweeps A\.valueV"):
        petapy.load("swept.yaml")
    assert petapy.load("swept.yaml", set={"A.valueV": 2}, backend="numpy")["A"].V.item() == 2


@pytest.mark.mpi
def test_ranks_share_a_column():
    program = (
        "import numpy, petapy\n"
        "from tests.api.test_column import fed\n"
        "from mpi4py import MPI\n"
        "with fed(mpi=True) as column:\n"
        "    column.step(5)\n"
        "    numpy.save(f'rank{MPI.COMM_WORLD.rank}.npy', column['Leaky'].V)"
    )
    subprocess.run(
        [MPIEXEC, "-n", "2", sys.executable, "-c", program], env=ENVIRONMENT, check=True, timeout=300
    )
    shares = np.concatenate([np.load(f"rank{rank}.npy") for rank in range(2)])
    np.testing.assert_allclose(shares, potential_after(5, fed()["Mix"].weights.data), rtol=1e-5)


@pytest.mark.process
def test_importing_is_lazy_and_every_name_resolves():
    program = "import sys, petapy; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], env=ENVIRONMENT, check=True)
    assert {"load", "HyPerLCALayer"} <= set(dir(petapy))
    assert all(getattr(petapy, name) for name in dir(petapy))
    assert not hasattr(petapy, "Nonsense")
