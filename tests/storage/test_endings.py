"""Every end saves, but never a bad state."""

import os
import re
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import petapy as api
from petapy import open_run
from petapy.probes.explosion import ExplosionWatch
from tests.support.counting import RUN, count, numbered, saved_times, sums
from tests.support.live import live_run, wait_for
from tests.support.models import learning_model
from tests.support.running import ENVIRONMENT, PETAPY, ROOT, contents, petapy, sets, write_model

ENDLESS = sets(column__stopTime=1e9)


def assert_resumes(work):
    (time,) = saved_times(work / "out")
    assert count(work, "--resume", stopTime=time + 2) == 0
    assert sums(work / "out") == list(range(int(time) + 3))


@pytest.mark.process
def test_a_hang_up_saves(work):
    with live_run(work, *RUN, *ENDLESS) as run:
        run.send_signal(signal.SIGHUP)
        assert "--resume" in run.stdout.read()
        assert run.wait() == 129
    assert_resumes(work)


@pytest.mark.process
def test_under_nohup_a_hang_up_does_nothing(work):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with live_run(work, *RUN, *ENDLESS) as run:
            run.send_signal(signal.SIGHUP)
            run.send_signal(signal.SIGUSR1)
            wait_for((work / "out/Last").exists)
            run.send_signal(signal.SIGUSR2)
            assert run.wait() == 0
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.process
def test_a_closed_output_saves_and_says_so_on_standard_error(work):
    command = [*PETAPY, *RUN, *ENDLESS, *sets(Norm__probeOutputFile="")]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=work, env=ENVIRONMENT, **pipes) as run:
        assert any(line.startswith("Back end") for line in run.stdout)
        run.stdout.close()
        said = run.stderr.read()
        assert run.wait() == 141
    assert said.endswith("--resume\n")
    assert sums(work / "out")[-1] == saved_times(work / "out")[0]


@pytest.mark.process
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_during_start_up_ends_the_process_at_once(number, tmp_path):
    (tmp_path / "m.lua").write_text('io.open("began", "w"):close() while true do end')
    with subprocess.Popen([*PETAPY, "run", "m.lua"], cwd=tmp_path, env=ENVIRONMENT) as run:
        try:
            wait_for((tmp_path / "began").exists)
            run.send_signal(number)
            assert run.wait(60) == -number
        finally:
            run.kill()


