import contextlib
import os
import pickle
import re
import shutil

import numpy as np
import pytest

import petapy
from petapy.analysis.probes import ProbeFiles
from petapy.analysis.survey import Survey
from tests.support import running
from tests.support.small_runs import (
    BATCH,
    CODE,
    COPY,
    PERIOD,
    PERIODS,
    TARGET,
    WEIGHTS,
    coding_model,
    finished,
    prepare,
)

STOP = PERIOD * PERIODS
PROBE_FILES = sorted(running.CONFORMANCE.glob("cases/*/*/expected/**/*_batchElement_0.txt"))


@pytest.mark.parametrize("output_format", ["pvp", "hdf5"])
@pytest.mark.slow
def test_outputs_and_checkpoint_hold_the_state_of_the_column(tmp_path, output_format):
    folder = finished(tmp_path, coding_model(), "--set", f"column.outputFormat={output_format}")
    run = petapy.open_run(folder)
    assert set(run.outputs) == {TARGET, CODE, COPY, WEIGHTS}
    assert list(run.probes) == ["Cost"]
    assert run[CODE].times.tolist() == np.repeat(np.arange(PERIOD, STOP + 1, PERIOD), BATCH).tolist()
    assert run.parameters[CODE]["VThresh"] == 0.2
    (checkpoint,) = run.checkpoints
    assert (checkpoint.time, checkpoint.step) == (STOP, STOP)
    assert checkpoint.timers["steps"] > 0
    with running.open_column(tmp_path / "model.yaml") as column:
        column.step(STOP)
        np.testing.assert_array_equal(run[CODE].values[-BATCH:], column[CODE].activity)
        np.testing.assert_array_equal(checkpoint[f"{COPY}_A"].values, column[COPY].activity)
        np.testing.assert_array_equal(run[WEIGHTS].values[-1], column[WEIGHTS].weights.data)
    for element in range(BATCH):
        lines = np.loadtxt(folder / f"probes/total_batchElement_{element}.txt", delimiter=",", skiprows=1)
        np.testing.assert_array_equal(run["Cost"].times, lines[:, 0])
        np.testing.assert_array_equal(run["Cost"].values[:, element], lines[:, 2])


def test_every_probe_file_of_petavision_reads_as_its_numbers():
    assert len(PROBE_FILES) > 30
    for path in PROBE_FILES:
        text = re.sub(r'(?m)^(Probe_name,)?time,index.*|^".*"|^.*t==(?=.* b==)', "", path.read_text())
        numbers = [float(x) for x in re.findall(r"-?\d[\d.]*(?:e[-+]\d+)?|-?\bnan|-?\binf", text)]
        records = ProbeFiles([path]).between()
        table = np.reshape(numbers, (len(records), -1))
        np.testing.assert_array_equal(records.times, table[:, 0], path)
        got = np.hstack(list(records.fields.values()))
        np.testing.assert_array_equal(got, table[:, -got.shape[1] :], path)


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("time,index,energy\n", "{0:10f}, 0, {1:.9f}\n"),
        ("", "sim_time = {0:f}\n\tbatch = 0, timeScale = {1:f}, timeScaleTrue = -1.0, timeScaleMax = 2.0\n"),
    ],
)
def test_seeking_finds_the_same_records_wherever_a_file_is_cut(tmp_path, header, line):
    rng, path = np.random.default_rng(0), tmp_path / "probe.txt"
    times = np.cumsum(rng.integers(1, 400, 30)).astype(float)
    records = [line.format(time, 2 * time) for time in times]
    text, ends = header + "".join(records), len(header) + np.cumsum([len(x) for x in records])
    for cut in [0, *rng.integers(0, len(text), 60), len(text)]:
        path.write_text(text[:cut])
        probe, whole = ProbeFiles([path]), times[ends <= cut]
        start, stop = np.sort(rng.choice(times, 2)) + rng.integers(-1, 2, 2)
        assert probe.values[:, 0].tolist() == (2 * whole).tolist()
        assert probe.between(start, stop).times.tolist() == whole[(start <= whole) & (whole <= stop)].tolist()
        assert probe.at([stop]).times.tolist() == whole[whole <= stop][-1:].tolist()


