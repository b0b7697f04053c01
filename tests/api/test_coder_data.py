"""Masks, signals, clips, filters, files, and codes for classifiers."""

import pickle

import numpy as np
import pytest
import sklearn.exceptions
from PIL import Image
from sklearn.base import clone

import petapy
from petapy import DataError, SparseCoder
from petapy.api.coding.learning import unit
from petapy.parallel.resources import available_cores
from tests.api import lasso

PATCHES_AND_SIZES = [((6,), (21,)), ((4, 4), (7, 9)), ((3, 4, 4), (5, 6, 7))]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def small(**changes):
    usual = {
        "n_features": 4,
        "patch": 4,
        "n_updates": 2,
        "batch_size": 2,
        "random_state": 0,
        "backend": "numpy",
    }
    return SparseCoder(**usual | changes)


def given(features, **parameters):
    return SparseCoder.from_dictionary(features, backend="numpy", **parameters)


@pytest.mark.slow
@pytest.mark.parametrize(("patch", "size"), PATCHES_AND_SIZES)
@pytest.mark.parametrize(
    ("normalize", "preprocess"),
    [("dataset", None), ("image", "highpass"), ("range", "whiten"), ("mean", "contrast")],
)
def test_hidden_values_have_no_effect(patch, size, normalize, preprocess):
    data, known = normal(2, *size, 2), normal(2, *size, seed=1) > -0.5
    hidden = np.broadcast_to(~known[..., None], data.shape)
    forms = [
        (data, known),
        (np.where(hidden, np.nan, data), ~hidden),
        (np.ma.array(data + 99 * hidden, mask=hidden), None),
    ]
    results = []
    for values, mask in forms:
        coder = small(patch=patch, normalize=normalize, preprocess=preprocess, threshold=0.2, tol=0.3)
        codes = coder.fit_transform(values, mask=mask)
        results.append(
            (coder.components_, codes, coder.reconstruct(values, mask), coder.score(values, mask=mask))
        )
    assert codes.any()
    for other in results[1:]:
        np.testing.assert_equal(other, results[0])


def test_a_masked_image_is_normalised_and_coded_by_its_known_pixels():
    features, image, known = unit(normal(3, 4, 4, 1)), 5 + 3 * normal(6, 8, seed=1), normal(6, 8, seed=2) > 0
    basis, mean, deviation = (
        lasso.matrix(features, (6, 8), (2, 2), (1, 1)),
        image[known].mean(),
        image[known].std(),
    )
    best = lasso.solve(basis[known.ravel()], (image[known] - mean) / deviation, 0.3, True)
    coder = given(features, threshold=0.3, tol=1e-4)
    for mask in (known, known[None], [known], known.astype(int).tolist()):
        np.testing.assert_allclose(coder.transform(image[None], mask).ravel(), best, atol=5e-3)
    np.testing.assert_allclose(
        coder.reconstruct([image], known).ravel(), basis @ best * deviation + mean, atol=2e-2
    )
    assert not coder.transform([image], np.zeros((6, 8), bool)).any()
    with pytest.raises(DataError, match="the mask is"):
        coder.transform([image], known.T)


def test_the_statistics_are_those_of_the_known_values():
    data = np.ma.array(normal(3, 8, 8, 2) + np.array([1, 5]), mask=normal(3, 8, 8, 2, seed=1) > 0)
    coder = small().partial_fit(iter([data[:1], data[1:]]))
    np.testing.assert_allclose(coder.mean_, data.mean(axis=(0, 1, 2)))
    assert coder.scale_ == pytest.approx((data - coder.mean_).std())


@pytest.mark.parametrize(
    ("normalize", "preprocess"),
    [
        ("dataset", "highpass"),
        ("image", "whiten"),
        ("deviation", "contrast"),
        ("range", None),
        ("mean", None),
    ],
)
def test_reconstruct_restores_what_was_removed(normalize, preprocess):
    signals = 100 + normal(2, 40).cumsum(axis=1)
    coder = small(patch=(4,), stride=1, n_features=16, positive=False, threshold=0.01, tol=0.5, n_updates=0)
    coder.set_params(normalize=normalize, preprocess=preprocess).fit(signals)
    np.testing.assert_allclose(coder.reconstruct(signals), signals, atol=0.3)
    assert [x.shape for x in coder.reconstruct([signals[0], signals[1, :9]])] == [(40,), (9,)]


