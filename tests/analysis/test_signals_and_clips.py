"""Pictures of features with one axis, and with three."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from petapy import open_run
from petapy.analysis import mosaics, pictures
from petapy.analysis.plotting import picture_of
from petapy.analysis.survey import Survey
from petapy.io.pvp import read_pvp, write_pvp
from tests.support.running import petapy, write_model


def test_a_feature_with_one_axis_is_a_curve_for_each_channel(tmp_path):
    signal = np.array([[0, 2, -4], [1, 1, 0]], np.float32)
    write_pvp(tmp_path / "w.pvp", signal.T.reshape(1, 1, 1, 1, 3, 2), kind="shared weights")
    picture_of(read_pvp(tmp_path / "w.pvp"), "w").drawing(figure := Figure())
    heights = np.array([line.get_ydata() for line in figure.axes[0].lines])
    np.testing.assert_allclose(heights / np.abs(heights).max(), signal / 4, atol=1e-6)


def test_stacked_frames_stand_from_left_to_right():
    colours = np.float32([[1, -1, -1], [-1, -1, 1]])
    image, _ = mosaics.weights_image(np.broadcast_to(colours.ravel(), (1, 1, 2, 2, 6)), frames=2)
    np.testing.assert_array_equal(image[0, :5], [[1, 0, 0], [1, 0, 0], [1, 1, 1], [0, 0, 1], [0, 0, 1]])


@pytest.mark.slow
@pytest.mark.parametrize(("ny", "frames", "said"), [(1, 1, "of 2 samples"), (4, 3, "3 frames of 2 x 2 x 1")])
def test_a_run_is_drawn_by_the_axes_of_its_input(tmp_path, ny, frames, said):
    np.save(tmp_path / "items.npy", np.random.default_rng(0).random((4, ny, 4, 1)))
    code = {"type": "SparseCodeLayer", "inputLayerName": "In", "dictionaryName": "W", "VThresh": 0.3}
    layers = {
        "In": {"type": "PvpLayer", "inputPath": "items.npy", "frames": frames, "nf": frames},
        "Code": code | {"phase": 1, "nxScale": 0.5, "nyScale": 0.5 if ny > 1 else 1, "nf": 2},
        "Recon": {"type": "ReconstructionLayer", "phase": 2, "nf": frames, "originalLayerName": "Code"},
    }
    conn = {"type": "DictionaryConn", "pre": "Code", "post": "Recon", "nxp": 2, "nyp": min(ny, 2)}
    column = {"nx": 4, "ny": ny, "stopTime": 1, "outputPath": "out", "savePictures": True}
    model = write_model(tmp_path, {"column": column, "layers": layers, "connections": {"W": conn}})
    assert petapy(tmp_path, "run", model, "--backend", "numpy") == 0
    assert said in next(pictures.dictionaries(Survey(open_run(tmp_path / "out")))).caption
    assert petapy(tmp_path, "plot", "out/Last/W_W.pvp", "-o", "w.svg") == 0
    assert said in (tmp_path / "w.svg").read_text()
    assert petapy(tmp_path, "plot", "out/In.pvp", "--stacked", 2) == 1
