"""Ramps, steps, distributions and arrays, against NumPy."""

import bisect
import json
import subprocess
import sys

import jsonschema
import numpy as np
import pytest
import yaml
from scipy import stats

import petapy
from petapy.core.distributions import Distribution
from petapy.engine.keywords import built_in_keywords
from petapy.io.pvp import read_pvp
from petapy.layers.spiking.noise import _words_below
from petapy.reference.json_schema import json_schema
from tests.parameters import on_ranks
from tests.parameters.cells import OFFSETS, SIZE, Plain, cells, learner
from tests.support import running
from tests.support.running import ENVIRONMENT, MPIEXEC, contents, mismatch, open_column, write_model

ARRAY = np.random.default_rng(0).uniform(2, 9, SIZE)
# Each form, and its value at a time. None for a distribution, whose draws the column tells.
FORMS = {
    "ramp": ({"ramp": {1: 2, 4: 8, 5: 3}}, lambda t: np.interp(t, [1, 4, 5], [2, 8, 3])),
    "steps": ({"steps": {1: 2, 2.5: 8, 4.2: 3}}, lambda t: 2 if t < 2.5 else 8 if t < 4.2 else 3),
    "normal": ({"normal": [5, 2], "min": 3}, None),
    "uniform": ({"uniform": [2, 9]}, None),
    "lognormal": ({"lognormal": [1, 0.5], "max": 4}, None),
    "file": ({"file": "row.npy"}, lambda t: ARRAY[0]),
    "array": (ARRAY, lambda t: ARRAY),
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("row.npy", ARRAY[0])


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_numpys_numbers_and_the_same_bits_after_a_restart(form, backend_name):
    given, value_at = FORMS[form]
    model = cells(tau=given, current={"ramp": {0: 0, 6: 3}}, gain=ARRAY[0, 0], first=ARRAY)
    with petapy.load(model, backend=backend_name) as column:
        drawn = column["N"].tau
        column.step(5)
        column.checkpoint("saved")
        column.step(7)
        got = column["N"].activity
    potential = 1.0
    for time in np.arange(1, 13) * 0.5:
        kept = np.exp(-0.5 / (value_at(time) if value_at else drawn))
        potential = kept * potential + (1 - kept) * time / 2
    np.testing.assert_allclose(got, [ARRAY[0, 0] * potential + ARRAY + OFFSETS] * 2, rtol=1e-5)
    with petapy.load(model, backend=backend_name, restart="saved") as column:
        column.step(7)
        np.testing.assert_array_equal(column["N"].activity, got)


@pytest.mark.mpi
@pytest.mark.parametrize("nbatch", [2, 1], ids=["by batch", "by space"])
def test_ranks_agree_with_one_process(nbatch, tmp_path):
    np.save("thresholds.npy", ARRAY / 2)
    on_ranks.steered(tmp_path, nbatch, mpi=False)
    command = [MPIEXEC, "-n", "2", sys.executable, on_ranks.__file__, tmp_path, str(nbatch)]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    alone, split = tmp_path / "endFalse", tmp_path / "endTrue"
    assert read_pvp(alone / "NToOut_W.pvp").values[0].any()
    if nbatch == 2:
        assert contents(alone) == contents(split)
    for name in ("N_A.pvp", "Out_A.pvp", "NToOut_W.pvp"):
        assert mismatch(split / name, alone / name) is None


def test_a_learning_rate_follows_its_ramp(backend_name):
    model = learner(dWMax={"ramp": {0: 0, 10: 1}}, weightUpdatePeriod=2)
    with petapy.load(model, backend=backend_name) as column:
        column.step(12)
        assert column["PreToPost"].weights.data.item() == pytest.approx(2 * (0.2 + 0.4 + 0.6 + 0.8 + 1 + 1))


def test_an_energy_weighs_each_neuron_by_its_own_threshold(backend_name):
    model = cells(petapy.ANNLayer, VThresh=ARRAY, AMin=0)
    model.add(petapy.ConstantLayer, "Drive", nf=2, valueV=5)
    model.add(petapy.IdentConn, "DriveToN", channelCode=0)
    model.add(petapy.ColumnEnergyProbe, "Energy")
    model.add(petapy.L1NormLCAProbe, "Cost", targetLayer="N", energyProbe="Energy")
    with petapy.load(model, backend=backend_name) as column:
        column.step()
        np.testing.assert_allclose(column["Energy"].values, (5 * ARRAY)[ARRAY <= 5].sum(), rtol=1e-6)


def test_a_ramp_does_not_end_a_stretch(tmp_path):
    layer = {"type": "ANNLayer", "VThresh": {"steps": {0: 0, 7: 1}}, "AShift": {"ramp": {3: 0, 50: -1}}}
    with open_column(write_model(tmp_path, {"column": {"nx": 1, "ny": 1}, "layers": {"A": layer}})) as run:
        assert len(run.stepper._next_stretch(100)[1]) == 100


def test_a_step_comes_on_time_although_dt_is_no_binary_fraction():
    model = petapy.Model(nx=1, ny=1, dt=0.1)
    model.add(petapy.ANNLayer, "A", VThresh=1, AMin={"steps": {0: 0, 1: -1}})
    with petapy.load(model, backend="numpy") as column:
        column.step(9)
        assert column["A"].activity.item() == 0
        column.step()
        assert (column.time, column["A"].activity.item()) == (1, -1)


@pytest.mark.parametrize(
    ("kind", "reference"),
    [
        ("normal", stats.norm(1, 2)),
        ("uniform", stats.uniform(1, 1)),
        ("lognormal", stats.lognorm(2, scale=np.e)),
    ],
)
def test_a_distribution_is_what_it_says_in_any_blocks(kind, reference):
    distribution, key = Distribution.parse({kind: (1, 2)}), np.array([5, 6], np.uint32)
    values = distribution.draw(key, np.arange(20_000))
    assert stats.kstest(values, reference.cdf).pvalue > 0.01
    np.testing.assert_array_equal(distribution.draw(key, np.arange(777, 900)), values[777:900])


def test_draws_follow_from_the_seed_and_the_name_and_disturb_no_others():
    def drawn(seed=7, **parameters):
        model = cells(seed=seed, **parameters)
        model.add(petapy.ConstantLayer, "Later", InitVType="UniformRandomV")
        with petapy.load(model, backend="numpy") as column:
            return column["N"].tau, column["N"].gain, column["Later"].V

    form = {"normal": [5, 2], "min": 4, "max": 6}
    tau, gain, later = drawn(tau=form, gain=form)
    assert (tau.min(), tau.max()) == (4, 6)
    assert (tau != gain).any()
    assert (tau != drawn(8, tau=form)[0]).any()
    np.testing.assert_array_equal(tau, drawn(tau=form)[0])
    np.testing.assert_array_equal(later, drawn()[2])


def test_the_limits_of_noise_events_are_exact():
    for chance in [0, 1e-12, 2**-8, 0.25, 1, 1.5, -1, *np.random.default_rng(0).random(50) ** 8]:
        words = bisect.bisect_left(range(2**32 - 1), chance * 2**32, key=lambda x: float(np.float32(x)))
        assert _words_below(np.float64(chance)) == words


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"tau": {"ramp": {0: 1, 5: -1}}}, "tau must be above 0, not -1"),
        ({"tau": {"normal": [1, 5]}}, "above 0, not -.* which was drawn. Bound the distribution"),
        ({"tau": {"normal": [1, -5]}}, "the deviation is negative"),
        ({"tau": {"uniform": [1]}}, r"needs uniform: \[lowest, highest\]"),
        ({"tau": {"normal": [1, 1], "mean": 2}}, "only numbers for min and max"),
        ({"tau": {"ramp": [1, 2]}}, "needs pairs of a time and a number"),
        ({"tau": {"ramp": {0: 1}, "steps": {0: 1}}}, "only one form"),
        ({"tau": "{rmap: {0: 1}}"}, "did you mean ramp"),
        ({"tau": np.ones(5)}, r"shape \(5,\), which does not broadcast to .* \(4, 6, 2\)"),
        ({"gain": {"file": "nan.npy"}}, "must be a number, not nan in nan.npy"),
        ({"gain": {"file": "absent.npy"}}, "absent.npy cannot be read"),
        ({"gain": {"file": __file__}}, "needs a .npy file"),
        ({"nxScale": {"ramp": {0: 1}}}, "cannot vary in time, because it sets the layer's size"),
        ({"phase": {"ramp": {0: 1}}}, "phase must be a number"),
        ({"triggerLayerName": {"file": "row.npy"}}, "must be text"),
    ],
)
def test_a_faulty_form_is_a_mistake(parameters, message):
    np.save("nan.npy", [1, np.nan])
    with pytest.raises(petapy.ModelError, match=f'cells.py:[0-9]+: Leaky "N": .*{message}'):
        petapy.load(cells(**parameters), backend="numpy")


