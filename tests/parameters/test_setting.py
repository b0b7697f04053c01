"""Parameters that a program sets between steps."""

import logging

import numpy as np
import pytest

import petapy
from petapy.backends.base import Backend
from petapy.backends.cpu import lowering
from petapy.plugin import Real
from tests.parameters.cells import OFFSETS, SIZE, Plain, cells, learner
from tests.support import running

STDP = {"aPlus": 0.01, "aMinus": 0.002}
HEBB = {"dWMax": 0.25, "weightUpdatePeriod": 2}
LEARNERS = [
    (petapy.HyPerConn, HEBB),
    (petapy.MomentumConn, {**HEBB, "momentumMethod": "simple", "immediateWeightUpdate": False}),
    (petapy.STDPConn, STDP),
    (petapy.STDPConn, {**STDP, "sharedWeights": False}),
    (petapy.SparseConn, STDP),
]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def weights_of(column):
    member = column["PreToPost"]
    return member.matrix.data if "matrix" in dir(member) else member.weights.data.ravel()


def test_set_values_act_from_the_next_step_and_survive_a_restart(backend_name):
    gains = np.linspace(1, 2, 48).reshape(SIZE)
    with petapy.load(cells(), backend=backend_name) as column:
        potential = 1.0
        for tau, current in [(5, 1), (2, 3), (7, 0), (3, 4)]:
            column["N"].tau, column["N"].current, column["N"].gain = tau, current, gains * tau
            column.step(10)
            potential = current + (potential - current) * np.exp(-5 / tau)
            np.testing.assert_allclose(column["N"].activity[1], gains * tau * potential + OFFSETS, rtol=1e-5)
        column["N"].current = {"ramp": {20: 0, 30: 5}}
        column.checkpoint("saved")
        column.step(4)
        assert column["N"].current == 1
        with petapy.load(cells(), backend=backend_name, restart="saved") as again:
            again.step(4)
            np.testing.assert_array_equal(again["N"].activity, column["N"].activity)
    with petapy.load(cells(tau=9), backend=backend_name, restart="saved") as changed:
        assert (changed["N"].tau, changed["N"].gain[0, 0, 0]) == (9, 3)


def test_setting_a_number_compiles_nothing_and_plans_only_once(monkeypatch):
    functions, bound = [], []
    find, bind = lowering.function_of_map, Backend.bind
    monkeypatch.setattr(lowering, "function_of_map", lambda *x: functions.append(find(*x)) or functions[-1])
    monkeypatch.setattr(Backend, "bind", lambda *x: bound.append(x) or bind(*x))
    with petapy.load(cells(petapy.LIF, noiseAmpE=1), backend="cpu", threads=1) as column:
        column.step()
        known, bound[:] = set(functions), []
        for value in range(2, 9):
            column.set({"N.tauE": value, "N.noiseFreqE": value, "N.Vrest": -value})
            column.step()
    assert (set(functions), len(bound)) == (known, 1)


def test_a_plugin_for_plain_numbers_takes_set_ones(backend_name):
    with petapy.load(cells(Plain), backend=backend_name) as column:
        for tau, bias in [(1, 0), (2, 3), (2, 0), (4, 1)]:
            before = column["N"].V
            column.set({"N.tau": tau, "N.bias": bias})
            with pytest.raises(petapy.ModelError, match=r"np\.where"):
                column.set({"N.tau": 9, "N.bias": {"ramp": {0: 1}}})
            column.step()
            np.testing.assert_allclose(column["N"].activity, before * np.exp(-0.5 / tau) + bias, rtol=1e-6)


def test_a_var_reaches_all_that_use_it_or_none(tmp_path):
    model = running.write_model(
        tmp_path,
        """
vars: {threshold: 1, double: "${2 * threshold}", size: 1, spare: 0}
column: {nx: 1, ny: 1}
layers:
  A: {type: ANNLayer, VThresh: "${threshold}", AShift: "${-size}", nxScale: "${size}"}
  B: {type: HyPerLCALayer, timeConstantTau: "${double}", AMax: {steps: {0: "${threshold + spare}"}}}
""",
    )

    def values(column):
        return column["A"].VThresh, column["A"].AMin, column["B"].timeConstantTau, column["B"].AMax

    with petapy.load(model, backend="numpy") as column:
        column.set({"vars.threshold": 0.5})
        for changes, message in [
            ({"vars.threshold": -1}, "timeConstantTau must be above 0"),
            ({"vars.threshold": 3, "vars.size": 2}, "nxScale cannot change .* it sets the layer's size"),
            ({"A.VThresh": 3, "vars.treshold": 2}, "did you mean threshold"),
            ({"A.VThresh": 3, "A.slopePosInf": 2}, "has no effect"),
            ({"A.VThresh": 3, "column.dt": 2}, "dt cannot change"),
            ({"A.VThresh": 3, "A.valueV": 2}, "only decides the state of time 0"),
            ({"A.VThresh": np.ones(3)}, "does not broadcast"),
            ({"A.VThresh": np.nan}, "must be a number"),
        ]:
            with pytest.raises(petapy.ModelError, match=message):
                column.set(changes)
        column.step()
        assert (*values(column), column["A"].activity.item()) == (0.5, 0.5, 1, 0.5, 0.5)
        column.checkpoint("saved")
    with petapy.load(model, backend="numpy", restart="saved") as column:
        column.set({"vars.spare": 2})
        assert values(column) == (0.5, 0.5, 1, 2.5)


