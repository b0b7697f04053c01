"""LIF and Retina against theory, and the faults of PetaVision's that they must not have."""

import math

import numpy as np
import pytest

from petapy.analysis.spikes import read_spikes
from petapy.errors import ModelError
from petapy.io.pvp import write_pvp
from tests.support.running import petapy, sets, write_model
from tests.support.spiking import constant, poisson, record

PLAIN_LIF = {"type": "LIF", "phase": 1, "deltaVth": 0, "deltaGIB": 0}
FIXED = {
    "type": "HyPerConn",
    "plasticityFlag": False,
    "normalizeMethod": "none",
    "weightInitType": "UniformWeight",
}


def feeding(channel=0):
    return {"InputToCells": {"type": "IdentConn", "channelCode": channel}}


def run(folder, layers, connections=None, flags=(), **settings):
    column = {"nx": 1, "ny": 1, "randomSeed": 1234567890, **settings}
    write_model(folder, {"column": column, "layers": layers, "connections": connections or {}})
    return petapy(folder, "run", "model.yaml", *(flags or ["--backend", "numpy"]))


@pytest.mark.parametrize("method", ["arma", "beginning", "original"])
def test_the_rate_under_a_constant_conductance(method, backend_name, tmp_path):
    dt, tau_e, conductances = 0.1, 2.0, np.array([0.2, 0.5, 1, 3])
    # The input per step that holds a conductance at this mean.
    inputs = conductances * (1 - math.exp(-dt / tau_e) if method == "original" else dt / tau_e)
    write_pvp(tmp_path / "inputs.pvp", inputs.reshape(1, 1, 4, 1))
    layers = {
        "Input": {"type": "ConstantLayer", "InitVType": "InitVFromFile", "Vfilename": "inputs.pvp"},
        "Cells": {**PLAIN_LIF, "method": method, "tauE": tau_e},
    }
    assert run(tmp_path, layers, feeding(), ["--backend", backend_name], nx=4, dt=dt, stopTime=60) == 0
    spikes = read_spikes(tmp_path / "output/Cells.pvp").between(14)
    assert len(spikes.train(0)) == 0, "its steady potential is below the threshold"
    for neuron in (1, 2, 3):
        total, intervals = 1 + conductances[neuron], np.diff(spikes.train(neuron))
        exact = 20 / total * math.log((70 - 70 / total) / (55 - 70 / total))
        assert len(intervals) >= 2
        np.testing.assert_allclose(intervals, exact + dt / 2, atol=0.6 * dt)


def test_a_retina_without_refractoriness_is_a_poisson_source(backend_name, tmp_path):
    layers = {"Input": constant(0.5), "Cells": poisson(10, foregroundRate=60, phase=1, sparseLayer=True)}
    assert run(tmp_path, layers, feeding(), ["--backend", backend_name], nx=40, ny=25, stopTime=2500) == 0
    spikes, probability = read_spikes(tmp_path / "output/Cells.pvp"), 0.04
    counts = spikes.rates() * 2.5
    assert spikes.rates().mean() == pytest.approx(40, rel=0.01)
    assert counts.var() / counts.mean() == pytest.approx(1 - probability, abs=0.13)
    assert spikes.interval_cv().mean() == pytest.approx(math.sqrt(1 - probability), abs=0.025)
    per_step = spikes.population_rate(1)[1]
    assert per_step.var() / per_step.mean() == pytest.approx(1 - probability, abs=0.09), (
        "neurons are correlated"
    )


def test_each_batch_element_of_a_retina_is_refractory_on_its_own(build, backend_name):
    layers = {
        "Cells": {"type": "Retina", "backgroundRate": 1000, "absRefractoryPeriod": 4, "refractoryPeriod": 0}
    }
    (spikes,) = record(build(layers, backend=backend_name, nbatch=3), 20, "Cells")
    for element in range(3):
        assert np.flatnonzero(spikes[:, element]).tolist() == [0, 5, 10, 15, 20]


