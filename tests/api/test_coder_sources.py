"""Dictionaries from runs, files and lca-pytorch."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import petapy
from petapy import DataError, SparseCoder, shipped
from petapy.api.coding.learning import unit
from tests.api.test_coder_data import PATCHES_AND_SIZES, given, normal
from tests.api.test_solver import matrix


def run(folder, name, changes):
    changes = {
        "vars.updates": 2,
        "vars.features": 4,
        "column.nbatch": 1,
        "column.savePictures": False,
    } | changes
    with petapy.load(shipped.FOLDER / f"{name}.yaml", set=changes, output=folder, backend="numpy") as column:
        column.run()
        return column["Dictionary"].weights.data[0].copy(), column["Input"].activity, column["V1"].activity


@pytest.mark.parametrize(("form", "file"), [("pvp", "Dictionary.pvp"), ("hdf5", "run.h5:Dictionary")])
def test_a_run_gives_its_newest_weights_and_its_settings(tmp_path, form, file):
    changes = {"column.outputFormat": form, "V1.nxScale": 0.25, "V1.positive": False, "vars.threshold": 0.3}
    features, _, _ = run(tmp_path / "run", "dictionary", changes)
    coder = SparseCoder.from_run(tmp_path / "run")
    np.testing.assert_array_equal(coder.components_, features)
    places = [tmp_path / "run" / file, *(tmp_path / "run/Last").glob("Dictionary_W.pvp")]
    if form == "hdf5":
        places.append(shutil.copy(tmp_path / "run/run.h5", tmp_path))
    for each in (coder, *map(SparseCoder.from_dictionary, places)):
        assert (each.stride, each.threshold, each.positive, each.normalize) == ((2, 4), 0.3, False, "image")
    assert SparseCoder.from_run(tmp_path / "run", "Dictionary", threshold=1).threshold == 1
    with pytest.raises(DataError, match="no connection"):
        SparseCoder.from_run(tmp_path / "run", "Words")


@pytest.mark.parametrize(
    "changes", [{"Input.normalizeLuminanceFlag": False}, {"Input.normalizeStdDev": False}, {}]
)
@pytest.mark.slow
def test_a_runs_coder_gives_that_runs_code(tmp_path, changes):
    file = shipped.FOLDER / "data/photos32" / sorted((shipped.FOLDER / "data/photos32").iterdir())[0].name
    fixed = {
        "Input.inputPath": str(file),
        "Dictionary.plasticityFlag": False,
        "V1.tol": 0.01,
        "vars.threshold": 0.1,
    }
    _, _, code = run(tmp_path, "dictionary", fixed | changes)
    assert code.any()
    coder = SparseCoder.from_run(tmp_path, tol=0.01, backend="numpy")
    np.testing.assert_allclose(coder.transform([file]), code, atol=5e-3)


@pytest.mark.parametrize(("shift", "transfer"), [(0.45, "soft"), (0, "hard")])
def test_a_run_of_the_stepping_model(tmp_path, caplog, shift, transfer):
    features, _, _ = run(tmp_path, "lca", {"vars.period": 2, "V1.AShift": shift})
    caplog.clear()
    coder = SparseCoder.from_run(tmp_path)
    np.testing.assert_array_equal(coder.components_, features)
    assert (coder.stride, coder.threshold, coder.transfer, coder.normalize) == (
        (2, 2),
        0.45,
        transfer,
        "image",
    )
    assert not caplog.records


@pytest.mark.parametrize(("patch", "size"), PATCHES_AND_SIZES)
def test_a_saved_dictionary_opens_again(tmp_path, patch, size):
    features = unit(normal(3, *patch, 2))
    given(features, patch=patch).save(tmp_path / "saved.pvp")
    np.testing.assert_array_equal(given(tmp_path / "saved.pvp", patch=patch).components_, features)


def test_a_model_loads_a_saved_dictionary(tmp_path):
    features = unit(normal(4, 8, 8, 3))
    given(features).save(tmp_path / "saved.pvp")
    changes = {"Dictionary.initWeightsFile": str(tmp_path / "saved.pvp"), "Dictionary.plasticityFlag": False}
    np.testing.assert_allclose(run(tmp_path / "run", "dictionary", changes)[0], features, atol=1e-6)


@pytest.mark.parametrize("shape", [(16, 3, 8, 8), (16, 1, 5, 5), (8, 8, 3, 16), (8, 8, 64), (6, 1, 4, 8, 8)])
def test_axes_in_another_order_are_refused(shape):
    with pytest.raises(DataError, match=r"must be \(n_features, .*height, width\[, channels\]\)"):
        given(normal(*shape))


def layer(features, **changes):
    """With the public attributes of lca-pytorch's layers."""
    usual = {"lambda_": 0.4, "tau": 10, "nonneg": True, "pad": "valid", "transfer_func": "soft_threshold"}
    usual |= {"stridet": 2, "strideh": 2, "stridew": 2, "input_zero_mean": True, "input_unit_var": True}
    return SimpleNamespace(weights=np.moveaxis(features, -1, 1), **usual | changes)


@pytest.mark.parametrize(("patch", "size"), PATCHES_AND_SIZES)
@pytest.mark.parametrize(
    "changes",
    [
        {"input_zero_mean": False},
        {"input_unit_var": False, "transfer_func": "hard_threshold"},
        {"nonneg": False, "transfer_func": "hard_threshold"},
    ],
)
def test_a_layer_of_lca_pytorch_gives_the_code_on_which_an_lca_settles(patch, size, changes):
    features, data = unit(normal(3, *patch, 2)), 0.5 + 2 * normal(*size, 2, seed=1)
    source = layer(features, **changes)
    grid = tuple((np.subtract(size, patch) // 2 + 1).tolist())
    basis = matrix(features, size, 2, 0, grid)
    target = (data.ravel() - source.input_zero_mean * data.mean()) / data.std() ** source.input_unit_var
    potential = code = np.zeros(basis.shape[1])
    for _ in range(1000):
        potential = potential + (basis.T @ (target - basis @ code) + code - potential) / 10
        shrunk = potential - 0.4 * np.sign(potential) * (source.transfer_func == "soft_threshold")
        code = shrunk * ((potential if source.nonneg else abs(potential)) > 0.4)
    found = SparseCoder.from_lca_pytorch(source, tol=1e-3, backend="numpy").transform(data[None])
    np.testing.assert_allclose(found, code.reshape(1, *grid, 3), atol=1e-2)


@pytest.mark.slow
def test_a_hard_threshold_on_every_back_end(backend_name):
    source, data = layer(unit(normal(3, 6, 2)), transfer_func="hard_threshold"), normal(2, 20, 2)
    codes = [
        SparseCoder.from_lca_pytorch(source, backend=name).transform(data) for name in (backend_name, "numpy")
    ]
    np.testing.assert_allclose(*codes, atol=1e-2)


def test_lca_pytorchs_padding():
    source = layer(unit(normal(2, 3, 3, 3, 1)), pad="same", no_time_pad=True, strideh=3)
    assert SparseCoder.from_lca_pytorch(source).pad == ("valid", 1, "same")


@pytest.mark.parametrize("change", [{"transfer_func": np.tanh}, {"return_all_ts": True}, {"stridew": 9}])
def test_what_cannot_come_over_is_refused_by_name(change):
    with pytest.raises((DataError, ValueError), match=next(iter(change)).removesuffix("w")):
        SparseCoder.from_lca_pytorch(layer(unit(normal(2, 4, 4, 1)), **change)).transform(normal(1, 9, 9))