def test_the_record_tells_what_was_set(tmp_path, capsys):
    with petapy.load(cells(), backend="numpy", output="out") as column:
        column.every(4, lambda column: column.set({"N.tau": column.time, "N.gain": np.full(2, column.time)}))
        column.run()
        column["N"].gain = np.ones(2)
    assert petapy.open_run("out").set_values["N.tau"].latest == [(2, 2), (4, 4), (6, 6)]
    assert len(list(tmp_path.glob("out/*.npy"))) == 1
    for words in (["info", "out"], ["report", "out", "-o", "report.html"]):
        assert running.petapy(tmp_path, *words) == 0
    texts = [(tmp_path / name).read_text() for name in ("out/pv.params", "report.html")]
    assert all("set 3 times, last at t = 6 to 6" in text for text in [capsys.readouterr().out, *texts])
    with petapy.load(cells(), backend="numpy", output="out", resume=True) as column:
        assert (column["N"].tau, column["N"].gain[0, 0, 0]) == (6, 6)
        column["N"].gain = np.ones(2)
    petapy.load(cells(), backend="numpy", output="out").close()
    assert not petapy.open_run("out").set_values


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "parameters"), LEARNERS)
def test_learning_starts_after_a_warm_up_and_pauses(kind, parameters, backend_name, caplog):
    with petapy.load(learner(kind, plasticityFlag=True, **parameters), backend=backend_name) as column:
        column.step(4)
        wanted = weights_of(column)
    model = learner(kind, plasticityFlag=False, **parameters)
    with petapy.load(model, backend=backend_name) as column:
        column.step(2)
        assert not weights_of(column).any()
        column["PreToPost"].plasticityFlag = True
        column.step(4)
        column["PreToPost"].plasticityFlag = False
        column.step(4)
        assert wanted.any()
        np.testing.assert_array_equal(weights_of(column), wanted)
        column.checkpoint("saved")
        with petapy.load(model, backend=backend_name, restart="saved") as again:
            assert again["PreToPost"].plasticityFlag is False
            for each in (column, again):
                each["PreToPost"].plasticityFlag = True
                each.step(4)
            np.testing.assert_array_equal(weights_of(again), weights_of(column))
            assert weights_of(again).sum() > wanted.sum()
    assert not caplog.records


@pytest.mark.parametrize(("kind", "parameters"), LEARNERS)
def test_learning_can_begin_at_a_restart(kind, parameters):
    model = learner(kind, plasticityFlag=False, **parameters)
    with petapy.load(model, backend="numpy") as column:
        column.step(5)
        column.checkpoint("warm")
        column["PreToPost"].plasticityFlag = True
        column.step(5)
        wanted = weights_of(column)
    with petapy.load(
        model, backend="numpy", restart="warm", set={"PreToPost.plasticityFlag": True}
    ) as column:
        column.step(5)
        assert wanted.any()
        np.testing.assert_array_equal(weights_of(column), wanted)


def test_the_parameters_of_learning_can_come_with_the_switch():
    with petapy.load(learner(plasticityFlag=False), backend="numpy") as column:
        with pytest.raises(petapy.ModelError, match="dWMax is required"):
            column["PreToPost"].plasticityFlag = True
        column.step()
        column.set({f"PreToPost.{name}": x for name, x in {**HEBB, "plasticityFlag": True}.items()})
        column.step(3)
        assert weights_of(column) == [1]
    with petapy.load(learner(petapy.STDPConn, plasticityFlag=False), backend="numpy") as column:
        with pytest.raises(petapy.ModelError, match="Let the model give its parameters of learning"):
            column.set({f"PreToPost.{name}": x for name, x in {**STDP, "plasticityFlag": True}.items()})
        column.step()
        assert not weights_of(column).any()


@pytest.mark.parametrize(
    ("changes", "learns", "is_reported"),
    [
        ({"PreToPost.weightInit": 2}, True, True),
        ({"PreToPost.weightInitType": "OneToOneWeights"}, True, True),
        ({"PreToPost.strength": 2}, False, False),
        ({"PreToPost.strength": 2}, True, False),
        ({"PreToPost.dWMax": 2}, True, False),
        ({"Pre.valueV": 2}, False, False),
    ],
)
def test_a_change_that_the_checkpoint_overrides_is_reported(changes, learns, is_reported, caplog):
    model = learner(plasticityFlag=learns, normalizeMethod="normalizeL2", weightInit=1, **HEBB)
    with petapy.load(model, backend="numpy") as column:
        column.step(2)
        column.checkpoint("saved")
    petapy.load(model, backend="numpy", restart="saved", set=changes).close()
    name = next(iter(changes)).partition(".")[2]
    warnings = [x.getMessage() for x in caplog.records if x.levelno == logging.WARNING]
    assert [f"{name} was " in warning for warning in warnings] == [True] * is_reported


def test_a_member_shows_no_internals():
    with petapy.load(cells(), backend="numpy") as column:
        assert (column["N"].valueV, column["N"].InitVType, column["N"].w.shape) == (
            1,
            "ConstantV",
            (2, *SIZE),
        )
        for name in ("context", "published", "size", "link", "frame_writer"):
            assert not hasattr(column["N"], name)


@pytest.mark.parametrize("base", [petapy.ANNLayer, petapy.LIF])
@pytest.mark.parametrize("name", ["size", "context", "findings", "frame_writer", "last_update_time"])
def test_a_parameter_cannot_take_an_internal_name(base, name):
    with pytest.raises((TypeError, petapy.ModelError), match=f"cannot be called {name}"):
        petapy.load(cells(type("Own", (base,), {name: Real(1.0, "")})), backend="numpy")


@pytest.mark.parametrize("name", ["column", "threshold"])
def test_a_parameter_can_take_an_ordinary_name(name):
    kind = type("Own", (petapy.ANNLayer,), {name: Real(2.0, "")})
    with petapy.load(cells(kind, VThresh=1), backend="numpy") as column:
        column.step()
        assert (getattr(column["N"], name), column["N"].activity.max()) == (2, 1)
