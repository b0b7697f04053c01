"""Resuming continues this run, or refuses."""

import os
import shlex
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import petapy as api
from petapy import open_run
from petapy.engine.running import advance
from tests.support.counting import count, counting_model, numbered, saved_times, shelves, sums
from tests.support.models import LEARNING, learning_model
from tests.support.running import contents, mismatch, petapy, sets, write_model

RUN = ["run", "model.yaml", "--backend", "numpy"]
PLACES = [{}, {"lastCheckpointDir": "elsewhere"}, numbered(), numbered("apart")]


@pytest.mark.parametrize("first", PLACES)
@pytest.mark.parametrize("second", PLACES)
def test_the_latest_checkpoint_is_found_wherever_it_was_written(first, second, work):
    for stop, place in [(3, first), (5, second), (6, first)]:
        assert count(work, "--resume", stopTime=stop, Gain__scale=stop, **place) == 0
    assert sums(work / "out") == [0, 3, 6, 9, 14, 19, 25]
    assert shelves(work / "out") == []


def test_a_checkpoint_from_python_counts_too(work):
    with api.load(work / "model.yaml", backend="numpy", output=work / "out") as column:
        column.step(4)
        column.checkpoint(work / "mine")
    assert count(work, "--resume", Gain__scale=2) == 0
    assert sums(work / "out") == [0, 1, 2, 3, 4, 6, 8]


def test_folders_can_be_moved(work):
    assert count(work, stopTime=2, **numbered("saved")) == 0
    (work / "runs").mkdir()
    (work / "out").rename(work / "runs/first")
    assert count(work, "--resume", "-o", "runs/first", stopTime=3, **numbered("saved")) == 0
    (work / "saved").rename(work / "renamed")
    assert count(work, "--resume", "-o", "runs/first", **numbered("renamed")) == 0
    assert sums(work / "runs/first") == list(range(7))


@pytest.mark.parametrize("lost", ["Last", "Last/timeinfo.bin", "Last/manifest.json Last/timeinfo.bin"])
def test_it_never_starts_again_over_progress(lost, work):
    assert count(work) == 0
    for path in (work / "out" / name for name in lost.split()):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    before = contents(work)
    assert count(work, "--resume") == count(work, "--resume", **numbered()) == 1
    assert contents(work) == before


def test_the_checkpoints_of_the_run_before_are_not_this_runs(work, capsys):
    assert (
        count(work, **numbered("apart")) == count(work, stopTime=2, Gain__scale=5, lastCheckpointDir="") == 0
    )
    assert count(work, "--resume", **numbered("apart")) == 1
    assert "had begun, but no checkpoint of it is left" in capsys.readouterr().err


def test_a_run_that_was_killed_before_its_first_checkpoint_starts_again(work):
    with api.load(work / "model.yaml", backend="numpy", output=work / "live") as column:
        column.step(2)
        shutil.copytree(work / "live", work / "out")  # what a kill would leave now
    assert count(work, "-r") == 1
    assert count(work, "--resume") == 0
    assert [sums(folder) for folder in (work / "out", *shelves(work / "out"))] == [[*range(7)], [0, 1, 2]]


def test_an_emptied_folder_holds_no_run(work):
    assert count(work) == 0
    for path in (work / "out").iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert count(work, "--resume") == 0


def test_a_file_that_is_not_the_runs_own_is_not_continued(work, capsys):
    assert count(work, stopTime=2) == count(work, "-o", "other", Gain__scale=3) == 0
    shutil.copy(work / "other/Sum.pvp", work / "out")
    assert count(work, "--resume") == 1
    assert "out/Sum.pvp is not the file that the checkpoint measured" in capsys.readouterr().err


@pytest.mark.parametrize("way_on", [["--resume"], ["-c", "output/saved/Checkpoint09"]])
def test_a_seed_that_was_not_given_is_kept(way_on, tmp_path):
    learning_model(tmp_path)
    write_model(tmp_path, LEARNING.replace("randomSeed: 1234567890, ", ""))
    redrawn = sets(column__suppressNonplasticCheckpoints=True, Dictionary__plasticityFlag=False)
    words = [*RUN, *redrawn, *sets(column__checkpointWrite=True, column__checkpointWriteStepInterval=50)]
    saved = sets(column__checkpointWriteDir="output/saved", column__checkpointIndexWidth=2)
    assert (
        petapy(tmp_path, *words, *saved, *sets(column__stopTime=9))
        == petapy(tmp_path, *words, *saved, *way_on)
        == 0
    )
    seed = open_run(tmp_path / "output").parameters["column"]["randomSeed"]
    assert (
        petapy(tmp_path, *words, "-s", seed, "-o", "whole", *sets(column__checkpointWriteDir="whole/saved"))
        == 0
    )
    assert (tmp_path / "output/V1.pvp").read_bytes() == (tmp_path / "whole/V1.pvp").read_bytes()


