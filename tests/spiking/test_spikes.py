"""Spike trains from files, and their plots."""

import numpy as np
import pytest

from petapy.analysis.spikes import Spikes, read_spikes
from petapy.errors import DataError
from petapy.io.conversion import convert
from petapy.io.pvp import write_pvp

TRAINS = {0: [1, 3, 5, 7], 4: [2, 3, 7], 5: [10]}


@pytest.fixture(params=["dense", "sparse", "hdf5"])
def path(request, tmp_path):
    """Six neurons in steps of 0.1 ms. The trains are in batch element 1, and everything fires at time 0."""
    frames = np.zeros((11, 2, 6), np.float32)
    frames[0] = 1
    for neuron, steps in TRAINS.items():
        frames[steps, 1, neuron] = 1
    times, path = np.cumsum([0] + [0.1] * 10).repeat(2), tmp_path / "E.pvp"
    write_pvp(
        path, frames.reshape(22, 1, 3, 2), times, kind="dense" if request.param == "dense" else "sparse"
    )
    if request.param != "hdf5":
        return path
    convert(path, tmp_path / "run.h5")
    return f"{tmp_path}/run.h5:E"


def test_times_and_neurons(path):
    spikes = read_spikes(path, element=1)
    np.testing.assert_allclose(spikes.times, [0.1, 0.2, 0.3, 0.3, 0.5, 0.7, 0.7, 1])
    assert spikes.neurons.tolist() == [0, 4, 0, 4, 0, 0, 4, 5]
    np.testing.assert_allclose(spikes.train(4), [0.2, 0.3, 0.7])
    assert spikes.between(0.3, 0.7).neurons.tolist() == [0, 0, 4]
    assert len(read_spikes(path)) == 0


def test_statistics(path):
    spikes = read_spikes(path, element=1)
    np.testing.assert_allclose(spikes.rates(), [[[4000, 0], [0, 0], [3000, 1000]]])
    np.testing.assert_allclose(spikes.interval_cv().flat, [0, np.nan, np.nan, np.nan, 0.6, np.nan], atol=1e-9)
    edges, rates = spikes.population_rate(0.4)
    np.testing.assert_allclose(edges, [0, 0.4, 0.8, 1], atol=1e-9)
    np.testing.assert_allclose(rates, np.array([4 / 0.4, 3 / 0.4, 1 / 0.2]) * 1000 / 6)


def test_plots_show_the_spikes(path, tmp_path):
    spikes = read_spikes(path, element=1)
    raster, rate = spikes.plot_raster(most_neurons=2), spikes.plot_rate(bin_width=0.4)
    assert raster.lines[0].get_ydata().tolist() == [0, 0, 0, 0, 5]
    np.testing.assert_array_equal(rate.patches[0].get_data().values, spikes.population_rate(0.4)[1])
    for axes in (raster, rate, read_spikes(path).plot_raster(), read_spikes(path).plot_rate()):
        axes.figure.savefig(tmp_path / "plot.png", dpi=20)


def test_what_cannot_be_answered_is_refused(path, tmp_path):
    with pytest.raises(DataError, match="batch elements 0 to 1, not 2"):
        read_spikes(path, element=2)
    with pytest.raises(DataError, match="at least two frames"):
        read_spikes(path).between(5).rates()
    write_pvp(tmp_path / "W.pvp", np.ones((1, 1, 1, 1, 1, 1)))
    with pytest.raises(DataError, match="does not hold a layer's activity"):
        read_spikes(tmp_path / "W.pvp")


def test_trains_stay_the_same_once_the_spikes_are_sorted_by_neuron():
    neurons = np.random.default_rng(0).integers(299, size=2000)
    spikes = Spikes(np.arange(2000.0), neurons, (1, 100, 3), np.arange(2000.0))
    for neuron in range(300):
        assert spikes.train(neuron).tolist() == [
            time for time, x in enumerate(neurons.tolist()) if x == neuron
        ]