@pytest.mark.parametrize(("name", "advice"), [("tau", "in place of math's"), ("bias", "np.where")])
def test_a_plugin_for_plain_numbers_is_told_what_to_do(name, advice):
    with pytest.raises(
        petapy.ModelError, match=f'cells.py:[0-9]+: Plain "N": {name} varies in time.*{advice}'
    ):
        petapy.load(cells(Plain, **{name: {"ramp": {0: 1, 5: 2}}}), backend="numpy")


MODEL = """
vars: {end: 4, course: {ramp: {0: 0, "${end}": 0.5}}}
column: {nx: 6, ny: 4, stopTime: 5, randomSeed: 3, outputPath: out}
layers:
  Drive: {type: ConstantLayer, nf: 2, valueV: {file: row.npy}}
  V1: {type: HyPerLCALayer, nf: 2, phase: 1, InitVType: ZeroV, VThresh: {uniform: [0, 3]}}
connections:
  DriveToV1: {type: RescaleConn, channelCode: 0, scale: "${course}"}
"""


def test_the_record_and_converted_models_reproduce_the_run(tmp_path):
    write_model(tmp_path, MODEL)
    assert running.petapy(tmp_path, "convert", "model.yaml", "other/model.params") == 0
    assert running.petapy(tmp_path, "convert", "other/model.params", "other/deeper/model.yaml") == 0
    models = ["model.yaml", "0/pv.params", "0/pv.params.lua", "other/model.params", "other/deeper/model.yaml"]
    for number, model in enumerate(models):
        assert running.petapy(tmp_path, "run", model, "--backend", "numpy", "-o", number) == 0
        assert (tmp_path / f"{number}/V1.pvp").read_bytes() == (tmp_path / "0/V1.pvp").read_bytes()
    parameters = petapy.open_run("0").parameters
    assert parameters["DriveToV1"]["scale"] == {"ramp": {0: 0, 4: 0.5}}
    assert parameters["Drive"]["valueV"] == {"file": "row.npy"}
    jsonschema.validate(json.loads(json.dumps(yaml.safe_load(MODEL))), json_schema(built_in_keywords()))


