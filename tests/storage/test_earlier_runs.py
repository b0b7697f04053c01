"""Nothing is destroyed unasked."""

import errno
import itertools
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from petapy import open_run, write_pvp
from tests.support.counting import count, counting_model, numbered, saved_times, shelves, sums
from tests.support.failing import Killed, failing
from tests.support.models import learning_model
from tests.support.running import contents, petapy, sets, write_model

FORMATS = pytest.mark.parametrize("output_format", ["pvp", "hdf5"])
LEARN = ["run", "model.yaml", "--backend", "numpy"]


def without_inventory(files):
    return {name: content for name, content in files.items() if name != "petapy-run.json"}


@FORMATS
def test_a_new_run_moves_the_earlier_one_and_nothing_else(output_format, work, capsys):
    assert count(work, outputFormat=output_format) == 0
    assert petapy(work, "report", "out") == 0
    finished = contents(work / "out")
    mine = ["notes.txt", "Other.pvp", "probes/mine.txt", "Last/notes.txt"]
    for name in mine:
        (work / "out" / name).write_text("mine")
    assert count(work, stopTime=2, Gain__scale=5) == 0
    (shelf,) = shelves(work / "out")
    assert re.search(
        rf"earlier run, [\d.]+ KiB, are now in out/earlier/{shelf.name}\n", capsys.readouterr().out
    )
    assert without_inventory(contents(shelf)) == without_inventory(finished)
    assert [(work / "out" / name).read_text() for name in mine] == ["mine"] * 4
    assert (sums(shelf), saved_times(shelf)) == (list(range(7)), [6])
    assert (sums(work / "out"), saved_times(work / "out")) == ([0, 5, 10], [2])
    assert list(open_run(work / "out").outputs) == ["Sum"]


def test_an_earlier_run_can_be_resumed_where_it_now_lies(work):
    assert count(work) == count(work, Gain__scale=5) == 0
    assert count(work, "--resume", "-o", shelves(work / "out")[0], stopTime=8) == 0
    assert sums(shelves(work / "out")[0]) == list(range(9))


def test_overwrite_deletes_only_what_the_run_wrote(work):
    assert count(work, **numbered()) == 0
    (work / "out/saved/Checkpoint2/notes.txt").write_text("mine")
    assert count(work, "--overwrite", stopTime=1, Norm__probeOutputFile="other.txt") == 0
    left = {
        name for name in contents(work / "out") if not name.startswith(("Last", "pv.params", "petapy-run"))
    }
    assert left == {"Sum.pvp", "other_batchElement_0.txt", "saved/Checkpoint2/notes.txt"}


@FORMATS
@pytest.mark.parametrize("place", ["out/saved", "elsewhere"])
def test_a_branch_keeps_the_finished_run_whole(output_format, place, work):
    settings = {"outputFormat": output_format, **numbered(place)}
    assert count(work, **settings) == 0
    assert count(work, "-c", f"{place}/Checkpoint2", stopTime=4, Gain__scale=10, **settings) == 0
    (shelf,) = shelves(work / "out")
    assert (sums(shelf), saved_times(shelf)) == (list(range(7)), [4, 6])
    assert count(work, "--resume", stopTime=5, Gain__scale=10, **settings) == 0
    assert (sums(work / "out"), saved_times(work / "out")) == ([0, 1, 2, 12, 22, 32], [0, 2, 4, 5])
    assert open_run(work / "out")["Norm"].values[:, 0].tolist() == [0, 4, 8, 48, 88, 128]
    assert re.search(r"scale += 1;", (work / "out/pv.params.until-2").read_text())


def test_a_branch_with_overwrite_keeps_nothing(work):
    assert count(work, **numbered()) == 0
    assert count(work, "-c", "out/saved/Checkpoint2", "--overwrite", stopTime=3, **numbered()) == 0
    assert (sums(work / "out"), saved_times(work / "out"), shelves(work / "out")) == (
        [0, 1, 2, 3],
        [0, 2, 3],
        [],
    )


def test_a_branch_that_stops_writing_a_layer_shows_none_of_its_later_frames(work):
    settings = {"outputFormat": "hdf5", **numbered()}
    assert count(work, One__writeStep=1, **settings) == 0
    assert count(work, "-c", "out/saved/Checkpoint2", **settings) == 0
    assert open_run(work / "out")["One"].times.tolist() == [0, 1, 2]


@FORMATS
def test_another_runs_checkpoint_does_not_continue_this_folders_files(output_format, work):
    assert count(work, "-o", "other", stopTime=2, Gain__scale=7, outputFormat=output_format) == 0
    assert count(work, outputFormat=output_format) == 0
    assert count(work, "-c", "other/Last", stopTime=4) == 0
    assert (sums(work / "out"), sums(shelves(work / "out")[0])) == ([15, 16], list(range(7)))
    assert sums(work / "other") == [0, 7, 14]


