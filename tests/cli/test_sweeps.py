"""--sweep, and the commands that compare a sweep's runs."""

import os

import numpy as np
import pytest

from petapy import open_run
from petapy.storage.inventory import read_inventory
from tests.support.running import contents, petapy, write_model

MODEL = """
vars: {value: 1, unused: 0}
column: {nx: 2, ny: 2, stopTime: 2, outputPath: out, randomSeed: 1}
layers:
  A: {type: ConstantLayer, InitVType: ConstantV, valueV: "${value}"}
  B: {type: HyPerLayer, phase: 1, InitVType: ZeroV}
connections:
  Gain: {type: RescaleConn, pre: A, post: B, channelCode: 0, scale: 1}
probes:
  Energy: {type: ColumnEnergyProbe, probeOutputFile: Energy.txt}
  Norm: {type: L1NormProbe, targetLayer: B, energyProbe: Energy, textOutputFlag: false}
"""
GRID = ["--sweep", "vars.value=1,2", "--sweep", "Gain.scale=10,100"]


@pytest.fixture
def run(tmp_path):
    write_model(tmp_path, MODEL)
    return lambda *words, model="model.yaml": petapy(tmp_path, "run", model, "--backend", "numpy", *words)


def results(folder):
    return [member["B"].values[-1].max() for member in open_run(folder)]


def test_a_grid_is_run_and_compared(run, tmp_path, capsys):
    assert run(*GRID) == 0
    assert results(tmp_path / "out") == [10, 100, 20, 200]
    assert open_run(tmp_path / "out").table()[2] == {
        "run": "paramsweep_2",
        "A.valueV": 2,
        "Gain.scale": 10,
        "time": 2,
        "Energy": 80,
        "warnings": "",
    }
    capsys.readouterr()
    assert petapy(tmp_path, "info", "out") == 0
    assert capsys.readouterr().out.splitlines()[-1].split() == ["paramsweep_3", "2", "100", "2", "800"]


@pytest.mark.slow
def test_the_report_has_one_table_and_one_plot(run, tmp_path):
    assert run(*GRID) == petapy(tmp_path, "report", "out") == petapy(tmp_path, "report", "out") == 0
    page = (tmp_path / "out/report.html").read_text()
    assert (page.count("<table"), page.count("<img"), page.count("<td>800</td>")) == (1, 1, 1)


def test_check_and_info_take_a_grid(run, tmp_path, capsys):
    assert (
        petapy(tmp_path, "check", "model.yaml", *GRID) == petapy(tmp_path, "info", "model.yaml", *GRID) == 0
    )
    said = capsys.readouterr().out
    assert "in each of 4 runs" in said
    assert ["3", "2", "100"] in [line.split() for line in said.splitlines()]


def test_a_params_file_and_its_own_sweep(run, tmp_path):
    write_model(tmp_path, MODEL + "sweeps: {A.valueV: [1, 2]}")
    assert petapy(tmp_path, "convert", "model.yaml", "model.params") == 0
    assert run("--sweep", "Gain.scale=10,100", model="model.params") == 0
    assert results(tmp_path / "out") == [10, 20, 100, 200]


def test_one_value_and_values_with_commas(run, tmp_path):
    assert run("--sweep", "vars.value=3", "-o", "one") == 0
    assert results(tmp_path / "one") == [3]
    assert run("--sweep", "Gain.scale=${max(4, 5)}, 6", "--sweep", "Gain.delay=[0]") == 0
    assert results(tmp_path / "out") == [5, 6]


def test_runs_never_share_a_folder(run, tmp_path):
    assert run(*GRID, "--set", "column.outputPath=out_${value}") == 0
    assert [results(tmp_path / name) for name in ("out_1", "out_2")] == [[10, 100], [20, 200]]


def test_a_grid_resumes_only_with_its_own_values(run, tmp_path, capsys):
    assert run(*GRID) == 0
    before = contents(tmp_path / "out")
    assert run("--sweep", "vars.value=2,1", *GRID[2:], "--resume") == 1
    assert "another run of the sweep" in capsys.readouterr().err
    assert contents(tmp_path / "out") == before
    assert run(*GRID, "--resume", "--set", "column.stopTime=3") == 0
    for member in open_run(tmp_path / "out"):
        np.testing.assert_array_equal(member["B"].times, [0, 1, 2, 3])


def test_the_runs_of_an_earlier_sweep_are_not_compared(run, tmp_path):
    assert run(*GRID) == 0
    for folder in sorted(tmp_path.glob("out/*"))[2:]:
        inventory = read_inventory(folder)
        inventory.is_superseded = True
        inventory.write(folder)
    assert results(tmp_path / "out") == [10, 100]


def test_of_a_run_and_a_sweep_in_one_folder_the_later_is_opened(run, tmp_path, caplog):
    record = tmp_path / "out/pv.params"
    assert run() == run(*GRID) == 0
    os.utime(record, (1, 1))
    assert len(open_run(record.parent)) == 4
    assert "from before the sweep" in caplog.text
    assert open_run(record.parent, record)["B"].values[-1].max() == 1
    os.utime(record, (2**33, 2**33))
    assert open_run(record.parent)["B"].values[-1].max() == 1


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--sweep", "vars.valeu=1,2"], "--sweep: vars.valeu: there is no var"),
        (["--sweep", "Gain.scale=1,much"], "--sweep"),
        (["--sweep", "Gain.nonsense=1,2"], "nonsense"),
        ([*GRID, "--sweep", "vars.unused=1,2"], "no parameter uses"),
        ([*GRID, "--set", "Gain.scale=1"], "twice"),
        ([*GRID, "--sweep", "Gain.scale=1"], "twice"),
    ],
)
def test_a_mistake_runs_nothing(run, tmp_path, capsys, words, said):
    assert run(*words) == 1
    assert said in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("text", ["Gain.scale", "Gain.scale=1,,2", "Gain.scale=1,1", "Gain.delay=[1,2"])
def test_a_malformed_list(run, text):
    with pytest.raises(SystemExit, match="2"):
        run("--sweep", text)


def test_progress_shows_energy_and_sparsity(run, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("petapy.cli.progress._LINE_SECONDS", 0)
    write_model(tmp_path, MODEL.replace("HyPerLayer,", "HyPerLCALayer, timeConstantTau: 1, VThresh: 0,"))
    assert run("--set", "column.stopTime=1") == 0
    assert f"energy {4 * (1 - np.exp(-1)):.4g}, 100% active" in capsys.readouterr().out