def test_arrays_from_a_program_are_kept_by_the_record_and_by_a_saved_model(tmp_path):
    model = cells(
        petapy.ANNLayer, VThresh=10, AMin=ARRAY, channelIndices=np.zeros(1), channelCoefficients=[2]
    )
    with petapy.load(model, backend="numpy", output="first") as column:
        column.run()
    model.save("saved/model.yaml")
    for source, output in [("first/pv.params", "a"), ("saved/model.yaml", "b"), ("first/pv.params", "first")]:
        assert running.petapy(tmp_path, "run", source, "--backend", "numpy", "-o", output) == 0
        np.testing.assert_array_equal(petapy.open_run(output)["N"].values[-1], ARRAY.astype(np.float32))


def test_forms_can_be_swept_and_given_on_the_command_line(tmp_path, capsys):
    write_model(tmp_path, MODEL + "sweeps: {V1.VThresh: [0.5, {steps: {0: 1}}]}")
    override = "V1.timeConstantTau={lognormal: [1, 0.1]}"
    assert running.petapy(tmp_path, "run", "model.yaml", "--backend", "numpy", "--set", override) == 0
    used = petapy.open_run("out/paramsweep_1").parameters["V1"]
    assert (used["VThresh"], used["timeConstantTau"]) == ({"steps": {0: 1}}, {"lognormal": (1, 0.1)})
    (tmp_path / "row.npy").unlink()
    assert running.petapy(tmp_path, "check", "model.yaml") == 0
    assert running.petapy(tmp_path, "info", "model.yaml") == 0
    assert "{ramp: {0: 0, 4: 0.5}}" in capsys.readouterr().out
