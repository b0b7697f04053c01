"""Damage, kills, full disks and other runs never cost a checkpoint."""

import errno
import itertools
import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from petapy import open_run
from petapy.errors import DataError
from petapy.io.pvp import read_pvp
from petapy.storage.checkpoints import folders
from petapy.storage.checkpoints.manifest import verify
from petapy.storage.locking import FolderLocks
from tests.support.failing import Killed, failing
from tests.support.models import every, learning_model
from tests.support.running import ROOT, contents, differing, petapy, petapy_process, sets

RUN = ["run", "model.yaml", "--backend", "numpy"]


@pytest.fixture
def work(tmp_path):
    return learning_model(tmp_path / "work").parent


@pytest.fixture
def finished(work):
    assert petapy(work, *RUN, *every(10)) == 0
    return work


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-1] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "flipped": ("Dictionary_W.pvp", flip_a_bit),
    "cut": ("V1_V.pvp", lambda path: os.truncate(path, 100)),
    "missing": ("Recon_A.pvp", Path.unlink),
    "manifest": ("manifest.json", lambda path: path.write_text("{")),
}


@pytest.mark.parametrize("kind", DAMAGE)
@pytest.mark.slow
def test_a_damaged_checkpoint_is_named_and_skipped(kind, finished, tmp_path, capsys):
    shutil.copytree(finished, tmp_path / "before")
    name, damage = DAMAGE[kind]
    damage(finished / "output/checkpoints/Checkpoint24" / name)
    assert petapy(finished, *RUN, *every(10), "-c", "output/checkpoints/Checkpoint24") == 1
    assert f"Checkpoint24/{name} is damaged" in capsys.readouterr().err
    assert petapy(finished, *RUN, *every(10), "-r") == 0
    printed = capsys.readouterr()
    assert "skipping output/checkpoints/Checkpoint24" in printed.err
    assert "Restarting from output/checkpoints/Checkpoint20" in printed.out
    assert differing(finished, tmp_path / "before") == []


def test_resume_does_not_start_afresh_over_a_damaged_checkpoint(work, capsys):
    assert petapy(work, *RUN) == 0
    flip_a_bit(work / "output/Last/V1_V.pvp")
    before = contents(work)
    assert petapy(work, *RUN, "--resume") == 1
    assert "no checkpoint is whole" in capsys.readouterr().err
    assert contents(work) == before


def test_a_newer_format_is_refused_not_skipped(finished, capsys):
    manifest = finished / "output/checkpoints/Checkpoint24/manifest.json"
    manifest.write_text(json.dumps({"format": 99, "petapy": "9.0"}))
    assert petapy(finished, *RUN, *every(10), "-r") == 1
    assert "format 99, from petapy 9.0" in capsys.readouterr().err


def test_resume_starts_and_continues_but_r_needs_a_checkpoint(work, tmp_path, capsys):
    assert petapy(work, *RUN, "-r") == 1
    assert "there is no checkpoint in output/Last" in capsys.readouterr().err
    assert not (work / "output").exists()
    for stop in (9, 24, 24):
        assert petapy(work, *RUN, "--resume", *sets(column__stopTime=stop)) == 0
    assert petapy(learning_model(tmp_path / "whole").parent, *RUN) == 0
    assert differing(work, tmp_path / "whole") == []


def test_a_fresh_run_keeps_earlier_checkpoints_unless_told(finished, capsys):
    before = contents(finished)
    assert petapy(finished, *RUN, *every(10)) == 1
    assert "--resume, or replace it with --overwrite" in capsys.readouterr().err
    assert contents(finished) == before
    assert petapy(finished, *RUN, *every(10), "-n") == 0
    assert petapy(finished, *RUN, *every(10), "--overwrite", *sets(column__stopTime=12)) == 0
    assert sorted(os.listdir(finished / "output/checkpoints")) == [
        "Checkpoint00",
        "Checkpoint10",
        "Checkpoint12",
    ]


@pytest.mark.parametrize("held", ["output", "elsewhere/.Last.writing"])
def test_two_runs_cannot_share_a_folder(held, work, capsys):
    other, words = FolderLocks(), [*RUN, *sets(column__lastCheckpointDir="elsewhere/Last")]
    other.take(work / held)
    assert petapy(work, *words) == 1
    assert "another run is writing" in capsys.readouterr().err
    assert not (work / "output/V1.pvp").exists()
    other.release()
    assert petapy(work, *words) == 0


def test_a_dry_run_leaves_the_record_of_a_running_one_alone(work, capsys):
    other = FolderLocks()
    other.take(work / "output")
    assert petapy(work, *RUN, "-n") == 1
    assert "another run is writing" in capsys.readouterr().err
    assert contents(work / "output") == {}
    other.release()
    assert petapy(work, *RUN, "-n") == petapy(work, *RUN) == 0


@pytest.mark.parametrize("last", ["file/Last", "file"])
def test_an_impossible_checkpoint_folder_is_found_before_the_run(last, work, capsys):
    (work / "file").touch()
    assert petapy(work, *RUN, *sets(column__lastCheckpointDir=last)) == 1
    assert f"cannot write {last}:" in capsys.readouterr().err
    assert not (work / "output/V1.pvp").exists()


