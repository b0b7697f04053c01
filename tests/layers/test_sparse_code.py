"""The solving layer against the conditions of optimality, checked in float64 with an explicit matrix."""

import numpy as np
import pytest

import petapy
from petapy.errors import ModelError
from tests.api import lasso
from tests.support.running import open_column, write_model
from tests.support.sheets import fixed, layer, link, model


def coding_model(size=(6, 8), channels=2, count=5, patch=(4, 4), stride=(2, 2), batch=2, **code):
    scales = {"nyScale": 1 / stride[0], "nxScale": 1 / stride[1]}
    follower = {"phase": 2, "nf": channels, "originalLayerName": "Code"}
    code = {"inputLayerName": "Image", "dictionaryName": "Features", "VThresh": 0.4, **code}
    layers = {
        "Image": layer("ConstantLayer", nf=channels),
        "Known": layer("ConstantLayer"),
        "Code": layer("SparseCodeLayer", **{"phase": 1, "nf": count, **scales, **code}),
        "Residual": layer("ResidualLayer", **follower),
        "Copy": layer("ReconstructionLayer", **follower),
    }
    features = link(
        "DictionaryConn", "Code", "Residual", -1, nyp=patch[0], nxp=patch[1], plasticityFlag=False
    )
    return model(layers, {"Features": features}, ny=size[0], nx=size[1], nbatch=batch)


def solved(folder, description, images, features=None, known=1, backend="numpy", **options):
    """The three layers' activity, and each code's excess and iterations."""
    with petapy.load(folder / write_model(folder, description), backend=backend, **options) as column:
        column["Image"].activity, column["Known"].activity = images, known
        if features is not None:
            column["Features"].weights.data = features
        column.step()
        code = column["Code"]
        return (
            code.activity,
            column["Residual"].activity,
            column["Copy"].activity,
            code.excess,
            code.iterations,
        )


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


# Patch, stride, and the pixels by which a feature begins before its cell.
AXES = [(1, 1, 0), (3, 1, 1), (4, 1, 1), (4, 2, 1), (5, 2, 2), (3, 3, 0), (7, 3, 3), (8, 4, 2)]


@pytest.mark.parametrize("seed", range(8))
def test_codes_meet_the_conditions_of_optimality(seed, backend_name, tmp_path):
    random = np.random.default_rng(seed)
    patch, stride, overhang = zip(AXES[seed], AXES[random.integers(len(AXES))], strict=True)
    size, channels, count = (
        (3 * stride[0], 4 * stride[1]),
        int(random.integers(1, 4)),
        int(random.integers(4, 9)),
    )
    positive, is_masked, tol = bool(seed % 2), seed % 4 < 2, 0.01
    features = noise(count, *patch, channels, seed=seed) * random.uniform(0.5, 1.5, (count, 1, 1, 1))
    features[0], features[1] = 0, features[2] * 1.001
    images = noise(4, *size, channels, seed=seed + 100)
    images[0], images[1] = 0, 2
    known = random.random((4, *size, 1)) < (np.reshape([0.7, 0.7, 0.7, 0], (4, 1, 1, 1)) if is_masked else 1)
    threshold = 0.3 * float(np.linalg.norm(features[2]))
    settings = {"VThresh": threshold, "positive": positive, "tol": tol, "maskLayerName": "Known" * is_masked}
    description = coding_model(size, channels, count, patch, stride, 4, **settings)
    codes, residuals, copies, excess, _ = solved(tmp_path, description, images, features, known, backend_name)

    basis, flat = lasso.matrix(features, size, stride, overhang), codes.reshape(4, -1).astype(float)
    expected = (flat @ basis.T).reshape(images.shape)
    np.testing.assert_allclose(copies, expected, atol=2e-5)
    np.testing.assert_allclose(residuals, (images - expected) * known, atol=2e-5)
    slopes = ((images - expected) * known).reshape(4, -1) @ basis / threshold
    violations = np.where(flat != 0, abs(slopes - np.sign(flat)), (slopes if positive else abs(slopes)) - 1)
    np.testing.assert_allclose(excess, violations.max(axis=1, initial=0), atol=1e-4)
    assert excess.max() <= tol
    assert codes[2].any()
    assert codes.min() >= 0 or not positive
    assert not codes[0].any()
    assert not codes[..., 0].any()
    assert residuals[3].any() != is_masked
    assert codes[3].any() != is_masked


