"""Recordings hold what a program sees if it looks after every step."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import petapy
from petapy.analysis.pictures import spike_trains, traces
from petapy.analysis.survey import Survey
from petapy.layers import value_recorder
from tests.spiking import recording_on_ranks
from tests.support.running import ENVIRONMENT, MPIEXEC
from tests.support.running import petapy as command

CHOSEN = [17, 1, 5, 17]


def network(**probe):
    model = petapy.Model(nx=3, ny=2, nbatch=2, dt=0.5, stopTime=20, randomSeed=1234567890)
    model.add(petapy.CurrentLIF, "E", nf=4, poissonRate=20000, poissonWeight=40)
    model.add(petapy.CurrentLIF, "I", nf=1, current=2000)
    if probe:
        model.add(petapy.StateProbe, "P", targetLayer="E", **probe)
    return model


def watched(backend="numpy", steps=40):
    """For each variable of E, (step, batch, neuron)."""
    seen = {"V": [], "synE": [], "activity": []}
    with petapy.load(network(), backend=backend) as column:
        column.every(1, lambda column: [rows.append(getattr(column["E"], x)) for x, rows in seen.items()])
        column.step(steps)
    return {name: np.reshape(rows, (steps, 2, -1)) for name, rows in seen.items()}


@pytest.mark.parametrize("every", [1, 3])
def test_recordings_grow_with_the_steps(backend_name, every, monkeypatch):
    monkeypatch.setattr(value_recorder, "_LOG_BYTES", 3 * 2 * 4 * len(CHOSEN))
    seen, steps = watched(backend_name), np.arange(5, 41)
    with petapy.load(network(), backend=backend_name) as column:
        column.step(4)
        spikes = column.record("E", element=1)
        recorded = {name: column.record("E", name, neurons=CHOSEN, every=every) for name in seen}
        assert (len(spikes), recorded["V"].values.shape) == (0, (0, 2, 4))
        column.step(7)
        early = recorded["V"].values
        column.step(29)
    for name, trace in recorded.items():
        np.testing.assert_array_equal(trace.times, 0.5 * steps[steps % every == 0])
        np.testing.assert_array_equal(trace.values, seen[name][steps[steps % every == 0] - 1][:, :, CHOSEN])
    np.testing.assert_array_equal(early, recorded["V"].values[: len(early)])
    rows, neurons = np.nonzero(seen["activity"][4:, 1])
    assert len(rows) > 20
    np.testing.assert_array_equal([spikes.times, spikes.neurons], [0.5 * steps[rows], neurons])
    np.testing.assert_allclose(spikes.rates().reshape(-1), seen["activity"][4:, 1].mean(axis=0) * 2000, 1e-6)


def test_a_recording_stops_and_can_be_kept():
    with petapy.load(network(), backend="numpy") as column:
        spikes, voltage = column.record("E"), column.record("E", "V")
        column.step(20)
        voltage.stop()
        column.step(20)
    spikes.stop()
    spikes, voltage = pickle.loads(pickle.dumps((spikes, voltage)))
    np.testing.assert_array_equal(voltage.values, watched()["V"][:20])
    assert (spikes.duration, spikes.between(15).duration) == (20, 5)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"variable": "synEE"}, ValueError, "did you mean synE"),
        ({"variable": "V", "neurons": [3, 24]}, ValueError, "neurons 0 to 23, not 24"),
        ({"variable": "V", "neurons": [1.5]}, ValueError, "whole numbers"),
        ({"variable": "V", "neurons": [True, False]}, ValueError, "whole numbers"),
        ({"variable": "V", "every": 0}, ValueError, "every must be at least 1"),
        ({"neurons": [1]}, TypeError, "all spikes are recorded"),
        ({"element": 2}, ValueError, "elements are 0 to 1, not 2"),
    ],
)
def test_mistakes_are_named(arguments, error, words):
    with petapy.load(network(), backend="numpy") as column, pytest.raises(error, match=words):
        column.record("E", **arguments)


def test_all_mistakes_of_a_probe_are_named():
    with pytest.raises(petapy.ModelError, match=r"no variable 'W'.*\n.*neurons 0 to 23, not 99"):
        petapy.load(network(variable="W", neurons=[99]), backend="numpy")


@pytest.mark.parametrize("kind", ["pvp", "hdf5"])
def test_a_probe_writes_the_same_across_a_restart(kind, tmp_path):
    model = network(neurons=CHOSEN, every=3)
    options = {"backend": "numpy", "output": tmp_path / "out", "set": {"column.outputFormat": kind}}
    with petapy.load(model, **options) as column:
        column.step(10)
        column.checkpoint(tmp_path / "saved")
        column.step(5)
    with petapy.load(model, restart=tmp_path / "saved", **options) as column:
        column.step(30)
    trace = petapy.open_run(tmp_path / "out")["P"]
    np.testing.assert_array_equal(trace.times, 0.5 * np.arange(3, 41, 3))
    np.testing.assert_array_equal(trace.values, watched()["V"][2::3][:, :, CHOSEN])
    assert (trace.variable, trace.neurons.tolist()) == ("V", CHOSEN)


@pytest.mark.slow
def test_the_report_draws_traces_and_populations(tmp_path):
    from matplotlib.figure import Figure

    with petapy.load(network(neurons=[5, 1]), backend="numpy", output=tmp_path) as column:
        column.run()
    survey, seen = Survey(petapy.open_run(tmp_path)), watched()
    next(traces(survey)).drawing(figure := Figure())
    np.testing.assert_array_equal(figure.axes[0].lines[0].get_ydata(), seen["V"][:, 0, 5])
    next(spike_trains(survey)).drawing(figure := Figure())
    assert len(figure.axes[0].lines[0].get_xdata()) == seen["activity"][:, 0].sum()
    assert figure.axes[1].patches[0].get_width() == pytest.approx(seen["activity"].mean() * 2000)
    assert command(tmp_path, "report", tmp_path) == 0
    page = (tmp_path / "report.html").read_text()
    assert "trace: P" in page
    assert "spiking: Populations" in page


@pytest.mark.parametrize("kind", ["pvp", "hdf5"])
def test_a_file_that_lacks_steps_gives_no_rate(kind, tmp_path):
    changes = {"E.writeStep": 1, "column.outputFormat": kind}
    with petapy.load(network(), set=changes, backend="numpy", output=tmp_path) as column:
        column.run()
    thinned, whole = (petapy.read_spikes(petapy.open_run(tmp_path)[name]) for name in "EI")
    assert len(thinned) == watched()["activity"][1::2, 0].sum()
    for measure in (thinned.rates, thinned.population_rate, thinned.interval_cv):
        with pytest.raises(petapy.DataError, match=r"1 ms apart, but a step takes 0\.5 ms"):
            measure()
    assert whole.rates().mean() == pytest.approx(len(whole) / 6 / 0.02)


@pytest.mark.slow
def test_elephant_finds_the_same_rates_and_intervals():
    statistics = pytest.importorskip("elephant.statistics")
    with petapy.load(network(), backend="numpy") as column:
        recorded = column.record("E")
        column.step(200)
    spikes = recorded.between(20)
    trains = spikes.to_neo()
    assert (trains[3].annotations, float(trains[3].t_start), float(trains[3].t_stop)) == (
        {"neuron": 3},
        20,
        100,
    )
    rates = [float(statistics.mean_firing_rate(train).rescale("Hz")) for train in trains]
    np.testing.assert_allclose(rates, spikes.rates().reshape(-1))
    np.testing.assert_allclose([statistics.cv(statistics.isi(x)) for x in trains], spikes.interval_cv().flat)
    np.testing.assert_array_equal(spikes.to_neo([7])[0].magnitude, spikes.train(7))


@pytest.mark.mpi
@pytest.mark.skipif(not MPIEXEC, reason="needs mpiexec")
def test_every_rank_gets_what_one_process_gets(tmp_path):
    script = [MPIEXEC, "-n", "2", sys.executable, recording_on_ranks.__file__, tmp_path]
    done = subprocess.run(script, env=ENVIRONMENT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    for split in recording_on_ranks.SPLITS:
        alone = recording_on_ranks.recorded(split, tmp_path / "alone" / split, mpi=False)
        assert all(map(len, alone))
        for rank in range(2):
            with np.load(tmp_path / f"{split}{rank}.npz") as arrays:
                np.testing.assert_equal(list(arrays.values()), alone)
        for name in ("S.pvp", "E.pvp", "P.pvp"):
            assert (tmp_path / split / name).read_bytes() == (tmp_path / "alone" / split / name).read_bytes()


def test_a_trace_that_cannot_fit_on_the_disk_is_foreseen(tmp_path, capsys):
    model = petapy.Model(nx=1, ny=1, stopTime=1e15)
    model.add(petapy.CurrentLIF, "E", nf=100, writeStep=-1)
    model.add(petapy.StateProbe, "P", targetLayer="E")
    model.save(tmp_path / "model.yaml")
    assert command(tmp_path, "check", "model.yaml") == 0
    said = capsys.readouterr().err
    assert '"P": it will write at least' in said
    assert "Raise its every" in said
