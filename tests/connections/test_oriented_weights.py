import numpy as np
import pytest

from petapy.errors import ModelError
from tests.support.sheets import assert_close, fixed, layer, running

LAYERS = {"Pre": layer("HyPerLayer"), "Post": layer("HyPerLayer", nxScale=0.5, nyScale=0.5)}
# From the even and the odd pre neurons to their three post neurons.
OFFSETS = np.array([[-1.5, 0.5, 2.5], [-2.5, -0.5, 1.5]])
DY, DX = np.broadcast_arrays(OFFSETS.reshape(2, 1, 3, 1), OFFSETS.reshape(1, 2, 1, 3))


def weights(folder, keyword, **parameters):
    connection = fixed("Pre", "Post", nxp=3, nyp=3, weightInitType=keyword, **parameters)
    with running(folder, LAYERS, {"Oriented": connection}) as column:
        return column["Oriented"].weights.data.copy()


@pytest.mark.parametrize("keyword", ["Gauss2DWeight", "CoCircWeight"])
def test_the_offset_along_y_comes_from_y(keyword, tmp_path):
    found = weights(tmp_path, keyword, sigma=2, aspect=1.5, rMax=10).reshape(2, 2, 3, 3)
    assert_close(found, np.exp(-(DX**2 + (1.5 * DY) ** 2) / 8))


def test_arbors_share_a_weight_by_its_direction(tmp_path):
    found = weights(tmp_path, "SpreadOverArborsWeight", numAxonalArbors=4, weightInit=3).reshape(
        4, 2, 2, 3, 3
    )
    turns = np.angle((DX + 1j * DY) / 1j ** np.arange(4).reshape(4, 1, 1, 1, 1)) / (np.pi / 2)
    assert_close(found, 3 * np.maximum(1 - abs(turns), 0))


def test_patches_that_are_not_shared_repeat_the_unit_cell(tmp_path):
    cell = weights(tmp_path, "Gauss2DWeight", rMax=3).reshape(2, 2, 3, 3)
    found = weights(tmp_path, "Gauss2DWeight", rMax=3, sharedWeights=False).reshape(8, 10, 3, 3)
    np.testing.assert_array_equal(found, np.tile(cell, (4, 5, 1, 1)))


def test_several_curvatures_are_refused(tmp_path):
    connection = fixed("Edges", "Edges", weightInitType="CoCircWeight", numOrientationsPre=2)
    with pytest.raises(ModelError, match="numOrientationsPre must not be below"):
        running(tmp_path, {"Edges": layer("HyPerLayer", nf=4)}, {"Lateral": connection})