def test_a_retina_with_a_margin_starts_from_a_checkpoint(build, tmp_path):
    layers = {"Input": {"type": "Retina", "backgroundRate": 300}, "Cells": {"type": "HyPerLayer"}}
    connections = {"InputToCells": {**FIXED, "channelCode": 0, "nxp": 3, "nyp": 5}}
    size = {"nx": 4, "ny": 3, "nbatch": 2}
    (whole,) = record(build(layers, connections, **size), 20, "Input")
    assert run(tmp_path, layers, connections, **size, stopTime=10) == 0
    layers["Input"]["initializeFromCheckpointFlag"] = True
    continued = build(layers, connections, **size, initializeFromCheckpointDir="output/Last")
    np.testing.assert_array_equal(record(continued, 10, "Input")[0], whole[10:])


def arma_step(potential, first, decay):
    """In float64, for an excitatory conductance alone and the default parameters."""
    last = first * decay
    tau0, tau1 = 20 / (1 + first), 20 / (1 + last)
    slope = tau1 - tau0
    f1 = math.exp(-math.log1p(slope / tau0) / slope) if slope else math.exp(-1 / tau0)
    f2 = 1 + tau0 * f1 * math.log(f1) if abs(1 + slope) < 1e-6 else (1 - (1 - f1) * tau0) / (1 + slope)
    return f1 * potential + f2 * -70 / (1 + first) + (1 - f1 - f2) * -70 / (1 + last)


@pytest.mark.parametrize("kick", [0.5, -1 / 21], ids=["a fading conductance", "the pole of f2"])
def test_arma_stays_accurate(kick, build, backend_name):
    tau_e = 1 if kick > 0 else 0
    layers = {"Input": {"type": "Alarm", "valueV": 1}, "Cells": {**PLAIN_LIF, "tauE": tau_e, "valueV": -60}}
    connections = {"InputToCells": {"type": "RescaleConn", "channelCode": 0, "scale": kick}}
    column, potential, decay = build(layers, connections, backend_name), -60, math.exp(-1) * tau_e
    for step in range(30):
        column.step()
        potential = arma_step(potential, kick * decay**step, decay)
        assert column["Cells"].V.item() == pytest.approx(potential, abs=2e-4)


@pytest.mark.parametrize("tau_e", [0.4, 3])
def test_arma_is_accurate_within_and_beyond_the_reach_of_its_series(tau_e, build, backend_name, tmp_path):
    kicks = np.float32([*np.geomspace(1e-6, 10, 150), *np.linspace(-0.9, -0.2, 50)])
    write_pvp(tmp_path / "kicks.pvp", kicks.reshape(1, 1, -1, 1))
    layers = {
        "Input": {
            "type": "ConstantLayer",
            "InitVType": "InitVFromFile",
            "Vfilename": str(tmp_path / "kicks.pvp"),
        },
        "Cells": {**PLAIN_LIF, "tauE": tau_e, "valueV": -60, "VthRest": 0},
    }
    column = build(layers, feeding(), backend_name, nx=len(kicks))
    column.step()
    expected = [arma_step(-60, kick, math.exp(-1 / tau_e)) for kick in kicks.tolist()]
    np.testing.assert_allclose(column["Cells"].V.ravel(), expected, rtol=0, atol=2e-5)


def test_a_gap_layer_before_its_original_shows_spikelets_in_every_element(build, backend_name):
    layers = {
        "Shown": {"type": "GapLayer", "originalLayerName": "Cells", "phase": 2},
        "Cells": {
            "type": "LIF",
            "InitVType": "UniformRandomV",
            "minV": -60,
            "maxV": -50,
            "mirrorBCflag": True,
        },
    }
    connections = {"CellsToCells": {**FIXED, "channelCode": 0, "nxp": 3, "nyp": 3}}
    column = build(layers, connections, backend_name, nx=4, ny=3, nbatch=2)
    np.testing.assert_array_equal(column["Shown"].activity, column["Cells"].V)
    column.step()
    assert column["Cells"].activity[1].any()
    np.testing.assert_array_equal(column["Shown"].activity, column["Cells"].V + 50 * column["Cells"].activity)


