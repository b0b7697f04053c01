"""The rates of a SpikingLCALayer, against the optimum that coordinate descent finds."""

import numpy as np
import pytest

import petapy
from tests.api import lasso
from tests.support.running import ROOT

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(3)
# Their norms differ, and are not 1.
FEATURES = RANDOM.normal(0, 0.25, (6, 4, 4, 1)) * RANDOM.uniform(0.7, 1.3, (6, 1, 1, 1))
IMAGES = RANDOM.normal(size=(2, 1, 6, 8, 1))
BASIS = lasso.matrix(FEATURES, (6, 8), (2, 2), (1, 1))


def column_of(threshold):
    model = petapy.Model(nx=8, ny=6)
    model.add(petapy.ArrayLayer, "Input")
    model.add(petapy.HyPerLayer, "Error", phase=1, InitVType="ZeroV")
    size = {"nxScale": 0.5, "nyScale": 0.5, "nf": 6}
    model.add(
        petapy.SpikingLCALayer,
        "Code",
        phase=2,
        VThresh=threshold,
        timeConstantTau=10,
        averagingTime=200,
        **size,
    )
    model.add(petapy.IdentConn, "InputToError", channelCode=0)
    fixed = {"weightInitType": "UniformWeight", "plasticityFlag": False, "normalizeMethod": "none"}
    model.add(petapy.HyPerConn, "CodeToError", channelCode=1, nxp=4, nyp=4, **fixed)
    model.add(petapy.TransposeConn, "ErrorToCode", originalConnName="CodeToError", channelCode=0)
    column = petapy.load(model, backend="cpu")
    column["CodeToError"].weights.data = FEATURES.reshape(column["CodeToError"].weights.data.shape)
    return column


def assert_optimal(column, image, threshold):
    column["Input"].activity = image
    column.step(1500)
    best, code = lasso.solve(BASIS, image, threshold, True), column["Code"].code
    assert lasso.energy(BASIS, image, code, threshold) < 1.002 * lasso.energy(BASIS, image, best, threshold)
    np.testing.assert_allclose(code.ravel(), best, atol=0.02 * best.max())
    return best


def test_the_rates_are_the_optimal_code_of_one_image_and_then_of_the_next():
    with column_of(0.3) as column:
        for image in IMAGES:
            assert_optimal(column, image, 0.3)
            assert set(np.unique(column["Code"].activity)) <= {0, np.float32(8 * 0.3), np.float32(16 * 0.3)}


def test_no_coefficient_saturates():
    image = (BASIS @ (np.arange(72) % 17 == 0) * 500).reshape(IMAGES[0].shape)
    with column_of(5) as column:
        assert assert_optimal(column, image, 5).max() > 10 * column["Code"].spikeValue


def test_the_shipped_model_comes_near_the_solver():
    with petapy.load(ROOT / "configs/spiking_lca.yaml", backend="cpu") as column:
        column.step(2000)
        image, code, shown = column["Input"].activity, column["V1"].code, column["Recon"].activity
    coder = petapy.SparseCoder.from_dictionary(
        ROOT / "configs/data/features48.pvp", stride=2, threshold=0.45, normalize=None
    )

    def energy(code):
        return np.square(image - coder.inverse_transform(code)).sum() / 2 + 0.45 * code.sum()

    assert energy(code) == pytest.approx(energy(coder.transform(image)), rel=0.005)
    np.testing.assert_allclose(shown, coder.inverse_transform(code), atol=1e-3)