@pytest.mark.process
def test_a_program_that_is_terminated_saves_first(work):
    program = """
import os, signal, petapy
column = petapy.load("model.yaml", backend="numpy", output=True)
column.every(3, lambda column: os.kill(os.getpid(), signal.SIGTERM))
column.step(10**9)
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=work, env=ENVIRONMENT, capture_output=True, text=True
    )
    assert (done.returncode, saved_times(work / "out")) == (-signal.SIGTERM, [3])
    assert "resume=True" in done.stderr


def test_last_is_refreshed_every_ten_minutes(work, monkeypatch):
    clock, seen = SimpleNamespace(monotonic=lambda: 0), []
    monkeypatch.setattr("petapy.storage.checkpoints.schedule.time", clock)

    def four_minutes_pass(column):
        seen.append(saved_times(work / "out"))
        clock.monotonic = lambda now=240 * column.time: now

    with api.load(
        work / "model.yaml", set={"column.stopTime": 8}, backend="numpy", output=work / "out"
    ) as column:
        column.every(1, four_minutes_pass)
        column.run()
    assert seen == [[], [], [], [3], [3], [3], [6], [6]]


@pytest.mark.parametrize("error", [StopIteration, ZeroDivisionError, KeyboardInterrupt])
def test_a_callback_that_ends_the_run_saves(error, work):
    def end(column):
        raise error

    with api.load(work / "model.yaml", backend="numpy", output=work / "out") as column:
        column.every(4, end)
        if error is StopIteration:
            column.run()
        else:
            with pytest.raises(error) as raised:
                column.run()
            assert "at t = 4. To go on, use resume=True" in raised.value.__notes__[0]
    assert saved_times(work / "out") == [4]
    assert_resumes(work)


def test_a_bad_item_saves_the_step_before(backend_name, tmp_path, capsys):
    names = [f"{number}.pvp" for number in range(4)]
    for number, name in enumerate(names):
        api.write_pvp(tmp_path / name, np.full((1, 2, 2, 1), number))
    (tmp_path / "good.txt").write_text("0.pvp\n1.pvp\n2.pvp\n")
    (tmp_path / "all.txt").write_text("\n".join(names))
    layers = {
        x: {"type": "PvpListLayer", "inputPath": f"{x}.txt", "displayPeriod": 5} for x in ("good", "all")
    }
    write_model(tmp_path, {"column": {"nx": 2, "ny": 2, "stopTime": 30, "randomSeed": 1}, "layers": layers})
    words = ["run", "model.yaml", "--backend", backend_name]
    assert petapy(tmp_path, *words) == 0
    whole = contents((tmp_path / "output").rename(tmp_path / "whole"))
    (tmp_path / "3.pvp").rename(tmp_path / "away")
    assert petapy(tmp_path, *words) == 1
    assert re.search(
        r"3\.pvp.*\nThe latest checkpoint is output/Last, at t = 15\..*\n.* --resume\n",
        capsys.readouterr().err,
    )
    (tmp_path / "away").rename(tmp_path / "3.pvp")
    assert petapy(tmp_path, *words, "--resume") == 0
    assert contents(tmp_path / "output") == whole


@pytest.mark.parametrize("output_format", ["pvp", "hdf5"])
@pytest.mark.slow
def test_a_disk_about_to_fill_ends_with_a_checkpoint(output_format, work, monkeypatch, capsys):
    def used():
        return sum(path.stat().st_blocks * 512 for path in work.rglob("*") if path.is_file())

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1_300_000 - used()))
        assert count(work, nx=16, ny=16, stopTime=1e9, outputFormat=output_format) == 1
    said = capsys.readouterr().err
    assert re.search(r'^warning: .*"Sum": it will write at least 961 GiB .* Raise its writeStep', said)
    assert re.search(r"error: the disk of out is about to fill.*\n.*\n.* --resume\n", said)
    (time,) = saved_times(work / "out")
    assert time > 100
    assert used() < 1_300_000
    assert count(work, "--resume", nx=16, ny=16, stopTime=time + 1) == 0
    assert sums(work / "out") == list(range(int(time) + 2))


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"Norm__textOutputFlag": False}, "Raise its writeStep"),
        ({"Sum__writeStep": -1}, "Give it a triggerLayerName"),
        ({"Sum__writeStep": -1, "Norm__textOutputFlag": False}, None),
    ],
)
def test_check_foresees_a_full_disk(settings, advice, work, capsys):
    assert petapy(work, "check", "model.yaml", *sets(column__stopTime=1e15, **settings)) == 0
    said = capsys.readouterr().err
    assert advice in said if advice else "will write" not in said


def test_check_foresees_the_weights_and_checkpoints_too(tmp_path, capsys):
    learning_model(tmp_path)
    quiet = sets(column__stopTime=1e15, V1__writeStep=-1, Recon__writeStep=-1, Energy__textOutputFlag=False)
    assert petapy(tmp_path, "check", "model.yaml", *quiet) == 0
    assert re.search('"Dictionary": it will write .* Raise its writeStep', capsys.readouterr().err)
    saving = sets(Dictionary__writeStep=-1, column__checkpointWrite=True, column__checkpointWriteDir="saved")
    assert petapy(tmp_path, "check", "model.yaml", *quiet, *saving) == 0
    assert "set deleteOlderCheckpoints" in capsys.readouterr().err


@pytest.mark.parametrize("stops", [True, False])
@pytest.mark.parametrize("place", [{}, {**numbered(), "deleteOlderCheckpoints": True}])
def test_infinity_replaces_no_checkpoint(stops, place, work, backend_name):
    assert count(work, **place) == 0
    huge = {"stopTime": 20, "Gain__scale": 3e38, "errorOnNotANumber": stops}
    assert count(work, "--resume", "--backend", backend_name, **huge, **place) == 1
    assert saved_times(work / "out") == [6]
    assert count(work, "--resume", stopTime=8, **place) == 0
    assert sums(work / "out") == list(range(9))


@pytest.mark.parametrize("kind", ["HyPerConn", "SparseConn"])
def test_weights_that_no_layer_feels_must_be_finite_too(kind, tmp_path):
    model = api.Model(nx=2, ny=2, stopTime=2)
    model.add(api.ConstantLayer, "A", InitVType="ZeroV")
    model.add(api.HyPerLayer, "B", InitVType="ZeroV")
    dense = {
        "nxp": 1,
        "nyp": 1,
        "weightInitType": "UniformWeight",
        "normalizeMethod": "none",
        "plasticityFlag": False,
    }
    own = dense if kind == "HyPerConn" else {"probability": 1, "weight": 1}
    model.add(getattr(api, kind), "W", pre="A", post="B", channelCode=-1, **own)
    with api.load(model, backend="numpy", output=tmp_path) as column:
        column.run()
        good = contents(tmp_path / "Last")
        if kind == "HyPerConn":
            column["W"].weights.data = np.nan
        else:
            column["W"].matrix *= 2
            column._engine.context.write(column._engine["W"].store.weights[0], np.nan)
        for save in (column.run, lambda: column.checkpoint(tmp_path / "Last")):
            with pytest.raises(api.PetapyError, match='"W": its state holds NaN'):
                save()
        column.checkpoint(tmp_path / "to look at")
    assert contents(tmp_path / "Last") == good
    assert [x.path.name for x in open_run(tmp_path).checkpoints] == ["Last"]


def test_an_energy_that_explodes_ends_the_run(backend_name, tmp_path, capsys):
    small = sets(vars__period=20, vars__features=8, column__nbatch=2, column__savePictures=False)
    words = ["run", ROOT / "configs/lca.yaml", "-o", "output", "--backend", backend_name, *small]
    assert petapy(tmp_path, *words, *sets(vars__updates=1)) == 0
    good = contents(tmp_path / "output/Last")
    assert petapy(tmp_path, *words, "--resume", *sets(V1__timeConstantTau=0.5, column__stopTime=50)) == 1
    assert "the energy has exploded" in capsys.readouterr().err
    assert contents(tmp_path / "output/Last") == good


STEPS = np.arange(1.0, 20001)


@pytest.mark.parametrize(
    ("energy", "explodes"),
    [
        (1.002**STEPS, True),
        (1e4 ** STEPS[:5], True),
        (1.5 ** STEPS[:99] * (STEPS[:99] % 2), True),
        (np.full(3, 1e30), True),
        (STEPS**4, False),
        (np.where(STEPS < 99, 1e-20, 1e15), False),
        (np.minimum(1e-20 * 2 ** STEPS[:200], 500), False),
        (10 ** np.random.default_rng(0).uniform(-9, 12, STEPS.size), False),
    ],
)
def test_growth_is_not_always_an_explosion(energy, explodes):
    watch, energies = ExplosionWatch(2, 1), np.stack([np.ones_like(energy), energy], axis=1)
    pieces = np.array_split(np.arange(len(energy)), 3)
    found = [watch.first_explosion(STEPS[piece], energies[piece]) for piece in pieces]
    assert {x[1] for x in found if x} == ({1} if explodes else set())


def test_timers_are_in_petavisions_form(work):
    assert count(work) == 0
    lines = (work / "out/Last/timers.txt").read_text().splitlines()
    parts = [
        re.fullmatch(r" *column: total time in \w+ +(\w+) *: processor cycle time == \d+\.\d+", x)[1]
        for x in lines
    ]
    assert {"buildrun", "build", "run", "checkpoint"} <= set(parts)
    assert list(open_run(work / "out").checkpoints[0].timers) == ["start-up", "steps", "checkpoints"]
    assert not os.path.exists(work / "out/.Last.writing")