def test_a_changed_model_is_explained_and_nothing_is_cut(finished, capsys):
    before = contents(finished)
    assert petapy(finished, *RUN, *every(10), "-c", "output/checkpoints/Checkpoint10", *sets(V1__nf=6)) == 1
    error = capsys.readouterr().err
    assert 'HyPerLCALayer "V1"' in error
    assert "the model has 4 frames of nx=4, ny=4, nf=6, the checkpoint 4 of nx=4, ny=4, nf=8" in error
    assert "6 shared patches" in error
    assert contents(finished) == before


def test_missing_output_starts_afresh_but_short_output_is_an_error(finished, capsys):
    words = [*RUN, *every(10), "-c", "output/checkpoints/Checkpoint10"]
    (finished / "output/Recon.pvp").unlink()
    assert petapy(finished, *words) == 0
    assert "Recon.pvp is missing" in capsys.readouterr().err
    os.truncate(finished / "output/V1.pvp", 90)
    assert petapy(finished, *words) == 1
    assert "V1.pvp has 90 bytes" in capsys.readouterr().err


@pytest.mark.parametrize("output_format", ["pvp", "hdf5"])
@pytest.mark.slow
def test_output_that_started_afresh_does_so_again(output_format, work):
    def branch(folder, checkpoint, stop):
        settings = sets(column__stopTime=stop, column__lastCheckpointDir=f"{folder}/Last")
        assert petapy(work, *words, *settings, "-o", folder, "-c", checkpoint) == 0

    def written(folder):
        run = open_run(work / folder)
        frames = {name: (x.times.tolist(), np.array(x.values).tobytes()) for name, x in run.outputs.items()}
        return frames, {
            name: text
            for name, text in contents(work / folder).items()
            if name.endswith("txt") and "earlier" not in name
        }

    words, start = [*RUN, *sets(column__outputFormat=output_format)], "output/checkpoints/Checkpoint06"
    assert petapy(work, *words, *every(6)) == 0
    branch("once", start, 24)
    # Empty files, then shorter ones than the checkpoint records, then longer ones.
    for checkpoint, stop in [(start, 6), (start, 7), ("again/Last", 12), (start, 24), (start, 24)]:
        branch("again", checkpoint, stop)
    assert written("again") == written("once")


@pytest.mark.parametrize(("output_format", "name"), [("pvp", "Recon.pvp"), ("hdf5", "run.h5")])
@pytest.mark.slow
def test_a_later_checkpoint_of_a_lost_file_does_not_continue_its_successor(output_format, name, work, capsys):
    words = [*RUN, *sets(column__outputFormat=output_format, column__stopTime=48)]
    assert petapy(work, *words, *every(12)) == 0
    shutil.copytree(work / "output/checkpoints/Checkpoint24", work / "kept")
    (work / "output" / name).unlink()
    assert petapy(work, *words, *every(18), "-c", "output/checkpoints/Checkpoint12") == 0
    capsys.readouterr()
    assert petapy(work, *words, *every(18), "-c", "kept") == 0
    assert "starts afresh" in capsys.readouterr().err
    assert sorted(set(open_run(work / "output")["Recon"].times)) == [30, 36, 42, 48]


@pytest.mark.slow
def test_an_original_that_is_put_back_is_continued(finished, tmp_path):
    shutil.copytree(finished, tmp_path / "before")
    words, names = [*RUN, *every(10), "-c", "output/checkpoints/Checkpoint10"], ["V1.pvp", "Dictionary.pvp"]
    for stop in (10, 24):
        for name in names:
            (finished / "output" / name).unlink()
        assert petapy(finished, *words, *sets(column__stopTime=stop)) == 0
        for name in names:
            shutil.copy(tmp_path / "before/output" / name, finished / "output")
        assert petapy(finished, *words) == 0
        assert differing(finished, tmp_path / "before") == []


@pytest.mark.parametrize("last", ["output/Last", "output"])
def test_a_users_file_in_the_checkpoint_folder_survives(last, work):
    words = [*RUN, *sets(column__lastCheckpointDir=last)]
    assert petapy(work, *words, *sets(column__stopTime=6)) == 0
    (work / last / "notes.txt").write_text("mine")
    assert petapy(work, *words, "-r") == 0
    assert (work / last / "notes.txt").read_text() == "mine"
    assert "time = 24" in (work / last / "timeinfo.txt").read_text()
    assert (work / "output/V1.pvp").exists()
    verify(work / last)


def test_deleting_older_checkpoints_spares_foreign_files(finished, caplog):
    checkpoint = finished / "output/checkpoints/Checkpoint10"
    (checkpoint / "notes.txt").write_text("mine")
    folders.Workshop.beside(checkpoint).delete(checkpoint)
    assert os.listdir(checkpoint) == ["notes.txt"]
    assert "did not write" in caplog.text


