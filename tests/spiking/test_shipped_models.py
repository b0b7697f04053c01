"""The spiking models in configs/ show what they say."""

import numpy as np
import pytest

from petapy.analysis.spikes import read_spikes
from petapy.io.pvp import read_pvp
from tests.support.running import ROOT, petapy, sets


def run(name, folder, **settings):
    assert (
        petapy(folder, "run", ROOT / "configs" / f"{name}.yaml", "--backend", "cpu", *sets(**settings)) == 0
    )
    return folder / "output" / name


@pytest.mark.slow
def test_coba_fires_irregularly_at_15_to_20_hz(tmp_path):
    output = run("coba", tmp_path, vars__duration=5000)
    for layer in "EI":
        spikes = read_spikes(output / f"{layer}.pvp")
        assert 15 < spikes.rates().mean() < 20
        assert np.nanmean(spikes.interval_cv()) == pytest.approx(1.6, abs=0.2)


@pytest.mark.slow
def test_stdp_splits_the_weights(tmp_path):
    weights = read_pvp(run("stdp", tmp_path) / "InputsToCell.pvp").values
    first, last = (np.histogram(weights[frame] / 0.012, [0, 0.2, 0.8, 1.001])[0] for frame in (0, -1))
    assert first[1] > 550
    assert last[1] < min(last[0], last[2])


@pytest.mark.slow
def test_the_sheet_follows_the_photograph(tmp_path):
    output = run("retina", tmp_path, vars__duration=300)
    brightness = read_pvp(output / "Photograph.pvp").values[-1].reshape(-1)
    for layer in ("Retina", "E"):
        assert np.corrcoef(read_spikes(output / f"{layer}.pvp").rates().reshape(-1), brightness)[0, 1] > 0.6
    assert read_spikes(output / "I.pvp").rates().mean() > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "rates", "tolerance"),
    [
        ("brunel", {"E": 37.7, "I": 37.7}, 0.05),
        # NEST 3.10's rates at a tenth of the scale.
        (
            "microcircuit",
            {
                "L23E": 0.47,
                "L23I": 2.12,
                "L4E": 4.07,
                "L4I": 5.01,
                "L5E": 6.73,
                "L5I": 7.89,
                "L6E": 0.81,
                "L6I": 7.03,
            },
            0.2,
        ),
    ],
)
def test_the_networks_of_the_field_fire_at_their_known_rates(name, rates, tolerance, tmp_path):
    output = run(name, tmp_path)
    found = {layer: read_spikes(output / f"{layer}.pvp").between(200).rates().mean() for layer in rates}
    assert found == pytest.approx(rates, rel=tolerance)