@pytest.mark.parametrize("text", ["1.0, 0, 2.0\n2.0, 0, x\n3.0, 0, 2.0\n", "a\nb\nc\n"])
def test_lines_that_are_no_probes_are_refused(tmp_path, text):
    (tmp_path / "E_batchElement_0.txt").write_text(text)
    with pytest.raises(petapy.DataError, match=r"E_batchElement_0\.txt"):
        _ = petapy.open_run(tmp_path)["E"].values


def test_a_run_that_is_still_going_shows_what_it_has_written(tmp_path):
    prepare(tmp_path, coding_model())
    findings = running.Findings()
    options = running.RunOptions(backend=running.BackendChoice("numpy", 1))
    with contextlib.chdir(tmp_path):
        column = running.Simulation(running.read_model(tmp_path / "model.yaml", findings), findings, options)
        with contextlib.closing(column.start()):
            run = petapy.open_run("output")
            assert (len(run[CODE]), len(run["Cost"].times), run.checkpoints) == (0, 0, [])
            assert running.petapy(tmp_path, "report", "output") == 0
            column.step(PERIOD + 5)
            with open(f"output/{COPY}.pvp", "ab") as file:
                file.write(b"the start of a frame")
            assert (len(run[COPY]), len(run["Cost"].times)) == (BATCH, PERIOD + 5)
            assert running.petapy(tmp_path, "report", "output") == 0
    assert f"t = {PERIOD + 5} of {STOP}" in (tmp_path / "output/report.html").read_text()


def test_checkpoints_are_found_beside_the_output_and_after_a_move(tmp_path):
    settings = running.sets(
        column__checkpointWrite=True,
        column__checkpointWriteDir="saved",
        column__checkpointWriteStepInterval=100,
        column__printParamsFilename="used.txt",
    )
    finished(tmp_path / "here", coding_model(), *settings)
    (tmp_path / "here").rename(tmp_path / "there")
    (tmp_path / "there/saved/Checkpoint200/timeinfo.bin").unlink()
    assert [x.step for x in petapy.open_run(tmp_path / "there/output").checkpoints] == [0, 100, STOP]


def test_what_an_earlier_run_left_is_not_shown_as_this_runs(tmp_path):
    finished(tmp_path, coding_model())
    model = coding_model()
    model["column"] |= {"stopTime": PERIOD, "nbatch": 1, "lastCheckpointDir": ""}
    model["layers"][COPY]["writeStep"] = -1
    survey = Survey(petapy.open_run(finished(tmp_path, model)))
    assert (survey.time_reached, survey.checkpoint) == (PERIOD, None)
    assert COPY not in survey.layers
    assert survey.run["Cost"].values.shape == (PERIOD, 1)


@pytest.mark.mpi
@pytest.mark.skipif(not running.MPIEXEC, reason="needs mpiexec")
@pytest.mark.parametrize(
    "split", ["NumColumns:2\nCheckpointCellNumColumns:1", "BatchWidth:2\nCheckpointCellBatchDimension:1"]
)
def test_blocks_are_joined(tmp_path, coding_run, split):
    prepare(tmp_path, coding_model())
    (tmp_path / "options.txt").write_text(f"ParamsFile:model.yaml\n{split}\n")
    done = running.petapy_process(tmp_path, "run", "options.txt", "--backend", "numpy", ranks=2)
    assert len(list(tmp_path.glob("output/block_*"))) == 2, done.stderr
    blocks, whole = petapy.open_run(tmp_path / "output"), petapy.open_run(coding_run)
    for name in (TARGET, CODE, WEIGHTS, "Cost"):
        np.testing.assert_array_equal(blocks[name].times, whole[name].times)
        np.testing.assert_allclose(blocks[name].values, whole[name].values, atol=1e-4)
    saved = [run.checkpoints[0][f"{CODE}_V"].values for run in (blocks, whole)]
    np.testing.assert_allclose(*saved, atol=1e-4)


