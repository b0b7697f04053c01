"""What changes too slowly for float32 is kept in float64: a plugin's state, and cells with long time constants."""

import numpy as np
import pytest

import petapy
from petapy.plugin import LIF, ANNLayer, Neuron, Synapse, exp
from tests.support.running import MPIEXEC, differing, petapy_process, write_model

# Too little for a float32 to notice.
FADING = 1e-8


class Slow(Neuron):
    extra_state = {"theta": 20, "now": 0}  # noqa: RUF012

    def equation(self, s):
        s.V, s.theta, s.now = s.V * exp(-FADING), s.theta * exp(-FADING), s.t


class Single(Slow):
    state_dtype = np.float32


class SlowLIF(LIF):
    extra_state = {**LIF.extra_state, "theta": 20}  # noqa: RUF012

    def equation(self, s):
        super().equation(s)
        s.theta = s.theta * (1 - (1 - s.A) * FADING)


class SlowRate(ANNLayer):
    extra_state = {"theta": 20}  # noqa: RUF012

    def dynamics(self, s):
        s.theta = s.theta * np.where(s.G > 0, 1, 1 - FADING)


class SlowCell(petapy.CurrentLIF):
    extra_state = {**petapy.CurrentLIF.extra_state, "theta": 20}  # noqa: RUF012

    def equation(self, s):
        super().equation(s)
        s.theta = s.theta * (1 - (1 - s.G0) * FADING)


def column_of(kind, backend="numpy", column=None, **options):
    model = petapy.Model(nx=2, ny=1, nbatch=2, dt=0.1, randomSeed=1, **column or {})
    model.add(
        type("Cells", (kind,), {}), "N", nf=3, valueV={"uniform": [1, 2]}, initializeFromCheckpointFlag=True
    )
    return petapy.load(model, backend=backend, **options)


def test_slow_changes_and_the_time_are_kept(backend_name):
    with column_of(Slow, backend_name) as column:
        first = column["N"].V
        column.step(7)
        np.testing.assert_allclose(column["N"].V, first * np.exp(-7 * FADING), rtol=1e-14)
        np.testing.assert_allclose(column["N"].theta, 20 * np.exp(-7 * FADING), rtol=1e-14)
        assert (column["N"].now == column.time).all()


@pytest.mark.parametrize("kind", [SlowLIF, SlowRate, SlowCell])
def test_inherited_state_stays_float32(kind):
    with column_of(kind) as column:
        column["N"].V = -70
        column.step(7)
        assert column["N"].V.dtype == np.float32
        np.testing.assert_allclose(column["N"].theta, 20 * np.exp(-7 * FADING), rtol=1e-14)


def test_a_plugin_can_move_an_inherited_variable_slowly(backend_name):
    class Leaking(ANNLayer):
        def dynamics(self, s):
            s.V -= s.V * FADING

    with column_of(Leaking, backend_name) as column:
        first = column["N"].V.astype(float)
        column.step(500)
        np.testing.assert_allclose(column["N"].V, first * (1 - FADING) ** 500, rtol=1e-7)


def cells_of(kind, backend="numpy", restart=None, **parameters):
    model = petapy.Model(nx=1, ny=1, dt=0.1, randomSeed=1)
    model.add(kind, "N", nf=2, **parameters)
    return petapy.load(model, backend=backend, restart=restart)


