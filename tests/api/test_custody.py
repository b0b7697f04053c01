"""A column is whole, or refuses to go on."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import petapy
from petapy import PetapyError
from petapy.layers.base import Layer
from petapy.storage.locking import FolderLocks
from tests.support.counting import counting_model, saved_times, shelves, sums
from tests.support.models import learning_model
from tests.support.running import contents


@pytest.fixture
def load(tmp_path):
    model = counting_model(tmp_path) / "model.yaml"
    return lambda **options: petapy.load(model, **{"backend": "numpy", "output": tmp_path / "out", **options})


@pytest.mark.parametrize("method", ["before_steps", "after_steps", "write_output", "flush"])
def test_an_interrupted_step_is_neither_continued_nor_saved(method, load, tmp_path, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    with load() as column:
        column.run()
        with monkeypatch.context() as patch:
            patch.setattr(Layer, method, interrupted)
            with pytest.raises(KeyboardInterrupt):
                column.step(3)
        for use in (column.step, column.run, lambda: column.checkpoint(tmp_path / "torn")):
            with pytest.raises(PetapyError, match="in the middle of a step"):
                use()
    with load(resume=True) as column:
        column.step(1)
    assert (sums(tmp_path / "out"), shelves(tmp_path / "out")) == (list(range(8)), [])


def test_another_thread_is_refused_while_one_steps(tmp_path):
    inside, may_go_on = threading.Event(), threading.Event()
    with petapy.load(learning_model(tmp_path), backend="numpy") as column, ThreadPoolExecutor(1) as pool:
        weights = column["Dictionary"].weights
        column.every(2, lambda column: (column["V1"].V, weights.data, inside.set(), may_go_on.wait()))
        stepping = pool.submit(column.step, 2)
        assert inside.wait(60)
        uses = [
            column.step,
            column.close,
            lambda: column.checkpoint(tmp_path / "saved"),
            lambda: column["V1"].V,
            lambda: setattr(column["V1"], "V", 0),
            lambda: weights.data,
            lambda: setattr(weights, "data", 0),
        ]
        try:
            for use in uses:
                with pytest.raises(PetapyError, match="another thread"):
                    use()
        finally:
            may_go_on.set()
        stepping.result()
        column.step()
        assert column.time == 3


def _use_in_child(column):
    assert column["Sum"].V.max() == 2
    for use in (column.step, lambda: column.checkpoint("saved"), lambda: setattr(column["Sum"], "V", 0)):
        with pytest.raises(PetapyError, match="forked process"):
            use()
    column.close()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("output_format", ["pvp", "hdf5"])
def test_a_forked_child_can_only_look(output_format, load, tmp_path):
    with load(backend="cpu", threads=2, set={"column.outputFormat": output_format}) as column:
        column.step(2)
        child = multiprocessing.get_context("fork").Process(target=_use_in_child, args=(column,))
        child.start()
        child.join(60)
        assert child.exitcode == 0
        with pytest.raises(PetapyError, match="another run"):
            FolderLocks().take(tmp_path / "out")
        column.run()
    assert sums(tmp_path / "out") == list(range(7))


@pytest.mark.parametrize("output_format", ["pvp", "hdf5"])
def test_a_cell_that_is_run_again_takes_the_folder_over(output_format, load, tmp_path, caplog):
    first = load(set={"column.outputFormat": output_format})
    first.step(3)
    with pytest.raises(PetapyError, match="no checkpoint"):
        load(resume=True)
    first.step()
    with load(set={"Gain.scale": 2}) as second:
        assert first["Sum"].V.max() == 4
        with pytest.raises(PetapyError, match="a newer column has taken over"):
            first.step()
        first.close()
        second.run()
    assert "The files of an earlier run" in caplog.text
    assert sums(shelves(tmp_path / "out")[0]) == list(range(5))
    assert (sums(tmp_path / "out"), saved_times(tmp_path / "out")) == (list(range(0, 14, 2)), [6])


def test_a_column_that_is_stepping_keeps_its_folder(load):
    with load() as column:
        column.every(1, lambda column: load())
        with pytest.raises(PetapyError, match="another run is writing"):
            column.step()


def test_steps_after_the_last_checkpoint_are_kept_when_resuming(load, tmp_path):
    with load() as column:
        column.run()
        column.step(2)
    load(resume=True).close()
    assert sums(shelves(tmp_path / "out")[0]) == list(range(9))


def test_output_stays_in_its_folder_when_the_program_changes_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(counting_model(tmp_path / "a"))
    (tmp_path / "b").mkdir()
    with petapy.load("model.yaml", backend="numpy", output=True) as column:
        os.chdir(tmp_path / "b")
        column.run()
    assert (sums(tmp_path / "a/out"), contents(tmp_path / "b")) == (list(range(7)), {})