GAP_LAYERS = {
    "Input": constant(-60),
    "Cells": {**PLAIN_LIF, "type": "LIFGap", "tau": 0.01, "method": "original"},
}


def assert_settled_at(strength, column):
    np.testing.assert_allclose(column["Cells"].V, (-70 - 60 * strength) / (1 + strength), rtol=1e-6)


def test_the_gap_strength_follows_weights_that_learn(build, backend_name):
    learning = {"plasticityFlag": True, "weightUpdatePeriod": 1, "dWMax": 0, "weightInit": 2}
    learning |= {"type": "MomentumConn", "momentumMethod": "simple", "weightL2Decay": 0.1}
    column = build(GAP_LAYERS, {"InputToCells": {**FIXED, "channelCode": 3, **learning}}, backend_name)
    column.step(3)
    strength = column["InputToCells"].weights.data.item()
    column.step()
    assert 0 < strength < 1.5
    assert_settled_at(strength, column)


def test_the_gap_strength_follows_edits_and_adds_up(build, backend_name):
    listed = {"type": "SparseConn", "pre": "Input", "post": "Cells", "probability": 1, "weight": 0.25}
    connections = {"InputToCells": {**FIXED, "channelCode": 3}, "Listed": {**listed, "channelCode": 3}}
    column = build(GAP_LAYERS, connections, backend_name, nx=2)
    for weight in (1, 3):
        with column["InputToCells"].weights.edit() as weights:
            weights[...] = weight
        column.step()
        assert_settled_at(weight + 0.5, column)


def test_the_gap_strength_counts_synapses_that_do_not_release(build):
    stochastic = {**FIXED, "channelCode": 3, "weightInit": 1, "pvpatchAccumulateType": "stochastic"}
    layers = {"Input": constant(0), "Cells": {**GAP_LAYERS["Cells"], "VthRest": 0}}
    column = build(layers, {"InputToCells": stochastic}, nx=20, dt=0.5)
    column.step()
    np.testing.assert_allclose(column["Cells"].V, -35)


@pytest.mark.parametrize(
    ("cells", "channel", "message"),
    [
        ({"type": "LIF", "method": "adams"}, 0, "no method 'adams'; by its first letter, arma"),
        ({"type": "LIF", "method": "before"}, 0, "beginning is deprecated"),
        ({"type": "LIF", "noiseFreqI": 2000}, 0, "noiseFreqI is lowered"),
        ({"type": "LIF"}, 3, "ignores channel 3"),
        ({"type": "Retina"}, 2, "ignores channel 2"),
    ],
)
def test_warnings(cells, channel, message, tmp_path, capsys):
    assert run(tmp_path, {"Input": constant(0), "Cells": cells}, feeding(channel)) == 0
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("keyword", "channel"), [("LIF", 2), ("LIFGap", 3), ("Retina", 1)])
def test_a_channel_in_use_draws_no_warning(keyword, channel, tmp_path, capsys):
    assert run(tmp_path, {"Input": constant(0), "Cells": {"type": keyword}}, feeding(channel)) == 0
    assert "warning" not in capsys.readouterr().err


def test_an_unknown_method_is_refused(build):
    with pytest.raises(ModelError, match="method must be arma, beginning or original, not 'Euler'"):
        build({"Cells": {"type": "LIF", "method": "Euler"}})


def test_nan_in_the_potential_is_noticed_though_it_makes_no_spike(tmp_path, capsys):
    flags = ["--backend", "numpy", *sets(column__errorOnNotANumber="true")]
    assert run(tmp_path, {"Input": constant(-1.5), "Cells": PLAIN_LIF}, feeding(), flags, stopTime=3) != 0
    assert "NaN" in capsys.readouterr().err
