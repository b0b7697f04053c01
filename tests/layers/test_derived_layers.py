"""Layers that follow another, where PetaVision's own output is no guide."""

import logging

import numpy as np
import pytest
from scipy import special

from petapy.errors import ModelError
from tests.support.sheets import assert_close, layer, link, random_sheet, running, with_margin


def following(keyword, **parameters):
    return layer(keyword, **{"originalLayerName": "Source", "phase": 1, **parameters})


def response(folder, backend, values, follower):
    """The follower's activity. Both layers have margins, of different widths."""
    layers = {"Source": random_sheet(nf=values.shape[-1], mirrorBCflag=True), "Follower": follower}
    margins = with_margin("Source", 3, 5) | with_margin("Follower", 5, 3)
    follower["mirrorBCflag"] = True
    with running(folder, layers, margins, backend) as column:
        column["Source"].activity = values
        column.step()
        return column["Follower"].activity


def sample(features):
    return np.random.default_rng(0).normal(size=(2, 4, 6, features)).astype(np.float32)


BY_POSITION = {
    "pointmeanstd": lambda x: (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True),
    "pointResponseNormalization": lambda x: x / np.linalg.norm(x, axis=-1, keepdims=True),
    "softmax": lambda x: special.softmax(x, axis=-1),
}


@pytest.mark.parametrize("method", BY_POSITION)
def test_rescaling_by_position_maps_interior_to_interior(method, backend_name, tmp_path):
    found = response(tmp_path, backend_name, sample(3), following("RescaleLayer", nf=3, rescaleMethod=method))
    assert_close(found, BY_POSITION[method](sample(3).astype(float)))


def test_softmax_of_very_negative_values(backend_name, tmp_path):
    values = sample(3) - 500
    found = response(tmp_path, backend_name, values, following("RescaleLayer", nf=3, rescaleMethod="softmax"))
    assert_close(found, special.softmax(values.astype(float), axis=-1))


@pytest.mark.parametrize(("method", "expected"), [("maxmin", 0), ("meanstd", 0.3), ("l2", 0.3)])
def test_a_constant_element_is_not_divided_by_zero(method, expected, backend_name, tmp_path, caplog):
    values = sample(3)
    values[1] = 0.3
    with caplog.at_level(logging.WARNING, "petapy"):
        found = response(
            tmp_path, backend_name, values, following("RescaleLayer", nf=3, rescaleMethod=method)
        )
    assert_close(found[1], expected)
    assert ("batch element 1 was constant" in caplog.text) == (method == "l2")


def test_the_background_maps_interior_to_interior(backend_name, tmp_path):
    values = np.where(abs(sample(2)) > 1, sample(2), 0)
    found = response(tmp_path, backend_name, values, following("BackgroundLayer", nf=6, repFeatureNum=2))
    expected = np.concatenate([~values.any(-1, keepdims=True), values], axis=-1).repeat(2, axis=-1)
    np.testing.assert_array_equal(found, expected)


def test_gaussian_bins_are_centred_between_the_limits(backend_name, tmp_path):
    bins = following("BinningLayer", nf=4, binMin=-1, binMax=1, binSigma=2)
    distances = sample(1).clip(-1, 1) - np.array([-0.75, -0.25, 0.25, 0.75])
    assert_close(response(tmp_path, backend_name, sample(1), bins), np.exp(-(distances**2) / 2))


def test_bins_see_the_last_step_of_a_layer_in_their_phase(backend_name, tmp_path):
    layers = {
        "One": layer("ConstantLayer", valueV=1),
        "Source": layer("LeakyIntegrator", InitVType="ZeroV"),
        "Now": following("BinningLayer", nf=8, binMax=8, phase=0),
        "Late": following("BinningLayer", nf=8, binMax=8, phase=0, delay=2),
    }
    with running(tmp_path, layers, {"Count": link("IdentConn", "One", "Source")}, backend_name) as column:
        column.step(6)
        assert [column[name].activity[0, 0, 0].argmax() for name in ("Now", "Late")] == [5, 3]


@pytest.mark.parametrize(
    ("follower", "message"),
    [
        (following("CloneVLayer", nf=3), "to follow Source it must be 6 x 4 x 2"),
        (following("CloneVLayer", nf=2, originalLayerName="Follower"), "depends on itself"),
        (following("SigmoidLayer", nf=2, originalLayerName="Scaled"), "has no V"),
        (following("BackgroundLayer", nf=3, repFeatureNum=2), "must be 6 x 4 x 6"),
        (following("BinningLayer", nf=3), "must have nf = 1"),
        (following("BinningLayer", binMax=0), "binMax must be above binMin"),
        (following("DependentFirmThresholdCostLayer"), "a layer with a threshold"),
    ],
)
def test_a_follower_that_does_not_fit_is_refused(follower, message, tmp_path):
    scaled = following("RescaleLayer", nf=2, rescaleMethod="logreg")
    with pytest.raises(ModelError, match=message):
        running(tmp_path, {"Source": random_sheet(nf=2), "Scaled": scaled, "Follower": follower})
