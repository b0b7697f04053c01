"""Signals, triggers, and restarts that cross back ends and versions."""

import shlex
import shutil
import signal
import struct
from pathlib import Path

import pytest

from petapy.engine.running import advance
from petapy.storage.checkpoints.folders import numbered
from tests.support.live import live_run, wait_for
from tests.support.models import NUMBERED, every, learning_model
from tests.support.running import contents, differing, mismatch, petapy, sets

RUN = ["run", "model.yaml", "--backend", "numpy"]
ENDLESS = sets(column__stopTime=1e9)


def step_of(checkpoint):
    return struct.unpack("<dq", (checkpoint / "timeinfo.bin").read_bytes())[1]


@pytest.mark.process
@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130), (signal.SIGUSR2, 0)]
)
def test_a_signal_stops_the_run_and_the_printed_command_resumes_it(number, status, tmp_path):
    work, whole = (learning_model(tmp_path / name).parent for name in ("work dir", "whole"))
    with live_run(work, *RUN, *ENDLESS) as run:
        wait_for(lambda: (work / "output/Dictionary.pvp").stat().st_size > 3000)
        run.send_signal(number)
        printed = run.stdout.read()
        assert run.wait() == status
    stop = sets(column__stopTime=step_of(work / "output/Last") + 10)
    program, *words = shlex.split(printed.splitlines()[-1])
    assert (program, words[-1]) == ("petapy", "--resume")
    assert petapy(work, *words, *stop) == petapy(whole, *RUN, *stop) == 0
    assert differing(work, whole) == []


@pytest.mark.process
def test_sigusr1_writes_a_checkpoint_and_goes_on(tmp_path):
    learning_model(tmp_path)
    with live_run(tmp_path, *RUN, *ENDLESS) as run:
        run.send_signal(signal.SIGUSR1)
        wait_for((tmp_path / "output/Last").exists)
        first, size = step_of(tmp_path / "output/Last"), (tmp_path / "output/Recon.pvp").stat().st_size
        wait_for(lambda: (tmp_path / "output/Recon.pvp").stat().st_size > size)
        run.send_signal(signal.SIGUSR2)
        assert run.wait() == 0
    assert step_of(tmp_path / "output/Last") > first


@pytest.mark.process
def test_a_second_ctrl_c_leaves_at_once(tmp_path):
    learning_model(tmp_path)
    slow = sets(column__nx=512, column__ny=512, V1__writeStep=-1)
    with live_run(tmp_path, *RUN, *ENDLESS, *slow) as run:
        run.send_signal(signal.SIGINT)
        assert any("Ctrl-C again" in line for line in run.stdout)
        run.send_signal(signal.SIGINT)
        assert run.wait() == 130
    assert not (tmp_path / "output/Last").exists()


@pytest.mark.parametrize(("unit", "interval", "least", "most"), [("seconds", 0, 3, 25), ("hours", 1, 2, 2)])
def test_the_clock_trigger_applies_its_unit(unit, interval, least, most, tmp_path):
    learning_model(tmp_path)
    clock = sets(
        column__checkpointWriteTriggerMode="clock",
        column__checkpointWriteClockUnit=unit,
        column__checkpointWriteClockInterval=interval,
    )
    assert petapy(tmp_path, *RUN, *NUMBERED, *clock) == 0
    assert least <= len(numbered(tmp_path / "output/checkpoints")) <= most


def test_a_time_trigger_shorter_than_a_step_restarts_exactly(tmp_path):
    whole, restarted = learning_model(tmp_path / "whole").parent, tmp_path / "restarted"
    words = [*RUN, *NUMBERED, *sets(column__checkpointWriteTriggerMode="time", column__stopTime=5)]
    words += sets(column__checkpointWriteTimeInterval=0.3)
    assert petapy(whole, *words) == 0
    shutil.copytree(whole, restarted)
    assert petapy(restarted, *words, "-c", "output/checkpoints/Checkpoint2/") == 0
    assert differing(whole, restarted) == []


