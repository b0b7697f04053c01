"""Rates count every spike, also where a neuron sends several in a step, or say why they cannot."""

import numpy as np
import pytest

import petapy
from petapy.analysis.survey import Survey
from petapy.plugin import Neuron, Real


class Burster(Neuron):
    first = Real(3, "The activity of the first two steps.")
    then = Real(1, "That of the others.")

    def equation(self, s):
        s.A = np.where(s.t <= 2, self.first, self.then)


def recorded_and_read(model, folder, steps):
    with petapy.load(model, backend="numpy", output=folder) as column:
        live, activity = column.record("N"), column.record("N", "activity")
        for _ in range(steps):
            column.step()
    return live, petapy.read_spikes(folder / "N.pvp"), activity.values.ravel()


@pytest.mark.parametrize(
    ("first", "then", "counts"), [(3, 1, [3, 3, 1, 1]), (1, 2, [1, 1, 2, 2]), (30, 30, 1), (0.5, 2.5, 1)]
)
def test_a_plugin_may_send_counts_or_spikes_of_any_height(first, then, counts, tmp_path):
    model = petapy.Model(nx=1, ny=1)
    model.add(Burster, "N", first=first, then=then)
    for spikes in recorded_and_read(model, tmp_path, 4)[:2]:
        np.testing.assert_array_equal(spikes.times, np.repeat([1, 2, 3, 4], counts))
        assert not spikes.neurons.any()


def test_so_may_one_with_the_name_of_a_built_in_keyword(tmp_path):
    model, plugin = petapy.Model(nx=1, ny=1, stopTime=4), type("Izhikevich", (Burster,), {})
    model.add(plugin, "N")
    for spikes in recorded_and_read(model, tmp_path, 4)[:2]:
        np.testing.assert_array_equal(spikes.times, np.repeat([1, 2, 3, 4], [3, 3, 1, 1]))
    with pytest.raises(petapy.ModelError, match="this was a plugin's Izhikevich"):
        petapy.load(tmp_path / "pv.params")
    with petapy.load(tmp_path / "pv.params", keywords=[plugin], backend="numpy") as column:
        column.step()
        assert column["N"].activity.item() == 3


def coder(threshold):
    model = petapy.Model(nx=1, ny=1)
    model.add(petapy.ConstantLayer, "Drive", valueV=5)
    model.add(petapy.SpikingLCALayer, "N", phase=1, VThresh=threshold, timeConstantTau=2)
    model.add(petapy.IdentConn, "DriveToN", channelCode=0)
    model.add(petapy.IdentConn, "NToN", channelCode=1)
    return model


def test_a_spiking_code_is_counted_in_its_spike_value(tmp_path):
    live, read, activity = recorded_and_read(coder(0.1), tmp_path, 10)
    reported = Survey(petapy.open_run(tmp_path)).rates["N"][1]
    wanted = 1000 * activity.mean() / 0.8
    assert wanted > 4000
    np.testing.assert_allclose([live.rates().item(), read.rates().item(), reported.mean()], wanted, rtol=1e-6)


def test_a_spike_value_that_varies_is_not_guessed(tmp_path):
    _, read, _ = recorded_and_read(coder({"ramp": {0: 0.1, 9: 0.2}}), tmp_path, 5)
    with pytest.raises(petapy.DataError, match="spikeValue is not one constant number"):
        read.between(1).rates()
    survey = Survey(petapy.open_run(tmp_path))
    assert survey.rates.keys() == survey.undercounted == {"N"}


def test_the_report_counts_given_spikes_of_one_step(tmp_path):
    model = petapy.Model(nx=1, ny=1, nbatch=2)
    model.add(petapy.SpikeLayer, "N", nf=2, times=[1, 1, 1, 3], neurons=[0, 0, 0, 1])
    recorded_and_read(model, tmp_path, 4)
    survey = Survey(petapy.open_run(tmp_path))
    np.testing.assert_array_equal(survey.rates["N"][1], [1500, 0, 500, 0])
    assert (len(survey.rasters["N"]), survey.undercounted) == (4, set())


def thinned(folder, **column):
    model = petapy.Model(nx=1, ny=1, **column)
    model.add(petapy.CurrentLIF, "N", writeStep=3)
    with petapy.load(model, backend="numpy", output=folder) as running:
        running.step(9)


def test_an_hdf5_file_knows_by_itself_that_it_lacks_steps(tmp_path):
    thinned(tmp_path / "run", outputFormat="hdf5")
    moved = (tmp_path / "run" / "run.h5").rename(tmp_path / "moved.h5")
    with pytest.raises(petapy.DataError, match="spikes in between are missing"):
        petapy.read_spikes(f"{moved}:N").rates()


def test_a_file_that_lacks_steps_is_not_played(tmp_path):
    thinned(tmp_path)
    model = petapy.Model(nx=1, ny=1)
    model.add(petapy.SpikeLayer, "Again")
    with pytest.raises(petapy.DataError, match="spikes in between are missing"):
        petapy.load(model, backend="numpy", set={"Again.inputPath": str(tmp_path / "N.pvp")})
    with petapy.load(model, backend="numpy") as column, pytest.raises(petapy.DataError, match="are missing"):
        column["Again"].feed(petapy.read_spikes(tmp_path / "N.pvp"))


@pytest.mark.parametrize("given", [np.array, np.ndarray.tolist])
def test_long_lists_leave_the_record_short_and_whole(given, tmp_path):
    random, count = np.random.default_rng(0), 12_000
    times, neurons = random.uniform(0, 3, count), random.integers(count, size=count)
    model = petapy.Model(nx=1, ny=1, stopTime=3)
    model.add(petapy.SpikeLayer, "N", nf=count, times=given(times), neurons=given(neurons))
    model.add(petapy.StateProbe, "Seen", targetLayer="N", variable="activity", neurons=given(neurons))
    model.add(
        petapy.SparseConn, "NToN", channelCode=-1, sources=given(neurons), targets=given(neurons), weight=1
    )
    model.save(tmp_path / "saved/m.yaml")
    for source, folder in [(model, "a"), (tmp_path / "saved/m.yaml", "b"), (tmp_path / "a/pv.params", "c")]:
        with petapy.load(source, backend="numpy", output=tmp_path / folder) as column:
            column.run()
        assert (tmp_path / folder / "pv.params").stat().st_size < 10_000
        spikes = petapy.read_spikes(tmp_path / folder / "N.pvp")
        np.testing.assert_array_equal(np.sort(spikes.neurons), np.sort(neurons))
        np.testing.assert_array_equal(petapy.open_run(tmp_path / folder)["Seen"].neurons, neurons)
    assert (tmp_path / "saved/m.yaml").stat().st_size < 10_000


def test_a_record_may_be_larger_than_any_model(tmp_path, monkeypatch):
    monkeypatch.setattr("petapy.modelfile.text.MAX_FILE_BYTES", 100)
    model = petapy.Model(nx=1, ny=1)
    model.add(Burster, "N")
    assert len(recorded_and_read(model, tmp_path, 3)[1]) == 3 + 3 + 1


def test_a_record_that_cannot_be_read_is_not_passed_over(tmp_path, caplog):
    model = petapy.Model(nx=1, ny=1)
    model.add(Burster, "N")
    recorded_and_read(model, tmp_path, 2)
    (tmp_path / "pv.params").write_text("damaged")
    petapy.read_spikes(tmp_path / "N.pvp")
    assert "pv.params cannot be read" in caplog.text