@pytest.mark.parametrize(
    ("kind", "variable", "parameters", "first", "goal"),
    [
        (petapy.CurrentLIF, "V", {"tau": 1e7}, -55, -65),
        (petapy.CurrentLIF, "synI", {"tauI": 1e7}, 100, 0),
        (petapy.ConductanceLIF, "V", {"tau": [1e7, 1e7]}, -55, -65),
        (petapy.ConductanceLIF, "V", {"tau": {"steps": {0: 1e7, 900: 10}}}, -55, -65),
        (petapy.AdEx, "w", {"tauW": 1e7, "a": 0}, 100, 0),
        (petapy.Izhikevich, "u", {"a": 1e-7, "b": 0}, 10, 0),
        (petapy.HodgkinHuxley, "V", {"gNa": 0, "gK": 0, "gLeak": 1e-5, "Vleak": -65}, -55, -65),
        (petapy.SpikingLCALayer, "code", {"VThresh": 1, "timeConstantTau": 5, "averagingTime": 1e7}, 1, 0),
    ],
)
def test_a_cell_follows_a_long_time_constant(kind, variable, parameters, first, goal, backend_name):
    parameters = {name: np.array(x) if isinstance(x, list) else x for name, x in parameters.items()}
    with cells_of(kind, backend_name, **parameters) as column:
        setattr(column["N"], variable, first)
        column.step(1000)
        wanted = goal + (first - goal) * np.exp(-1000 * FADING)
        np.testing.assert_allclose(getattr(column["N"], variable), wanted, rtol=1e-7)


@pytest.mark.parametrize("short", [10, np.array([10, 20])])
def test_so_it_does_once_a_program_has_set_one(short):
    with cells_of(petapy.CurrentLIF, "cpu", tau=short) as column:
        column["N"].tau = short * 2
        column.step()
        column["N"].tau, column["N"].V = short * 0 + 1e7, -55
        column.step(1000)
        np.testing.assert_allclose(column["N"].V, -65 + 10 * np.exp(-1000 * FADING), rtol=1e-7)


def test_and_one_from_a_file(tmp_path):
    np.save(tmp_path / "taus.npy", [10, 1e7])
    with cells_of(petapy.CurrentLIF, tau={"file": str(tmp_path / "taus.npy")}, valueV=-55) as column:
        column.step(1000)
        assert column["N"].V.flat[1] == np.float32(-65 + 10 * np.exp(-1000 * FADING))


def test_a_restart_keeps_what_float32_does_not_show(backend_name, tmp_path):
    def potentials(column):
        recorded = column.record("N", "V")
        column.step(60)
        return recorded.values

    with cells_of(petapy.CurrentLIF, backend_name, tau=1e7, valueV=-55) as column:
        column.step(15)
        assert (column["N"].V == -55).all()
        column.checkpoint(tmp_path / "saved")
        whole = potentials(column)
    with cells_of(petapy.CurrentLIF, backend_name, tmp_path / "saved", tau=1e7, valueV=-55) as column:
        np.testing.assert_array_equal(potentials(column), whole)
    assert whole[-1, 0, 0] < -55


def test_usual_time_constants_need_no_further_state(tmp_path):
    with cells_of(petapy.AdEx) as column:
        column.step()
        column.checkpoint(tmp_path / "saved")
    assert not list(tmp_path.glob("saved/*.npy"))


def test_other_objects_read_a_float64_potential(backend_name, tmp_path):
    model = petapy.Model(nx=4, ny=2, stopTime=2, outputFormat="hdf5")
    # Its name is that of a built-in keyword, which it replaces.
    model.add(type("Izhikevich", (Slow,), {}), "N", valueV=3)
    model.add(petapy.CloneVLayer, "Clone", originalLayerName="N", phase=1)
    model.add(petapy.GapLayer, "Gap", originalLayerName="N", phase=1)
    model.add(petapy.StatsProbe, "Stats", targetLayer="N", buffer="V", probeOutputFile="stats.txt")
    with petapy.load(model, backend=backend_name, output=tmp_path) as column:
        column.run()
        assert column["N"].V.dtype == np.float64
        np.testing.assert_allclose([column["Clone"].activity, column["Gap"].activity], 3)
    assert "Avg==3.000000" in next(tmp_path.glob("stats*")).read_text().splitlines()[-1]


class Gated(Neuron):
    extra_state = {"theta": 20}  # noqa: RUF012

    def equation(self, s):
        s.V = s.V * (1 - (1 - s.A + s.G) * FADING)
        s.theta = s.theta * np.where(s.A > 0, 2, 1 - FADING)