@pytest.mark.process
def test_a_file_size_limit_gives_one_message_and_keeps_the_last_checkpoint(work):
    quiet = [
        *RUN,
        *sets(V1__writeStep=-1, Recon__writeStep=-1, Dictionary__writeStep=-1, TimeScale__textOutputFlag=0),
    ]
    assert petapy(work, *quiet, *sets(column__stopTime=6)) == 0
    before = contents(work / "output/Last")
    limit = 2100  # below the size of the layers' files
    words = [*quiet, "-r"]
    done = petapy_process(
        work, *words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    )
    assert done.returncode == 1
    assert done.stderr.count("error:") == 1
    assert "File too large" in done.stderr
    assert "Traceback" not in done.stderr
    assert contents(work / "output/Last") == before


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), Killed()])
@pytest.mark.parametrize("can_swap", [True, False])
@pytest.mark.slow
def test_a_failure_at_any_write_leaves_a_whole_checkpoint(failure, can_swap, work, tmp_path, monkeypatch):
    assert petapy(learning_model(tmp_path / "whole").parent, *RUN) == 0
    assert petapy(work, *RUN, *sets(column__stopTime=9)) == 0
    if not can_swap:
        monkeypatch.setattr(folders, "_exchange", lambda a, b: False)
    for failing_call in itertools.count(0, 17):
        attempt = shutil.copytree(work, tmp_path / f"attempt{failing_call}")
        with failing(failing_call, failure, [(os, "fsync"), (shutil, "move")]) as happened:
            petapy(attempt, *RUN, "-r")
        assert petapy(attempt, *RUN, "-r") == 0
        assert differing(attempt, tmp_path / "whole") == []
        assert not (attempt / "output/earlier").exists()
        if not happened:
            break
    assert failing_call > 50


@pytest.mark.process
def test_sigkill_at_random_moments():
    done = subprocess.run(
        [sys.executable, ROOT / "benchmarks/kill_and_resume.py", "--kills", "8"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert " 0 differ" in done.stdout


@pytest.mark.parametrize(
    "settings",
    [
        {"Input__inputPath": "output/Recon.pvp"},
        {"Dictionary__initWeightsFile": "output/Dictionary.pvp"},
        {"V1__InitVType": "InitVFromFile", "V1__Vfilename": "output/../output/V1.pvp"},
        {"Input__inputPath": "output/run.h5:Recon", "column__outputFormat": "hdf5"},
    ],
)
def test_output_never_overwrites_an_input(settings, work, capsys):
    assert petapy(work, *RUN, *sets(column__outputFormat=settings.get("column__outputFormat", "pvp"))) == 0
    before = contents(work)
    assert petapy(work, *RUN, *sets(**settings)) == 1
    assert "which this run's output would overwrite" in capsys.readouterr().err
    assert contents(work) == before


def test_a_new_run_can_branch_from_a_checkpoint_of_one_that_is_still_going(finished):
    still_going = FolderLocks()
    still_going.take(finished / "output/checkpoints/.checkpoints.writing")
    assert petapy(finished, *RUN, "-o", "branch", "-c", "output/checkpoints/Checkpoint10") == 0
    still_going.release()
    weights = "branch/Last/Dictionary_W.pvp", "output/checkpoints/Checkpoint24/Dictionary_W.pvp"
    assert (finished / weights[0]).read_bytes() == (finished / weights[1]).read_bytes()


def test_a_file_system_without_locks_warns_once_for_each_folder(work, monkeypatch, capsys):
    def unsupported(descriptor, operation):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", unsupported)
    assert petapy(work, *RUN, *every(5)) == 0
    assert capsys.readouterr().err.count("cannot be locked") == 2


@pytest.mark.process
def test_a_full_disk_under_the_log_does_not_hide_the_error(work):
    (work / "run.log").write_text("x" * 5000)
    done = petapy_process(
        work,
        *RUN,
        "--resume",
        "-l",
        "run.log",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2100, 2100)),
    )
    assert done.returncode == 1
    assert "warning: cannot write run.log" in done.stderr
    assert done.stderr.count("error: output/") == 1
    assert "Traceback" not in done.stderr
    assert (work / "run.log").read_text() == "x" * 5000


def test_weights_edited_by_hand_are_not_overruled_by_an_extra_file(work, capsys):
    words = [*RUN, *every(10), *sets(Dictionary__sharedWeights=False)]
    assert petapy(work, *words) == 0
    early, late = work / "output/checkpoints/Checkpoint00", work / "output/checkpoints/Checkpoint20"
    shutil.copy(early / "Dictionary_W.pvp", late)
    assert petapy(work, *words, "-c", late) == 1
    assert "delete manifest.json" in capsys.readouterr().err
    (late / "manifest.json").unlink()
    assert petapy(work, *words, "-c", late, *sets(column__stopTime=21)) == 0
    edited, resumed = (read_pvp(x / "Dictionary_W.pvp") for x in (early, late.with_name("Checkpoint21")))
    np.testing.assert_array_equal(resumed.values[0], edited.values[0])


def test_a_full_disk_at_closing_does_not_leave_the_folder_locked(work, monkeypatch):
    def full(outputs):
        raise DataError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("petapy.storage.outputs.Outputs.close", full)
        assert petapy(work, *RUN) == 1
    assert petapy(work, *RUN) == 0
