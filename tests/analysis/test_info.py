import shutil

import numpy as np
import pytest

import petapy
from petapy.analysis.describing import count_synapses
from tests.support import running
from tests.support.small_runs import CODE, WEIGHTS


def info(capsys, folder, *words):
    assert running.petapy(folder, "info", *words) == 0
    return " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("pre_scale", "post_scale", "connection"),
    [
        (1, 1, {"nxp": 3, "nyp": 13}),
        (0.5, 1, {"nxp": 6, "nyp": 2}),
        (1, 0.25, {"nxp": 3, "nyp": 1}),
        (0.25, 0.25, {"nxp": 5, "nyp": 3}),
        (1, 0.5, {"type": "PoolingConn", "pvpatchAccumulateType": "sumpooling", "nxp": 3, "nyp": 1}),
        (1, 1, {"type": "IdentConn"}),
    ],
)
def test_synapses_are_as_many_as_deliver(tmp_path, pre_scale, post_scale, connection):
    ones = {
        "type": "HyPerConn",
        "weightInitType": "UniformWeight",
        "weightInit": 1,
        "normalizeMethod": "none",
        "plasticityFlag": False,
    }
    model = {
        "column": {"nx": 28, "ny": 12},
        "layers": {
            "A": {"type": "ConstantLayer", "valueV": 1, "nf": 2, "nxScale": pre_scale, "nyScale": pre_scale},
            "B": {"type": "HyPerLayer", "phase": 1, "nf": 2, "nxScale": post_scale, "nyScale": post_scale},
        },
        "connections": {"AToB": {"channelCode": 0, **({} if "type" in connection else ones), **connection}},
    }
    with running.open_column(running.write_model(tmp_path, model)) as column:
        column.step()
        assert count_synapses(column["AToB"]) == column["B"].activity.sum()


def test_a_model(capsys, coding_run):
    text = info(capsys, coding_run.parent, "model.yaml", "--set", "column.nbatch=3")
    assert "a batch of 3, 240 steps" in text
    assert f"{CODE} HyPerLCALayer 2 4 x 3 x 5 60" in text
    # The patches reach 14 of 16 columns and 10 of 12 rows, for each of 5 features.
    assert "4 x 4 700 80" in text
    assert "204 neurons and 1,496 synapses" in text
    assert "KiB of memory" in text


def test_the_feedback_of_a_feedback_is_listed(capsys, tmp_path):
    text = info(capsys, tmp_path, running.ROOT / "tests/keyword_models/copies.yaml")
    assert "Back FeedbackConn Coarse -> Fine" in text
    assert "Again FeedbackConn Fine -> Coarse" in text


def test_a_parameter_that_its_keyword_does_not_read_is_passed_over(capsys, tmp_path):
    (tmp_path / "model.params").write_text(
        'HyPerCol "column" = { nx = 2; ny = 2; stopTime = 1; };\n'
        'HyPerLayer "A" = {};\n'
        'Retina "B" = { channelIndices = [0]; };\n'
        'IdentConn "AToB" = { channelCode = -1; };\n'
    )
    assert "AToB IdentConn A -> B" in info(capsys, tmp_path, "model.params")


@pytest.mark.parametrize("stop", [1.5, 2.5, 2.6])
def test_the_steps_are_those_of_a_run(capsys, tmp_path, stop):
    path = running.write_model(tmp_path, {"column": {"nx": 1, "ny": 1, "stopTime": stop}})
    with petapy.load(path, backend="numpy") as column:
        column.run()
        assert f", {column.steps_done} steps" in info(capsys, tmp_path, path)


def test_a_model_too_large_for_any_machine(capsys, coding_run):
    text = info(
        capsys,
        coding_run.parent,
        "model.yaml",
        *running.sets(column__nx=10**4, column__ny=10**4, column__nbatch=10**5),
    )
    assert "needs at least" in text


def test_a_file_even_if_it_is_cut_short(capsys, tmp_path):
    frames = np.zeros((5, 2, 4, 1))
    frames[3, 0, :3, 0] = -1, 8, np.nan
    petapy.write_pvp(tmp_path / "a.pvp", frames, [1, 1, 2.5, 2.5, 4])
    (tmp_path / "a.pvp").write_bytes((tmp_path / "a.pvp").read_bytes()[:-1])
    text = info(capsys, tmp_path, "a.pvp")
    assert "Frames: 4, 2 at each time Times: 1 to 2.5 Each frame: 4 x 2 x 1" in text
    assert "from -1 to 8, mean 1, 37.50% not zero, 1 NaN or infinite" in text


def test_an_hdf5_file(capsys, tmp_path, coding_run):
    assert running.petapy(tmp_path, "convert", coding_run / f"{WEIGHTS}.pvp", "w.h5") == 0
    assert "5 patches of 4 x 4 x 1" in info(capsys, tmp_path, "w.h5")


def test_a_run_and_its_checkpoint(capsys, tmp_path, coding_run):
    assert f"{CODE} sparse 4 x 3 x 5 8 60 to 240" in info(capsys, tmp_path, coding_run)
    checkpoint = shutil.copytree(coding_run / "Last", tmp_path / "Last")
    assert "t = 240, step 240" in info(capsys, tmp_path, checkpoint)
    (checkpoint / f"{CODE}_V.pvp").write_bytes(b"lost")
    assert running.petapy(tmp_path, "info", checkpoint) == 1
    assert f"{CODE}_V.pvp is damaged" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["absent.pvp", "absent.h5", "absent.yaml", "notes.txt", "short.txt", "."])
def test_anything_else_is_refused_by_name(capsys, tmp_path, name):
    (tmp_path / "notes.txt").write_text("Not a PVP file. " * 20)
    (tmp_path / "short.txt").write_text("Nor this.")
    assert running.petapy(tmp_path, "info", name) == 1
    assert f"error: {name}" in capsys.readouterr().err