def test_a_dictionary_of_zeros_gives_zeros(backend_name, tmp_path):
    images = noise(2, 6, 8, 2)
    codes, residuals, copies, excess, _ = solved(tmp_path, coding_model(), images, 0, backend=backend_name)
    assert not any(x.any() for x in (codes, copies, excess))
    np.testing.assert_array_equal(residuals, images)


def test_hidden_values_have_no_effect(backend_name, tmp_path):
    images, known = noise(2, 6, 8, 2), noise(2, 6, 8, 1, seed=1) > 0
    plain, spoilt = (
        solved(tmp_path, coding_model(maskLayerName="Known"), x, known=known, backend=backend_name)
        for x in (images, np.where(known, images, np.inf))
    )
    np.testing.assert_equal(spoilt, plain)


def test_a_code_depends_on_neither_its_batch_nor_the_threads(backend_name, tmp_path):
    images = noise(3, 6, 8, 2) * np.reshape([0.3, 1, 10], (3, 1, 1, 1))
    together = solved(tmp_path, coding_model(batch=3), images, backend=backend_name, threads=2)
    assert len(set(together[-1])) > 1
    for index, image in enumerate(images):
        alone = solved(tmp_path, coding_model(batch=1), image, backend=backend_name, threads=1)
        np.testing.assert_equal([x[0] for x in alone], [x[index] for x in together])


def test_the_limit_of_iterations_is_reported_once(backend_name, tmp_path, caplog):
    images = noise(2, 6, 8, 2) * np.reshape([0, 1], (2, 1, 1, 1))
    solved(tmp_path, coding_model(), images, backend=backend_name)
    assert not caplog.records
    *_, excess, iterations = solved(
        tmp_path, coding_model(maxIterations=2, tol=1e-5), images, backend=backend_name
    )
    assert (list(iterations), excess[1] > 1e-5) == ([1, 2], True)
    (record,) = caplog.records
    assert "batch element 1 had not converged at t = 1" in record.message


def test_a_connection_of_petavision_serves_as_a_dictionary(tmp_path):
    images, features, description = noise(2, 6, 8, 2), noise(5, 4, 4, 2) / 5, coding_model()
    expected = solved(tmp_path, description, images, features)
    description["connections"]["Features"] = fixed("Code", "Image", -1, nxp=4, nyp=4)
    np.testing.assert_equal(solved(tmp_path, description, images, features), expected)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("Code", {"inputLayerName": "Known"}, "must lead from Code to a layer of the size of Known"),
        ("Code", {"inputLayerName": "Code"}, "depends on itself"),
        ("Code", {"maskLayerName": "Code"}, "depends on itself"),
        ("Code", {"dictionaryName": "Same"}, "weights in patches"),
        ("Code", {"VThresh": 0}, "VThresh must be above 0"),
        ("Code", {"nxScale": 0.375}, "must be a multiple"),
        ("Known", {"nxScale": 0.5}, "or that with nf = 1"),
        ("Residual", {"phase": 1}, "phase must be above that of Code"),
        ("Copy", {"nf": 3}, "must have the size of Image"),
        ("Copy", {"originalLayerName": "Image"}, "must name a SparseCodeLayer"),
        ("Features", {"nxp": 1}, "at least the stride"),
        ("Features", {"nxp": 5}, "cannot be transposed"),
    ],
)
def test_a_mistake_is_named(name, change, message, tmp_path):
    description = coding_model(maskLayerName="Known")
    description["connections"]["Same"] = link("IdentConn", "Image", "Copy", -1)
    description["connections"]["Back"] = link(
        "TransposeConn", "Residual", "Code", -1, originalConnName="Features"
    )
    (description["layers"] | description["connections"])[name].update(change)
    with pytest.raises(ModelError, match=message):
        open_column(write_model(tmp_path, description))