@pytest.mark.parametrize(("patch", "size"), PATCHES_AND_SIZES)
def test_learning_follows_the_energys_slope_and_records_that_energy(patch, size):
    features, data = unit(normal(3, *patch, 2)), normal(1, *size, 2, seed=1)
    coder = given(features, patch=patch, normalize=None, tol=1e-3, learning_rate=1e-3)
    codes, before = coder.transform(data), coder.score(data)
    errors = data - coder.reconstruct(data)
    nudges = np.eye(features.size).reshape(-1, *features.shape)[:: features.size // 12]
    slopes = [np.vdot(errors, given(x, patch=patch, stride=2).inverse_transform(codes, size)) for x in nudges]
    coder.partial_fit(data)
    assert coder.score(data) > before
    assert np.corrcoef(slopes, [np.vdot(x, coder.components_ - features) for x in nudges])[0, 1] > 0.7
    assert coder.history_["energy"] == pytest.approx([-before], rel=1e-4)
    np.testing.assert_allclose(coder.usage_, (codes != 0).reshape(-1, 3).mean(axis=0))


def test_pooled_flat_and_sparse_codes():
    coder, images = given(unit(normal(3, 4, 4, 1)), positive=False, batch_size=2), normal(3, 8, 12)
    codes = coder.transform(images)
    blocks = np.abs(codes).reshape(3, 2, 2, 2, 3, 3)
    for pool, expected in [
        ("mean", np.abs(codes).mean(axis=(1, 2))),
        ("max", np.abs(codes).max(axis=(1, 2))),
        (2, blocks.mean(axis=(2, 4))),
        (("max", (2, 2)), blocks.max(axis=(2, 4))),
    ]:
        np.testing.assert_allclose(clone(coder).set_params(pool=pool).transform(images), expected, rtol=1e-5)
    assert clone(coder).set_params(pool=3, output="flat").transform([images[0], images[1, :3]]).shape == (
        2,
        27,
    )
    decoded, sparse = coder.inverse_transform(codes), coder.set_params(output="sparse").transform(images)
    np.testing.assert_array_equal(sparse.toarray(), codes.reshape(3, -1))
    np.testing.assert_array_equal(coder.inverse_transform(sparse, (8, 12)), decoded)
    assert coder.transform(images[:0]).shape == (0, 72)


def test_no_updates_keep_the_dictionary_and_find_the_statistics():
    features, images = 2 * unit(normal(3, 4, 4, 1)), 7 + normal(3, 40, 50)
    coder = clone(given(features, normalize="dataset", n_updates=0)).fit(images).partial_fit(images)
    np.testing.assert_array_equal(coder.components_, features)
    assert (coder.mean_[0], coder.scale_) == pytest.approx((images.mean(), images.std()))


@pytest.mark.parametrize("shape", [(3, 9, 8), (3, 9, 8, 3)])
def test_files_and_labelled_batches_are_read_like_arrays(tmp_path, shape):
    images = np.random.default_rng(0).integers(0, 256, shape).astype(np.uint8)
    paths = [tmp_path / f"{number}.png" for number in range(3)]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(image).save(path)
    coder = small().fit(images / 255)
    for form in (tmp_path, str(tmp_path / "*.png"), paths):
        np.testing.assert_allclose(small().fit(form).components_, coder.components_, atol=1e-3)
    for form in (tmp_path, [(images / 255, np.arange(3))], iter([[images / 255, ("a", "b", "c")]])):
        np.testing.assert_allclose(coder.transform(form), coder.transform(images / 255), atol=1e-3)


def test_learning_shows_progress_if_asked(capsys):
    small(progress=True).fit(normal(2, 8, 8))
    assert "2/2" in capsys.readouterr().err


def test_scikit_learns_error_catches_ours():
    with pytest.raises(sklearn.exceptions.NotFittedError) as caught:
        small().reconstruct(normal(1, 8, 8))
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), petapy.NotFittedError)


def test_joblibs_thread_limit_is_obeyed(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert available_cores() == 1


@pytest.mark.parametrize(
    ("patch", "shape", "words"),
    [
        ((8,), (50,), r"\(n, time\[, channels\]\).*signal\[None\]"),
        ((8,), (50, 3), "one multichannel signal"),
        ((8,), (2, 3, 50), r"channels first.*permute\(0, 2, 1\)"),
        ((8,), (2, 9, 9, 3), r"\(n, time\[, channels\]\)"),
        (4, (2, 5, 9, 9, 3), r"\(n, height, width\[, channels\]\)"),
        ((2, 4, 4), (5, 9, 9, 3), "one colour clip"),
        ((2, 4, 4), (2, 3, 5, 9, 9), r"channels first.*\(n, time, height, width\[, channels\]\)"),
    ],
)
def test_a_wrong_shape_is_refused_with_the_right_one(patch, shape, words):
    with pytest.raises(DataError, match=words):
        small(patch=patch).fit(normal(*shape))


@pytest.mark.parametrize(
    "change",
    [{"patch": (2, 2, 2, 2)}, {"stride": (1, 1, 1)}, {"pad": "full"}, {"pool": "sum"}, {"output": "dense"}]
    + [{name: "other"} for name in ("preprocess", "transfer")],
)
def test_a_bad_parameter_is_named(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        small(**change).fit(normal(2, 8, 8))