def test_activity_and_choices_do_not_round_a_slow_change_away(backend_name):
    with column_of(Gated, backend_name) as column:
        first = column["N"].V
        column.step(7)
        np.testing.assert_allclose(column["N"].V, first * (1 - FADING) ** 7, rtol=1e-14)
        np.testing.assert_allclose(column["N"].theta, 20 * (1 - FADING) ** 7, rtol=1e-14)


def test_nor_does_a_choice_in_a_synapse():
    class Wearing(Synapse):
        pre_state = {"health": 1}  # noqa: RUF012

        def on_pre(self, s):
            s.health *= np.where(s.spike > 1, 0.5, 1 - FADING)

    model = petapy.Model(nx=1, ny=1)
    model.add(petapy.SpikeLayer, "A", times=[1], neurons=0)
    model.add(Wearing, "AToA", channelCode=-1, probability=1, weight=1)
    with petapy.load(model, backend="numpy") as column:
        column.step(2)
        assert column["AToA"].variable("health").item() == 1 - FADING


def test_a_class_can_ask_for_float32():
    with column_of(Single) as column:
        assert column["N"].V.dtype == column["N"].theta.dtype == np.float32
    with pytest.raises(TypeError, match="state_dtype must be"):
        type("Half", (Slow,), {"state_dtype": np.float16})


@pytest.fixture
def saved(tmp_path):
    with column_of(Slow) as column:
        column.step(3)
        column.checkpoint(tmp_path / "saved")
        return tmp_path / "saved", column["N"].V


def test_a_checkpoint_keeps_all_bits(saved, backend_name):
    folder, V = saved
    borrowing = {"initializeFromCheckpointDir": folder}
    with (
        column_of(Slow, backend_name, restart=folder) as resumed,
        column_of(Slow, column=borrowing) as borrower,
    ):
        np.testing.assert_array_equal(resumed["N"].V, V)
        np.testing.assert_array_equal(borrower["N"].V, V)


def test_a_checkpoint_of_float32_state_resumes(tmp_path):
    with column_of(Single) as column:
        column.checkpoint(tmp_path / "saved")
        with column_of(Slow, restart=tmp_path / "saved") as resumed:
            np.testing.assert_array_equal(resumed["N"].V, column["N"].V)


def test_a_rewritten_pvp_file_counts(saved):
    folder, V = saved
    (folder / "manifest.json").unlink()
    petapy.write_pvp(folder / "N_V.pvp", np.where(V < 1.5, 0, V).astype(np.float32))
    with column_of(Slow, restart=folder) as resumed:
        np.testing.assert_array_equal(resumed["N"].V, np.where(V < 1.5, 0, V))


@pytest.mark.mpi
@pytest.mark.skipif(not MPIEXEC, reason="needs mpiexec")
@pytest.mark.parametrize("split", [["-batchwidth", 2], ["-columns", 2], []], ids=str)
def test_ranks_save_and_load_all_bits(tmp_path, split):
    (tmp_path / "slow.py").write_text(
        "from petapy.plugin import Neuron\n"
        "class Slow(Neuron):\n"
        "    def equation(self, s):\n"
        "        s.V = s.V * 0.999\n"
    )
    layers = {"N": {"type": "Slow", "nf": 3, "valueV": {"uniform": [1, 2]}}}
    size = {"nx": 2, "nbatch": 2} if split else {"nx": 1}
    column = {"ny": 1, "stopTime": 6, "randomSeed": 1, **size}
    write_model(tmp_path, {"plugins": ["slow.py"], "column": column, "layers": layers})
    run = ["run", "model.yaml", "--backend", "numpy"]
    assert petapy_process(tmp_path, *run).returncode == 0
    (tmp_path / "output").rename(tmp_path / "alone")
    for more in (["--set", "column.stopTime=3"], ["-c", "output/Last"]):
        done = petapy_process(tmp_path, *run, *split, *more, ranks=2)
        assert done.returncode == 0, done.stderr
    assert (tmp_path / "alone/Last/N_V.float64.npy").is_file()
    assert "Last/N_V.float64.npy" not in differing(tmp_path / "output", tmp_path / "alone")