def test_a_copy_of_a_checkpoint_continues_its_runs_files(work):
    assert count(work, stopTime=2) == 0
    shutil.copytree(work / "out/Last", work / "best")
    assert count(work, "--resume") == count(work, "-c", "best", stopTime=3, Gain__scale=3) == 0
    assert sums(work / "out") == [0, 1, 2, 5]


@pytest.mark.parametrize("restart", [[], ["-c", "shared"]])
def test_two_runs_with_one_last_checkpoint_folder_lose_neither(restart, work, capsys):
    settings = {"lastCheckpointDir": "shared", "Sum__writeStep": -1, "Norm__textOutputFlag": False}
    assert count(work, "-o", "a", **settings) == 0
    first = contents(work / "shared")
    assert count(work, "-o", "b", *restart, stopTime=6 + len(restart), Gain__scale=2, **settings) == 0
    assert contents(shelves(work)[0] / "shared") == first
    assert count(work, "-o", "a", "--resume", stopTime=9, **settings) == 1
    assert "no checkpoint of it is left" in capsys.readouterr().err


def test_dry_and_refused_runs_change_nothing(work):
    assert count(work, **numbered()) == 0
    before = contents(work)
    assert count(work, "-n", "--overwrite", Gain__scale=2) == 0
    assert count(work, **numbered()) == 1
    assert (
        count(work, "--overwrite", initializeFromCheckpointDir="gone", Sum__initializeFromCheckpointFlag=1)
        == 1
    )
    assert count(work, "--overwrite", "-c", "out/saved/Checkpoint2", nx=4) == 1
    assert contents(work) == before


def test_a_dry_runs_record_is_no_run(work):
    assert count(work, "-n") == count(work, "-n", Gain__scale=2) == 0
    assert open_run(work / "out").parameters["Gain"]["scale"] == 2
    assert count(work, "--resume") == 0
    assert shelves(work / "out") == []


@pytest.mark.parametrize(
    "name", ["Sum.pvp", "pv.params", "pv.params.lua", "Last/timeinfo.txt", "Last/Sum_V.pvp"]
)
def test_a_file_that_no_run_wrote_is_never_replaced(name, work, capsys):
    (work / "out/Last").mkdir(parents=True)
    (work / "out" / name).write_text("mine")
    before = contents(work)
    assert count(work, "--overwrite") == 1
    assert f"would replace out/{name}" in capsys.readouterr().err
    assert contents(work) == before


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_the_record_can_be_run_in_its_own_folder_and_survives(flags, work):
    assert count(work) == 0
    with (work / "out/pv.params").open("a") as file:
        file.write("// my remark\n")
    assert petapy(work, "run", "out/pv.params", "--backend", "numpy", *flags) == 0
    assert "my remark" in (shelves(work / "out")[0] / "pv.params").read_text()
    assert sums(work / "out") == list(range(7))


@pytest.mark.parametrize(
    "settings",
    [
        {"Dictionary__initWeightsFile": "output/Last/Dictionary_W.pvp"},
        {
            "column__initializeFromCheckpointDir": "output/Last",
            "Dictionary__initializeFromCheckpointFlag": True,
        },
    ],
)
def test_overwrite_keeps_the_checkpoint_that_the_run_starts_from(settings, tmp_path):
    learning_model(tmp_path)
    assert petapy(tmp_path, *LEARN) == 0
    last = contents(tmp_path / "output/Last")
    assert petapy(tmp_path, *LEARN, "--overwrite", *sets(**settings)) == 0
    (shelf,) = shelves(tmp_path / "output")
    assert contents(shelf / "Last") == last
    assert not (shelf / "V1.pvp").exists()


def test_a_second_stage_reads_the_first_in_the_same_folder_again_and_again(work):
    layer = {"type": "PvpLayer", "inputPath": "out/Sum.pvp", "displayPeriod": 1}
    column = {"nx": 2, "ny": 2, "stopTime": 6, "outputPath": "out"}
    write_model(work, {"column": column, "layers": {"Replay": layer}}, "second.yaml")
    for scale in (1, 2):
        assert count(work, Gain__scale=scale) == 0
        for flags in ([], ["--overwrite"]):
            assert petapy(work, "run", "second.yaml", "--backend", "numpy", *flags) == 0
            assert list((run := open_run(work / "out")).outputs) == ["Replay"]
            assert run["Replay"].values[-1].max() == 5 * scale
    assert sums(shelves(work / "out")[0]) == list(range(7))


@pytest.mark.parametrize("listed", ["out/Input.pvp", "link.pvp", "out/Last/Input_A.pvp"])
def test_a_listed_file_is_never_replaced(listed, tmp_path, capsys):
    write_pvp(tmp_path / "first.pvp", np.ones((1, 2, 2, 1)))
    (tmp_path / "link.pvp").symlink_to("out/Input.pvp")
    layer = {"type": "PvpListLayer", "inputPath": "list.txt", "displayPeriod": 1}
    write_model(
        tmp_path,
        {"column": {"nx": 2, "ny": 2, "stopTime": 1, "outputPath": "out"}, "layers": {"Input": layer}},
    )
    (tmp_path / "list.txt").write_text("first.pvp\n")
    assert petapy(tmp_path, *LEARN) == 0
    (tmp_path / "list.txt").write_text(f"first.pvp\n{listed}\n")
    before = contents(tmp_path)
    assert petapy(tmp_path, *LEARN, "--overwrite") == 1
    assert "which this run's output would overwrite" in capsys.readouterr().err
    assert contents(tmp_path) == before


