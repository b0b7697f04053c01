"""Output is written while the GPU runs the next steps."""

from contextlib import closing

import pytest

from petapy.backends.choice import BackendChoice
from petapy.backends.cuda.backend import Replay
from petapy.backends.cuda.emulator import EmulatedDevice
from petapy.engine import stepping
from petapy.engine.launch import launch
from petapy.engine.options import RunOptions
from petapy.errors import PetapyError
from petapy.modelfile.reading import read_model
from petapy.storage.outputs import OutputFile
from tests.support.running import contents, write_model

MODEL = """
column: {{nx: 4, ny: 4, nbatch: 2, stopTime: 40, outputPath: out, randomSeed: 1234567890, errorOnNotANumber: true}}
layers:
  Seldom: {{type: LeakyIntegrator, nf: 2, InitVType: UniformRandomV, integrationTime: 9, writeStep: 10}}
  Dense: {{type: ANNLayer, nf: 2, phase: 1, writeStep: 1}}
  Sparse: {{type: ANNLayer, nf: 2, phase: 1, VThresh: 0.1, AMin: 0, sparseLayer: true, writeStep: 1}}
connections:
  ToDense: {{type: IdentConn, pre: Seldom, post: Dense, channelCode: 0}}
  ToSparse: {{type: IdentConn, pre: Seldom, post: Sparse, channelCode: 0}}
  Back: {{type: RescaleConn, pre: Dense, post: Seldom, channelCode: 0, scale: {feedback}}}
probes:
  Norm: {{type: L2NormProbe, targetLayer: Dense, probeOutputFile: Norm.txt}}
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setattr(stepping, "RECORD_STEPS", 12)

    def started(feedback, *switched_off):
        folder = tmp_path / "".join(["run", *switched_off])
        folder.mkdir()
        monkeypatch.chdir(folder)
        path = write_model(folder, MODEL.format(feedback=feedback))
        options = RunOptions(BackendChoice("cuda-emulated"), switched_off=frozenset(switched_off))
        return closing(launch(lambda findings: read_model(path, findings), options))

    return started


def written(folder):
    found = contents(folder / "out")
    return {name: data for name, data in found.items() if name.endswith((".pvp", ".txt"))}


def test_the_host_writes_behind_queued_steps_and_the_files_are_the_same(start, tmp_path, monkeypatch):
    events, while_idle = [], []

    def record(owner, name, event):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: events.append(event) or method(*given))

    record(EmulatedDevice, "download", "idle")
    record(Replay, "__call__", "busy")
    monkeypatch.setattr(
        OutputFile,
        "append",
        lambda *given, real=OutputFile.append: while_idle.append(events[-1] == "idle") or real(*given),
    )
    for switched_off, expected in [([], False), (["backlog"], True)]:
        with start(0.01, *switched_off) as simulation:
            while_idle.clear()
            simulation.stepper.advance(39)
            assert set(while_idle) == {expected}
            simulation.stepper.flush()
    assert len(written(tmp_path / "run")) == 5
    assert written(tmp_path / "run") == written(tmp_path / "runbacklog")


def test_a_run_that_fails_has_written_as_much(start, tmp_path):
    for switched_off in ([], ["backlog"]):
        with start(-1e3, *switched_off) as simulation, pytest.raises(PetapyError, match="NaN"):
            simulation.step(40)
    assert written(tmp_path / "run") == written(tmp_path / "runbacklog")


def test_the_gpus_own_rewrites_can_be_switched_off_for_a_run(start):
    with start(0.01, "folding") as simulation:
        assert "folding" in simulation.context.backend.context.switched_off
