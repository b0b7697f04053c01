"""What the conformance cases cannot show, because PetaVision gets it wrong."""

import numpy as np
import pytest

from petapy.io.pvp import write_pvp
from tests.support.models import every
from tests.support.running import petapy, write_model

FRAMES = np.random.default_rng(0).standard_normal((6, 3, 4, 2)).astype(np.float32)
MASK = (np.arange(12).reshape(1, 3, 4, 1) % 3).astype(np.float32)


def run(folder, backend, probes, connections=None):
    layers = {
        "Input": {"type": "PvpLayer", "nf": 2, "inputPath": "frames.pvp", "displayPeriod": 1},
        "Mask": {"type": "PvpLayer", "inputPath": "mask.pvp"},
        "Slow": {"type": "PvpLayer", "inputPath": "mask.pvp", "displayPeriod": 3},
        "Out": {"type": "HyPerLayer", "nf": 2, "valueV": 0.1, "phase": 1},
    }
    column = {"nx": 4, "ny": 3, "stopTime": 6, "lastCheckpointDir": ""}
    write_model(
        folder, {"column": column, "layers": layers, "connections": connections or {}, "probes": probes}
    )
    write_pvp(folder / "frames.pvp", FRAMES)
    write_pvp(folder / "mask.pvp", MASK)
    return petapy(folder, "run", "model.yaml", "--backend", backend)


def test_a_mask_and_a_delay_line_leave_the_norm_current(backend_name, tmp_path):
    probe = {
        "type": "L1NormProbe",
        "targetLayer": "Input",
        "maskLayerName": "Mask",
        "probeOutputFile": "sub/n.txt",
    }
    delayed = {"InputToOut": {"type": "IdentConn", "channelCode": 0, "delay": 2}}
    assert run(tmp_path, backend_name, {"Norm": probe}, delayed) == 0
    printed = np.loadtxt(tmp_path / "output/sub/n_batchElement_0.txt", delimiter=",")
    np.testing.assert_allclose(printed[1:, 3], (abs(FRAMES) * (MASK != 0)).sum((1, 2, 3)), rtol=1e-5)


def test_an_energy_prints_only_when_triggered_and_names_itself_in_the_log(tmp_path, capsys):
    probes = {
        "Energy": {"type": "ColumnEnergyProbe", "triggerLayerName": "Slow"},
        "Term": {
            "type": "L2NormProbe",
            "targetLayer": "Input",
            "energyProbe": "Energy",
            "textOutputFlag": False,
        },
    }
    assert run(tmp_path, "numpy", probes) == 0
    lines = [line.split(",") for line in capsys.readouterr().out.splitlines() if line.startswith('"Energy",')]
    assert [float(line[1]) for line in lines] == [1, 4]
    assert [float(line[3]) for line in lines] == pytest.approx([np.linalg.norm(FRAMES[n]) for n in (0, 3)])


def test_a_constant_layer_has_no_deviation_and_a_message_stays_text(tmp_path, capsys):
    assert (
        run(tmp_path, "numpy", {"Stats": {"type": "StatsProbe", "targetLayer": "Out", "message": "100%d"}})
        == 0
    )
    assert "100%d:t==   0.0 b==0 N==24 Total==2.400000 Min==0.100000" in (printed := capsys.readouterr().out)
    assert "nan" not in printed


@pytest.mark.parametrize(
    ("settings", "lines"), [({}, 1), ({"immediateExitOnFailure": False}, 7), ({"exitOnFailure": False}, 7)]
)
def test_activity_that_must_be_zero_fails_the_run(settings, lines, tmp_path, capsys):
    probe = {
        "type": "RequireAllZeroActivityProbe",
        "targetLayer": "Out",
        "probeOutputFile": "z.txt",
        **settings,
    }
    assert run(tmp_path, "numpy", {"Zero": probe}) == 1
    assert "Out is not zero at t = 0: 24 values" in capsys.readouterr().err
    assert len((tmp_path / "output/z_batchElement_0.txt").read_text().splitlines()) == lines


def test_later_probes_still_print_the_step_that_stopped_the_run(tmp_path):
    probes = {
        "Zero": {"type": "RequireAllZeroActivityProbe", "targetLayer": "Input"},
        "Norm": {"type": "L1NormProbe", "targetLayer": "Input", "probeOutputFile": "n.txt"},
    }
    assert run(tmp_path, "numpy", probes) == 1
    assert (tmp_path / "output/n_batchElement_0.txt").read_text().startswith(" 0.000, 0,")


@pytest.mark.parametrize("setting", ["immediateExitOnFailure", "exitOnFailure"])
def test_a_deferred_failure_outlasts_a_restart(setting, tmp_path, capsys):
    model = {
        "column": {"nx": 4, "ny": 3, "stopTime": 6},
        "layers": {"Input": {"type": "PvpLayer", "nf": 2, "inputPath": "frames.pvp", "displayPeriod": 1}},
        "probes": {"Zero": {"type": "RequireAllZeroActivityProbe", "targetLayer": "Input", setting: False}},
    }
    write_model(tmp_path, model)
    write_pvp(tmp_path / "frames.pvp", FRAMES * (np.arange(6) == 2).reshape(6, 1, 1, 1))
    words = ["run", "model.yaml", "--backend", "numpy", *every(2)]
    for restart in ([], *(["-c", f"output/checkpoints/Checkpoint{step}"] for step in (2, 4))):
        assert petapy(tmp_path, *words, *restart) == 1
        assert capsys.readouterr().err.count("Input is not zero at t = 3:") == 1
    older = tmp_path / "output/checkpoints/Checkpoint4"
    for name in ("manifest.json", "Zero_failureTime.bin"):
        (older / name).unlink()
    assert petapy(tmp_path, *words, "-c", older) == 0