@pytest.mark.parametrize("setting", ["column.printParamsFilename", "Norm.probeOutputFile"])
@pytest.mark.parametrize("name", ["../x.txt", "a/../../x.txt", "earlier/x.txt"])
def test_a_relative_name_stays_in_the_output_folder(setting, name, work, capsys):
    assert petapy(work, "check", "model.yaml", "--set", f"{setting}={name}") == 1
    assert re.search("must (stay within|not lie in)", capsys.readouterr().err)


def test_an_absolute_name_is_kept_like_any_other(work, tmp_path):
    settings = {"Norm__probeOutputFile": tmp_path / "norm.txt", **numbered()}
    assert count(work, **settings) == 0
    whole = (tmp_path / "norm_batchElement_0.txt").read_text()
    assert count(work, "-c", "out/saved/Checkpoint2", stopTime=3, **settings) == 0
    assert (tmp_path / "norm_batchElement_0.txt").read_text().splitlines() == whole.splitlines()[:4]
    assert [path.read_text() for path in shelves(work / "out")[0].rglob("norm_batchElement_0.txt")] == [whole]


def test_two_outputs_cannot_share_a_name(work, capsys):
    assert count(work, printParamsFilename="Sum.pvp") == 1
    assert "both named out/Sum.pvp" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["x.png", "x.svg", "x.pdf", "x.html"])
def test_a_command_replaces_its_own_picture_or_page_but_not_a_users(name, work):
    assert count(work) == 0
    words = ["report", "out", "-o", name] if name.endswith("html") else ["plot", "out/Sum.pvp", "-o", name]
    assert petapy(work, *words) == petapy(work, *words) == 0
    Image.new("L", (2, 2)).save(work / name, "png")
    before = contents(work)
    assert petapy(work, *words) == 1
    assert contents(work) == before


def test_a_log_is_added_to(work):
    (work / "run.log").write_text("mine\n")
    assert count(work, "-l", "run.log") == 0
    assert (work / "run.log").read_text().startswith("mine\nBack end")
    assert count(work, "-l", "model.yaml") == 1


@pytest.mark.parametrize("failure", [OSError(errno.EIO, "Input/output error"), Killed()])
@pytest.mark.parametrize("branches", [False, True])
@pytest.mark.slow
def test_a_failure_while_making_room_loses_nothing(failure, branches, work, tmp_path):
    assert count(work, **numbered(interval=4)) == 0
    words = ["-c", "out/saved/Checkpoint4"] if branches else []
    for failing_call in itertools.count():
        attempt = shutil.copytree(work, tmp_path / str(failing_call))
        with failing(failing_call, failure, [(os, "rename"), (os, "replace")]) as happened:
            count(attempt, *words, stopTime=5, Gain__scale=3)
        assert count(attempt, *words, stopTime=5, Gain__scale=3) == 0
        assert sums(attempt / "out") == ([0, 1, 2, 3, 4, 7] if branches else [0, 3, 6, 9, 12, 15])
        kept = [shelf for shelf in shelves(attempt / "out") if (shelf / "saved/Checkpoint6").exists()]
        assert [sums(shelf) for shelf in kept] == [list(range(7))]
        if not happened:
            break
    assert failing_call > 8


def test_a_new_sweep_sets_aside_the_runs_of_a_longer_one(tmp_path):
    work = counting_model(tmp_path, "sweeps: {Gain.scale: [1, 2, 3]}")
    assert count(work) == 0
    assert count(counting_model(tmp_path, "sweeps: {Gain.scale: [4, 5]}")) == 0
    assert [path.parent.name for path in sorted(work.glob("out/*/Sum.pvp"))] == [
        "paramsweep_0",
        "paramsweep_1",
    ]
    assert [sums(shelves(Path(member))[0])[1] for member in sorted(work.glob("out/*"))] == [1, 2, 3]


@pytest.mark.parametrize("record", ["pv.params", "pv.params.lua"])
def test_a_record_that_is_run_elsewhere_leaves_the_first_checkpoint(record, tmp_path):
    model = {"column": {"nx": 1, "ny": 1, "stopTime": 2}, "layers": {"A": {"type": "ConstantLayer"}}}
    assert petapy(tmp_path, "run", write_model(tmp_path, model), "-o", "first", "--backend", "numpy") == 0
    before = contents(tmp_path / "first")
    assert petapy(tmp_path, "run", f"first/{record}", "-o", "second", "--backend", "numpy") == 0
    assert contents(tmp_path / "first") == before
    assert (tmp_path / "second" / "Last" / "A_V.pvp").is_file()