def test_another_seed_or_format_is_refused_or_overruled(work, capsys):
    assert count(work, "-s", 0, stopTime=2, outputFormat="hdf5") == 0
    before = contents(work)
    assert count(work, "--resume", "-s", 5) == count(work, "--resume", outputFormat="pvp") == 1
    assert contents(work) == before
    write_model(work, (work / "model.yaml").read_text().replace("nx: 2", "randomSeed: 8, nx: 2"))
    capsys.readouterr()
    assert count(work, "--resume") == 0
    assert "randomSeed is 8, but a restart keeps the run's own, which is 0" in capsys.readouterr().err
    column = open_run(work / "out").parameters["column"]
    assert (column["randomSeed"], column["outputFormat"], sums(work / "out")) == (0, "hdf5", list(range(7)))


def test_a_changed_parameter_is_named_and_its_record_kept(work, capsys):
    assert (
        count(work, stopTime=2)
        == count(work, "--resume", stopTime=4)
        == count(work, "--resume", Gain__scale=2)
        == 0
    )
    assert "Gain.scale was 1, and is now 2" in capsys.readouterr().out
    assert [path.name for path in work.glob("out/*until*")] == ["pv.params.until-4"]


@pytest.fixture
def stop_after(monkeypatch):
    """Has SIGTERM come after some steps of the run with this number."""

    def arrange(steps, run=0):
        calls = iter(range(1000))

        def stopped(column, count, requests, progress):
            if next(calls) == run:
                advance(column, steps, requests)
                requests.stop = signal.SIGTERM
            return advance(column, count, requests, progress)

        monkeypatch.setattr("petapy.cli.job.advance", stopped)

    return arrange


def printed_command(capsys):
    return shlex.split(capsys.readouterr().out.splitlines()[-1])[1:]


def test_the_number_of_checkpoints_kept_holds_across_stops(work, stop_after):
    settings = {
        **numbered(interval=4),
        "deleteOlderCheckpoints": True,
        "numCheckpointsKept": 2,
        "stopTime": 99,
    }
    for _ in range(4):
        stop_after(3)
        assert count(work, "--resume", **settings) == 143
    assert sorted(os.listdir(work / "out/saved")) == ["Checkpoint09", "Checkpoint12"]


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
@pytest.mark.slow
def test_resuming_a_new_sweep_does_not_continue_the_old_one(flags, tmp_path, stop_after, capsys):
    assert count(counting_model(tmp_path, "sweeps: {Gain.scale: [1, 2, 3]}"), stopTime=2) == 0
    stop_after(1, run=1)
    assert count(counting_model(tmp_path, "sweeps: {Gain.scale: [4, 5, 6]}"), *flags, stopTime=2) == 143
    assert petapy(tmp_path, *printed_command(capsys)) == 0
    assert [sums(member) for member in sorted(tmp_path.glob("out/*"))] == [[0, 4, 8], [0, 5, 10], [0, 6, 12]]


def test_the_printed_command_resumes_a_new_grid(tmp_path, stop_after, capsys):
    assert count(counting_model(tmp_path), "--sweep", "Gain.scale=1,2,3", stopTime=2) == 0
    stop_after(1, run=1)
    assert count(tmp_path, "--sweep", "Gain.scale=4,5,6", stopTime=2) == 143
    assert petapy(tmp_path, *printed_command(capsys)) == 0
    assert [sums(member) for member in sorted(tmp_path.glob("out/*"))] == [[0, 4, 8], [0, 5, 10], [0, 6, 12]]


def test_resuming_a_sweep_from_a_checkpoint_starts_every_run_there(tmp_path, stop_after, capsys):
    assert count(counting_model(tmp_path), "-o", "base", stopTime=2) == 0
    stop_after(1)
    assert (
        count(counting_model(tmp_path, "sweeps: {Gain.scale: [10, 20]}"), "-c", "base/Last", stopTime=4)
        == 143
    )
    assert petapy(tmp_path, *printed_command(capsys)) == 0
    assert [sums(member) for member in sorted(tmp_path.glob("out/*"))] == [[12, 22], [22, 42]]