def assert_same_numbers(got, want):
    outputs = [name for name in contents(want) if name.endswith((".pvp", ".txt")) and "/" not in name]
    assert len(outputs) > 10
    assert {name: mismatch(got / name, want / name) for name in outputs} == dict.fromkeys(outputs)


@pytest.mark.slow
def test_a_checkpoint_of_one_back_end_resumes_on_another(backend_name, tmp_path):
    work, whole = (learning_model(tmp_path / name).parent for name in ("work", "whole"))
    assert petapy(whole, *RUN) == 0
    for backend, stop in [("cpu", 8), (backend_name, 15), ("numpy", 24)]:
        assert (
            petapy(work, "run", "model.yaml", "--backend", backend, "--resume", *sets(column__stopTime=stop))
            == 0
        )
    assert_same_numbers(work / "output", whole / "output")


def test_format_1_opens(backend_name, tmp_path):
    """The folder is a run that was stopped at step 9. It must never be written again."""
    stored = Path(__file__).with_name("format_1")
    shutil.copytree(stored, tmp_path / "work")
    shutil.copytree(stored, tmp_path / "whole", ignore=shutil.ignore_patterns("output"))
    assert (
        petapy(
            tmp_path / "work",
            "run",
            "model.yaml",
            "--backend",
            backend_name,
            *every(100),
            "-c",
            "output/Last",
        )
        == 0
    )
    assert petapy(tmp_path / "whole", *RUN) == 0
    assert_same_numbers(tmp_path / "work/output", tmp_path / "whole/output")


def test_the_final_checkpoint_of_a_time_trigger_does_not_depend_on_pauses(tmp_path):
    whole, paused = (learning_model(tmp_path / name).parent for name in ("whole", "paused"))
    words = [*RUN, *NUMBERED, *sets(column__checkpointWriteTriggerMode="time")]
    words += sets(column__checkpointWriteTimeInterval=100)
    assert petapy(whole, *words) == 0
    assert petapy(paused, *words, *sets(column__stopTime=21)) == petapy(paused, *words, "-r") == 0
    assert differing(*(folder / "output/checkpoints/Checkpoint24" for folder in (whole, paused))) == []


@pytest.mark.parametrize("start", [["-c", "output/checkpoints/Checkpoint10"], ["-r"], ["again.cfg"]])
@pytest.mark.slow
def test_the_printed_command_goes_on_from_where_a_restarted_run_stopped(start, tmp_path, monkeypatch, capsys):
    def stopped_early(column, count, requests, progress):
        column.step(2)
        requests.stop = signal.SIGTERM
        return advance(column, count, requests, progress)

    learning_model(tmp_path)
    (tmp_path / "again.cfg").write_text("Restart:true\n")
    words = ["run", "-p", "model.yaml", "--backend", "numpy", *every(10)]
    assert petapy(tmp_path, *words) == 0
    with monkeypatch.context() as patch:
        patch.setattr("petapy.cli.job.advance", stopped_early)
        assert petapy(tmp_path, *words, *start, *sets(column__stopTime=30)) == 143
    command = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert petapy(tmp_path, *command[1:]) == 0
    assert f"at t = {12 if '-c' in start else 26}\n" in capsys.readouterr().out


def test_a_restart_removes_what_a_kill_left_of_the_runs_own_files(tmp_path):
    work = learning_model(tmp_path).parent
    assert petapy(work, *RUN, *sets(column__stopTime=4)) == 0
    for name in ("petapy-run.json", "pv.params", "notes.txt"):
        (work / "output" / f".{name}.0123abcd.tmp").write_text("half")
    assert petapy(work, *RUN, "--resume") == 0
    assert [path.name for path in work.glob("output/.*.tmp")] == [".notes.txt.0123abcd.tmp"]