@pytest.mark.mpi
@pytest.mark.skipif(not running.MPIEXEC, reason="needs mpiexec")
def test_a_broadcast_layer_is_not_repeated_for_each_block(tmp_path):
    layer = {"type": "ConstantLayer", "nf": 3, "valueV": 1}
    layers = {"Whole": {**layer, "broadcastFlag": True}, "Whole_split": layer}
    running.write_model(tmp_path, {"column": {"nx": 2, "ny": 1, "stopTime": 1}, "layers": layers})
    (tmp_path / "options.txt").write_text("ParamsFile:model.yaml\nNumColumns:2\nCheckpointCellNumColumns:1\n")
    done = running.petapy_process(tmp_path, "run", "options.txt", "--backend", "numpy", ranks=2)
    assert len(list(tmp_path.glob("output/block_*"))) == 2, done.stderr
    run = petapy.open_run(tmp_path / "output")
    for name, nx in [("Whole", 1), ("Whole_split", 2)]:
        for output in (run[name], run.checkpoints[0][f"{name}_A"]):
            np.testing.assert_array_equal(output.values[-1], np.ones((1, nx, 3), np.float32), strict=True)


@pytest.mark.mpi
@pytest.mark.skipif(not running.MPIEXEC, reason="needs mpiexec")
def test_state_with_a_margin_is_not_joined(tmp_path, capsys):
    layers = {"Eye": {"type": "Retina", "spikingFlag": True}, "Sum": {"type": "ANNLayer"}}
    blur = {"type": "HyPerConn", "channelCode": 0, "nxp": 3, "nyp": 3, "weightInitType": "UniformWeight"}
    blur |= {"normalizeMethod": "none", "plasticityFlag": False}
    model = {"column": {"nx": 8, "ny": 4, "stopTime": 1}, "layers": layers, "connections": {"EyeToSum": blur}}
    running.write_model(tmp_path, model)
    (tmp_path / "options.txt").write_text("ParamsFile:model.yaml\nNumColumns:2\nCheckpointCellNumColumns:1\n")
    done = running.petapy_process(tmp_path, "run", "options.txt", "--backend", "numpy", ranks=2)
    assert done.returncode == 0, done.stderr
    checkpoint = petapy.open_run(tmp_path / "output").checkpoints[0]
    assert checkpoint["Eye_SinceLastSpike"].values.shape == (1, 4, 8, 1)
    with pytest.raises(petapy.PetapyError, match="read each block's file"):
        checkpoint["Eye_rand_state"]
    assert running.petapy(tmp_path, "info", str(checkpoint.path)) == 0
    assert capsys.readouterr().out.count("in each block") == 1


def test_petavisions_output_opens_with_and_without_its_model():
    case = running.CASES["core/lca_learn_adaptive"]
    bare = petapy.open_run(case / "expected/output")
    assert (bare["V1"].values.shape, bare["TimeScale"]["timeScaleMax"].shape) == ((9, 4, 3, 4), (30, 3))
    assert petapy.open_run(bare.folder, case / "model.params").parameters["V1"]["type"] == "HyPerLCALayer"


def test_petavisions_timers_leave_out_the_totals(tmp_path, coding_run):
    shutil.copytree(coding_run / "Last", tmp_path / "Last")
    line = "     {}: total time in layer      {:11}: processor cycle time == {}\n"
    (tmp_path / "Last/timers.txt").write_text(
        line.format("column", "run", 3e6) + line.format("V1", "recvsyn", "2e+06")
    )
    assert petapy.open_run(tmp_path).checkpoints[0].timers == {"V1: recvsyn": 2000}


def test_mistakes_are_named(coding_run, tmp_path):
    with pytest.raises(KeyError, match="did you mean Cost"):
        petapy.open_run(coding_run)["cost"]
    with pytest.raises(petapy.DataError, match="not a folder"):
        petapy.open_run(tmp_path / "absent")
    (tmp_path / "trial").mkdir()
    shutil.copy(coding_run / "pv.params", tmp_path / "trial")
    with pytest.raises(petapy.DataError, match=r"did you mean .*trial"):
        petapy.open_run(tmp_path)


def test_an_open_run_finds_files_that_come_and_misses_those_that_go(tmp_path):
    petapy.write_pvp(tmp_path / "A.pvp", np.zeros((1, 2, 2, 1)))
    run = petapy.open_run(tmp_path)
    assert (len(run["A"]), "B" in run) == (1, False)
    petapy.write_pvp(tmp_path / "B.pvp", np.zeros((2, 2, 2, 1)))
    assert len(run["B"]) == 2
    (tmp_path / "A.pvp").unlink()
    os.utime(tmp_path, ns=(0, 0))  # its clock may be coarse
    assert "A" not in run
    assert len(pickle.loads(pickle.dumps(run))["B"]) == 2
