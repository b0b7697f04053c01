"""The rule of a DictionaryConn, taught by layers that hold what the test puts there."""

import numpy as np
import pytest

import petapy
from tests.support.running import open_column, write_model
from tests.support.sheets import assert_close, layer, link, random_sheet, running
from tests.support.small_runs import CODE, COPY, ERROR, PERIOD, WEIGHTS, coding_model

PATCH, STRIDE, OVERHANG = 5, 3, 2


def teaching(folder, backend="numpy", **parameters):
    layers = {
        "Code": layer("ConstantLayer", nf=3, sparseLayer=True),
        "Residual": random_sheet(nf=2, nxScale=STRIDE, nyScale=STRIDE),
    }
    features = link(
        "DictionaryConn", "Code", "Residual", -1, nxp=PATCH, nyp=PATCH, writeStep=-1, **parameters
    )
    return running(folder, layers, {"Features": features}, backend, nx=4, ny=3)


def pieces(column):
    """The residual under each position of the code: (batch, y, x, nyp, nxp, feature)."""
    padded = np.pad(column["Residual"].activity, [(0, 0), *[(OVERHANG, 0)] * 2, (0, 0)]).astype(float)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (PATCH, PATCH), (1, 2))
    return np.moveaxis(windows[:, ::STRIDE, ::STRIDE], 3, 5)


def unit(features):
    return features / np.sqrt(np.square(features).sum(axis=(-3, -2, -1), keepdims=True))


def test_each_feature_turns_by_a_set_distance(backend_name, tmp_path):
    code = np.random.default_rng(0).normal(size=(2, 3, 4, 3)) * [1e-3, 1, 1e3]
    with teaching(tmp_path, backend_name, learningRate=0.2, momentum=0.4, updatesAtFullRate=2) as column:
        column["Code"].activity = code
        features, heading = column["Features"].weights.data[0], 0
        sums = np.einsum("byxf,byxrsc->frsc", code, pieces(column))
        for update in range(3):
            across = sums - features * (sums * features).sum(axis=(1, 2, 3), keepdims=True)
            heading = 0.4 * heading + 0.6 * unit(across)
            features = unit(features + 0.2 / np.sqrt(1 + update / 2) * heading)
        column.step(3)
        assert_close(column["Features"].weights.data[0], features)


@pytest.mark.parametrize(("is_given", "patience"), [(False, 1), (True, 3)])
def test_unused_features_become_pieces_of_the_residual(is_given, patience, backend_name, tmp_path):
    given = unit(np.random.default_rng(0).normal(size=(1, 1, 3, PATCH, PATCH, 2)))
    petapy.write_pvp(tmp_path / "given.pvp", given, kind="shared weights")
    source = {"initWeightsFile": "given.pvp"} if is_given else {}
    with teaching(tmp_path, backend_name, replaceAfter=3, **source) as column:
        column["Code"].activity = [1, 0, 0]
        first = column["Features"].weights.data[0]
        column.step(patience - 1)
        assert_close(column["Features"].weights.data[0, 1:], first[1:])
        column.step(1)
        likeness = np.einsum("frsc,byxrsc->fbyx", column["Features"].weights.data[0], unit(pieces(column)))
    likeness = likeness.reshape(3, -1)
    assert list(likeness.max(axis=1) > 0.99) == [False, True, True]
    assert likeness[1].argmax() != likeness[2].argmax()


@pytest.mark.parametrize(
    ("code", "replace_after"), [(0, 2), ([1, 0, 0], 0)], ids=["all silent", "switched off"]
)
def test_unused_features_may_stay(code, replace_after, tmp_path):
    with teaching(tmp_path, replaceAfter=replace_after) as column:
        column["Code"].activity = 1
        column.step(1)
        learned, column["Code"].activity = column["Features"].weights.data[0], code
        column.step(6)
        assert np.einsum("frsc,frsc->f", column["Features"].weights.data[0], learned)[1:].min() > 0.98


def test_it_learns_from_an_lca_layer_too(tmp_path):
    description = coding_model()
    old = description["connections"][WEIGHTS]
    kept = ("pre", "nxp", "nyp", "triggerLayerName", "triggerOffset")
    description["connections"][WEIGHTS] = {
        "type": "DictionaryConn",
        "post": ERROR,
        **{x: old[x] for x in kept},
    }
    description["connections"]["d"] = link("CloneConn", CODE, COPY, originalConnName=WEIGHTS)
    image = np.random.default_rng(0).normal(size=(1, 6, 8, 1))
    petapy.write_pvp(tmp_path / "input.pvp", image, kind="dense")
    with open_column(write_model(tmp_path, description)) as column:
        energies = []
        for _ in range(6):
            column.step(PERIOD)
            energies.append(np.square(column[ERROR].activity).sum() / 2 + 0.2 * column[CODE].activity.sum())
    assert energies[-1] < 0.8 * energies[0]