@pytest.mark.parametrize(
    ("values", "said"), [([2, 1], "another run of the sweep"), (list(range(1, 12)), "rename it")]
)
def test_a_run_of_a_sweep_is_not_resumed_as_another(values, said, tmp_path, capsys):
    assert count(counting_model(tmp_path, "sweeps: {Gain.scale: [1, 2]}"), stopTime=2) == 0
    before = contents(tmp_path / "out")
    assert count(counting_model(tmp_path, f"sweeps: {{Gain.scale: {values}}}"), "--resume") == 1
    assert said in capsys.readouterr().err
    assert contents(tmp_path / "out") == before


def test_a_checkpoint_of_one_run_of_a_sweep_restarts_that_run_alone(tmp_path):
    assert count(counting_model(tmp_path, "sweeps: {Gain.scale: [1, 2]}"), stopTime=1) == 0
    assert count(tmp_path, "-c", "out/paramsweep_1/Last", stopTime=2) == 0
    assert [sums(member) for member in sorted(tmp_path.glob("out/*"))] == [[0, 1], [0, 2, 4]]


@pytest.mark.parametrize(
    ("more", "words", "said"),
    [
        ("", sets(column__initializeFromCheckpointDir="x"), "no object would start from"),
        ("sweeps: {column.randomSeed: [1, 2]}", ["-s", "3"], "the same randomSeed"),
        ("", ["-d", "0"], "uses none"),
        ("", ["-o", ""], "is empty"),
    ],
)
def test_a_setting_without_effect_is_an_error(more, words, said, tmp_path, capsys):
    assert count(counting_model(tmp_path, more), *words) == 1
    assert said in capsys.readouterr().err


RELEASE = Path(__file__).with_name("release_0_1_0")
AS_STORED = {
    "pvp": sets(
        column__checkpointWrite=True,
        column__checkpointWriteDir="pvp/saved",
        column__checkpointWriteStepInterval=100,
        column__deleteOlderCheckpoints=True,
        column__suppressNonplasticCheckpoints=True,
    ),
    "hdf5": [],
}


@pytest.mark.parametrize("stored", AS_STORED)
def test_a_run_of_0_1_0_opens_and_resumes_to_its_own_numbers(stored, backend_name, tmp_path, capsys):
    work = shutil.copytree(RELEASE, tmp_path / "work")
    assert (open_run(work / stored)["Code"].times[-1], saved_times(work / stored)) == (5, [5])
    for stop in (7, 10):
        words = ["run", "model.yaml", "--backend", backend_name, "-o", stored, "--resume", *AS_STORED[stored]]
        assert petapy(work, *words, *sets(column__stopTime=stop)) == 0
    assert capsys.readouterr().err == ""
    assert (saved_times(work / stored), shelves(work / stored)) == ([10], [])
    for name in ("Code", "Learn"):
        wanted = api.read_pvp(work / f"whole/{name}.pvp").values
        np.testing.assert_allclose(open_run(work / stored)[name].values, wanted, atol=1e-5)
    assert stored == "hdf5" or mismatch(work / "pvp/Code.pvp", work / "whole/Code.pvp") is None


@pytest.mark.parametrize("stored", AS_STORED)
def test_a_run_of_0_1_0_is_set_aside_whole(stored, tmp_path):
    work = shutil.copytree(RELEASE, tmp_path / "work")
    assert petapy(work, *RUN, "-o", stored) == 0
    kept = contents(shelves(work / stored)[0])
    del kept["petapy-run.json"]
    assert kept == contents(RELEASE / stored)


def test_a_last_checkpoint_that_0_1_0_marked_as_outdated_is_not_resumed(tmp_path):
    work = shutil.copytree(RELEASE, tmp_path / "work")
    (work / "hdf5/.Last.writing").mkdir()
    (work / "hdf5/.Last.writing/outdated").touch()
    assert petapy(work, *RUN, "-o", "hdf5", "--resume") == 1


def test_overwrite_does_not_delete_petavisions_files(work):
    assert count(work) == 0
    for name in ("petapy-run.json", "Last/manifest.json", "Last/outputs.json"):
        (work / "out" / name).unlink()
    record = work / "out/pv.params"
    record.write_text("// PetaVision\n" + record.read_text().partition("\n")[2])
    assert count(work, "--overwrite", stopTime=1) == 0
    assert (sums(shelves(work / "out")[0]), saved_times(shelves(work / "out")[0])) == (list(range(7)), [6])
