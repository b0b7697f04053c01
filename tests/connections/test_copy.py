"""CopyConn, wherever it stands and whatever it copies."""

import shutil

import numpy as np
import pytest

from petapy.storage.checkpoints.folders import numbered
from tests.support.models import every
from tests.support.running import differing, petapy, write_model
from tests.support.sheets import assert_close, fixed, layer, link, model, random_sheet, running

LAYERS = {
    "Pre": random_sheet(nf=2),
    "Post": random_sheet(nxScale=0.5, nf=3),
    "Output": layer("HyPerLayer", nxScale=0.5, nf=3),
}


def original(**parameters):
    learning = {"plasticityFlag": True, "dWMax": 0.5, "weightUpdatePeriod": 2}
    return fixed("Pre", "Post", -1, nxp=2, nyp=3, **parameters) | learning


def copy_of(name, pre="Pre", post="Post", channel=-1, **parameters):
    parameters = {"originalConnName": name, "normalizeMethod": "none", "writeStep": -1, **parameters}
    return link("CopyConn", pre, post, channel, **parameters)


def unit_length(weights):
    return weights / np.sqrt((weights**2).sum((0, 2, 3, 4), keepdims=True))


@pytest.mark.parametrize("direction", [1, -1])
def test_copies_keep_up_in_any_order(direction, backend_name, tmp_path):
    connections = [
        ("Original", original()),
        ("Copy", copy_of("Original", normalizeMethod="normalizeL2")),
        ("Second", copy_of("Copy", normalizeMethod="normalizeL2", strength=2)),
    ]
    with running(tmp_path, LAYERS, dict(connections[::direction]), backend_name) as column:
        first = column["Original"].weights.data.copy()
        for _ in range(6):
            expected = unit_length(column["Original"].weights.data)
            assert_close(column["Copy"].weights.data, expected)
            assert_close(column["Second"].weights.data, 2 * expected)
            column.step()
        assert abs(column["Original"].weights.data - first).max() > 0.01


@pytest.mark.parametrize("from_post", [False, True])
def test_a_plain_copy_delivers_the_raw_weights_first(from_post, backend_name, tmp_path):
    uniform = {"weightInitType": "UniformWeight", "weightInit": 2, "normalizeMethod": "normalizeSum"}
    connections = {
        "Copy": copy_of("Original", post="Output", channel=0, updateGSynFromPostPerspective=from_post),
        "Original": fixed("Pre", "Post", -1, **uniform),
    }
    with running(tmp_path, LAYERS, connections, backend_name) as column:
        sums = column["Pre"].activity.reshape(2, 4, 3, 4).sum(-1, keepdims=True).repeat(3, -1)
        for weight in (2, 1 / 3, 1 / 3):
            column.step()
            assert_close(column["Output"].activity, weight * sums)


@pytest.mark.parametrize("shared", [True, False])
def test_a_copy_of_a_transpose_follows_it(shared, backend_name, tmp_path):
    connections = {
        "Original": original(sharedWeights=shared, numAxonalArbors=2),
        "Back": link("TransposeConn", "Post", "Pre", -1, originalConnName="Original"),
        "Again": link("TransposeConn", "Pre", "Post", -1, originalConnName="Back"),
        "BackCopy": copy_of("Back", "Post", "Pre"),
        "AgainCopy": copy_of("Again"),
    }
    with running(tmp_path, LAYERS, connections, backend_name) as column:
        column.step(4)
        for name in ("Back", "Again"):
            assert column[name].weights.data.any()
            np.testing.assert_array_equal(column[f"{name}Copy"].weights.data, column[name].weights.data)


def test_an_edit_of_the_original_is_copied_in_the_next_step(backend_name, tmp_path):
    connections = {"Original": fixed("Pre", "Post", -1), "Copy": copy_of("Original")}
    with running(tmp_path, LAYERS, connections, backend_name) as column:
        column.step(3)
        with column["Original"].weights.edit() as data:
            data[...] = 7
        column.step()
        np.testing.assert_array_equal(column["Copy"].weights.data, 7)


def test_a_rescaling_by_the_originals_group_is_copied_a_step_later(backend_name, tmp_path):
    connections = {
        "Head": original(normalizeMethod="normalizeL2") | {"weightUpdatePeriod": 3},
        "Member": fixed("Pre", "Post", -1, normalizeMethod="normalizeGroup", normalizeGroupName="Head"),
        "Copy": copy_of("Member"),
    }
    with running(tmp_path, LAYERS, connections, backend_name) as column:
        first = column["Member"].weights.data.copy()
        column.step(4)
        assert abs(column["Member"].weights.data - first).max() > 1e-4
        np.testing.assert_array_equal(column["Copy"].weights.data, column["Member"].weights.data)


@pytest.mark.parametrize("shared", [True, False])
def test_a_restart_keeps_fixed_weights_that_a_copy_in_their_group_has_rescaled(shared, tmp_path):
    late = {"normalizeMethod": "normalizeL2", "normalizeOnInitialize": False}
    connections = {
        "Head": fixed("Pre", "Output", nxp=2, nyp=3, sharedWeights=shared, **late),
        "Copy": copy_of("Head", normalizeMethod="normalizeGroup", normalizeGroupName="Head"),
    }
    layers = LAYERS | {"Output": LAYERS["Output"] | {"writeStep": 1}}
    whole, restarted = tmp_path / "whole", tmp_path / "restarted"
    write_model(whole, model(layers, connections, suppressNonplasticCheckpoints=True))
    words = ["run", "model.yaml", "--backend", "numpy", *every(2), "-o", "output"]
    assert petapy(whole, *words) == 0
    shutil.copytree(whole, restarted)
    shutil.rmtree(numbered(restarted / "output/checkpoints")[0])
    assert petapy(restarted, *words, "-r", "--overwrite") == 0
    assert differing(whole, restarted) == []
