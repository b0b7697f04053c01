"""Stochastic delivery, against loops over single synapses."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from petapy.gpu_check.release_cases import RELEASE_OPS
from petapy.gpu_check.samples import Samples, relative_error, results
from petapy.ir.taus import COMPONENTS, next_word, skipped
from tests.support.backends import ALL_BACKEND_NAMES, open_backend
from tests.support.running import petapy, sets, write_model
from tests.support.sheets import SEED, Taus, assert_close, fixed, layer, link, model, random_sheet, running

DT = 0.5


def stochastic(from_post):
    return {"pvpatchAccumulateType": "stochastic", "updateGSynFromPostPerspective": from_post}


def by_hand(activity, weights, post_shape, from_post, steps):
    """The last step's input. `activity` has its margin, and `weights` maps (pre, post) neurons to a number."""
    owner = 1 if from_post else 0
    neurons = np.ndindex(post_shape if from_post else activity.shape[1:])
    streams = {neuron: Taus(SEED + number) for number, neuron in enumerate(neurons)}
    for _ in range(steps):
        received = np.zeros((len(activity), *post_shape))
        for element, synapse in itertools.product(range(len(activity)), sorted(weights)):
            chance = float(activity[element][synapse[0]]) * DT
            if (from_post or chance) and streams[synapse[owner]].draw() / (2**32 - 1) < chance:
                received[element][synapse[1]] += weights[synapse]
    return received


def synapses(data, shared, extended_shape, post_shape):
    """For 3 x 2 patches onto a layer half as high and as wide, which need a margin of 1 row and 2 columns."""
    found = {}
    for number, (y, x, f) in enumerate(np.ndindex(extended_shape)):
        patch = data[((y - 1) % 2 * 2 + x % 2) * extended_shape[2] + f if shared else number]
        for q, p, g in np.ndindex(patch.shape):
            row, column = (y - 2) // 2 + q, (x - 4) // 2 + p
            if 0 <= row < post_shape[0] and 0 <= column < post_shape[1]:
                found[(y, x, f), (row, column, g)] = patch[q, p, g]
    return found


@pytest.mark.parametrize("from_post", [False, True])
@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("mirrored", [True, False])
def test_each_synapse_has_its_draw(from_post, shared, mirrored, backend_name, tmp_path):
    levels = {"InitVType": "DiscreteUniformRandomV", "minV": -0.5, "maxV": 2.5, "numValues": 7}
    layers = {
        "Pre": layer("ConstantLayer", nf=2, mirrorBCflag=mirrored, **levels),
        "Post": layer("HyPerLayer", nxScale=0.5, nyScale=0.5, nf=3),
    }
    connections = {
        "Original": fixed("Pre", "Post", -1, nxp=3, nyp=2, sharedWeights=shared, **stochastic(from_post)),
        "Clone": link("CloneConn", "Pre", "Post", originalConnName="Original", **stochastic(from_post)),
    }
    with running(tmp_path, layers, connections, backend_name, dt=DT) as column:
        column.step(2)
        mode = "symmetric" if mirrored else "constant"
        activity = np.pad(column["Pre"].activity, [(0, 0), (1, 1), (2, 2), (0, 0)], mode)
        weights = synapses(column["Original"].weights.data[0], shared, activity.shape[1:], (2, 3))
        assert_close(column["Post"].activity, by_hand(activity, weights, (2, 3, 3), from_post, steps=2))


@pytest.mark.parametrize("from_post", [False, True])
@pytest.mark.parametrize("shared", [True, False])
def test_certain_release_through_a_transpose_is_a_convolution(from_post, shared, backend_name, tmp_path):
    fine = layer("HyPerLayer", nf=2)
    layers = {"Coarse": random_sheet(nxScale=0.5, nf=3, mirrorBCflag=True), "Sure": fine, "Plain": dict(fine)}
    connections = {
        "Original": fixed("Plain", "Coarse", -1, nxp=2, nyp=3, numAxonalArbors=2, sharedWeights=shared),
        "Convolve": link("TransposeConn", "Coarse", "Plain", originalConnName="Original"),
        "Release": link(
            "TransposeConn", "Coarse", "Sure", originalConnName="Original", **stochastic(from_post)
        ),
    }
    with running(tmp_path, layers, connections, backend_name) as column:
        column["Coarse"].activity = column["Coarse"].activity > 0
        column.step()
        assert column["Plain"].activity.any()
        assert_close(column["Sure"].activity, column["Plain"].activity)


@pytest.mark.parametrize("backend", ALL_BACKEND_NAMES[1:])
@pytest.mark.parametrize("name", RELEASE_OPS)
def test_kernels_make_the_draws_of_numpy(name, backend):
    found, expected = (results(open_backend(b), RELEASE_OPS[name](Samples()), 2) for b in (backend, "numpy"))
    assert max(relative_error(found[field], expected[field]) for field in expected) < 1e-5


def test_skipping_draws_is_making_them():
    random = np.random.default_rng(0)
    start = {name: random.integers(0, 2**32, 50, np.uint32) for name in COMPONENTS}
    draws, streams = np.append(0, random.integers(0, 3000, 49)), SimpleNamespace(**start)
    for done in range(draws.max()):
        next_word(streams, done < draws)
    for name, words in start.items():
        np.testing.assert_array_equal(skipped(name, words, draws), getattr(streams, name))


def test_a_checkpoint_may_lack_the_streams(tmp_path):
    layers = {"Pre": random_sheet(), "Post": layer("DropoutLayer", probability=50)}
    connections = {"Release": fixed("Pre", "Post", nxp=3, nyp=3, **stochastic(False))}
    write_model(tmp_path, model(layers, connections, outputPath="output"))
    assert petapy(tmp_path, "run", "model.yaml", "--backend", "numpy") == 0
    last = tmp_path / "output/Last"
    assert len(list(last.glob("*_rand_state.pvp"))) == 2
    for path in [*last.glob("*_rand_state.pvp"), *last.glob("*.json")]:
        path.unlink()
    longer = sets(column__stopTime=6)
    assert petapy(tmp_path, "run", "model.yaml", "--backend", "numpy", "-c", last, *longer) == 0
    assert "timestep = 6" in (last / "timeinfo.txt").read_text()
