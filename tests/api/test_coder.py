import copy
import multiprocessing
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import petapy
from petapy import DataError, SparseCoder
from petapy.api.coding import keeping
from tests.api import lasso
from tests.api.foreign import DeviceArray, HostArray
from tests.support.running import ENVIRONMENT


def unit_features(*shape, seed=0):
    features = np.random.default_rng(seed).normal(size=shape)
    return features / np.sqrt(np.square(features).sum(axis=(1, 2, 3), keepdims=True))


def small(**changes):
    return SparseCoder(
        **{"n_features": 6, "patch": 4, "n_updates": 4, "random_state": 0, "threads": 1} | changes
    )


@pytest.fixture(scope="module")
def images():
    return np.random.default_rng(1).integers(0, 256, (7, 11, 13, 3)).astype(np.uint8)


@pytest.fixture(scope="module")
def coder(images):
    return small().fit(images)


def check_against_reference(features, size, stride, overhang, **parameters):
    images = np.random.default_rng(2).normal(size=(2, *size, features.shape[3]))
    coder = SparseCoder.from_dictionary(
        features, stride=stride, normalize=None, tol=1e-4, threads=1, **parameters
    )
    codes, basis = coder.transform(images), lasso.matrix(features, size, stride, overhang)
    assert codes.any()
    for image, code, decoded in zip(images, codes, coder.inverse_transform(codes, size), strict=True):
        best = lasso.solve(basis, image, coder.threshold, coder.positive)
        energies = [lasso.energy(basis, image, x, coder.threshold) for x in (code, best)]
        assert energies[0] == pytest.approx(energies[1], rel=1e-5)
        np.testing.assert_allclose(code.ravel(), best, atol=5e-3)
        np.testing.assert_allclose(decoded.ravel(), basis @ code.ravel(), atol=1e-4)


@pytest.mark.parametrize("positive", [True, False])
def test_codes_are_the_optimum_on_every_back_end(backend_name, positive):
    features = unit_features(3, 4, 4, 2)
    check_against_reference(features, (5, 6), (2, 2), (1, 1), positive=positive, backend=backend_name)


@pytest.mark.parametrize(
    ("patch", "stride", "overhang", "size"),
    [
        ((8, 8), (2, 2), (3, 3), (9, 12)),
        ((7, 9), (2, 4), (3, 4), (10, 9)),
        ((4, 3), (1, 1), (1, 1), (6, 5)),
        ((6, 5), (3, 3), (1, 2), (10, 8)),
        ((12, 5), (6, 4), (3, 0), (13, 12)),
        ((4, 4), (4, 4), (0, 0), (8, 7)),
        ((1, 6), (1, 2), (0, 2), (1, 17)),
        ((8, 8), (2, 2), (3, 3), (1, 2)),
    ],
)
def test_any_patch_stride_and_size(patch, stride, overhang, size):
    check_against_reference(
        unit_features(4, *patch, 2), size, stride, overhang, threshold=0.1 if size == (1, 2) else 0.55
    )


@pytest.mark.parametrize("norm", [0.01, 100])
def test_the_time_step_follows_the_dictionarys_scale(norm):
    features, images = unit_features(4, 4, 4, 1), np.random.default_rng(0).normal(size=(1, 8, 8))
    plain = SparseCoder.from_dictionary(features, tol=1e-3).transform(images)
    scaled = SparseCoder.from_dictionary(features * norm, threshold=0.55 * norm, tol=1e-3).transform(images)
    np.testing.assert_allclose(scaled * norm, plain, atol=1e-3)


def test_a_code_depends_on_neither_batching_nor_history_nor_threads(coder, images):
    together = coder.transform(images)
    np.testing.assert_array_equal(coder.transform(images[::-1])[::-1], together)
    np.testing.assert_array_equal(coder.transform(images[3:4]), together[3:4])
    other = copy.deepcopy(coder).set_params(batch_size=3, threads=2)
    np.testing.assert_array_equal(other.transform(images), together)


def test_learning_finds_the_features_that_made_the_images():
    random, truth = np.random.default_rng(0), unit_features(3, 4, 4, 1, seed=5)
    codes = (random.random((60, 4 * 4 * 3)) < 0.3) * random.uniform(1, 2, (60, 4 * 4 * 3))
    images = (codes @ lasso.matrix(truth, (16, 16), (4, 4), (0, 0)).T).reshape(60, 16, 16)
    learned = (
        small(n_features=8, stride=4, normalize=None, threshold=0.3, n_updates=100).fit(images).components_
    )
    likeness = truth.reshape(3, -1) @ learned.reshape(8, -1).T
    assert likeness.max(axis=1).min() > 0.95
    np.testing.assert_allclose(np.square(learned).sum(axis=(1, 2, 3)), 1, rtol=1e-5)


def test_an_update_follows_the_energys_slope(backend_name):
    features, image = unit_features(3, 5, 5, 1), np.random.default_rng(3).normal(size=(7, 8, 1))
    coder = SparseCoder.from_dictionary(features, stride=3, normalize=None, backend=backend_name)
    code = lasso.solve(lasso.matrix(features, (7, 8), (3, 3), (2, 2)), image, 0.55, True)
    moved = coder.set_params(learning_rate=1e-3).partial_fit(image[None]).components_ - features

    def energy(features):
        return lasso.energy(lasso.matrix(features, (7, 8), (3, 3), (2, 2)), image, code, 0.55)

    nudges = np.eye(features.size).reshape(-1, *features.shape) * 1e-6
    slope = np.reshape([energy(features) - energy(features + nudge) for nudge in nudges], features.shape)
    slope -= features * (slope * features).sum(axis=(1, 2, 3), keepdims=True)
    for one, other in zip(moved, slope, strict=True):
        assert np.vdot(one, other) > 0.999 * np.linalg.norm(one) * np.linalg.norm(other) > 0


@pytest.mark.parametrize("shape", [(5, 9, 7), (5, 9, 7, 1), (5, 10, 6, 5)])
def test_images_come_back_in_their_own_shape_and_units(shape):
    images = np.random.default_rng(0).normal(1e4, 20, shape)
    coder = small(n_features=64, threshold=0.01, positive=False, tol=0.5).fit(images)
    decoded = coder.inverse_transform(coder.transform(images))
    assert decoded.shape == shape
    assert np.abs(decoded - images).max() < 2


def test_the_statistics_are_those_of_all_that_was_seen(images):
    coder = small().partial_fit(images[:2]).partial_fit(images[2:])
    np.testing.assert_allclose(coder.mean_, images.mean(axis=(0, 1, 2)))
    assert coder.scale_ == pytest.approx((images - coder.mean_).std())


def test_normalising_each_image_removes_brightness_and_contrast(images):
    coder = SparseCoder.from_dictionary(unit_features(4, 4, 4, 3))
    np.testing.assert_allclose(coder.transform(images * 0.01 + 5), coder.transform(images), atol=1e-4)


@pytest.mark.parametrize("normalize", ["image", "dataset"])
def test_a_flat_image_has_an_empty_code(normalize):
    assert not small(normalize=normalize).fit_transform(np.full((2, 9, 8), 0.1)).any()


def test_every_form_of_data_gives_the_same_codes(coder, images, tmp_path):
    def refilled():
        buffer = np.empty_like(images[:1])
        for image in images:
            buffer[0] = image
            yield buffer

    np.save(tmp_path / "images.npy", images)
    with h5py.File(tmp_path / "images.h5", "w") as file:
        forms = [
            *(images.astype(dtype) for dtype in (np.int64, np.float16, ">f4", np.longdouble)),
            np.asfortranarray(images),
            np.load(tmp_path / "images.npy", mmap_mode="r"),
            file.create_dataset("images", data=images),
            list(images),
            images.tolist(),
            [images[:5], images[5:]],
            refilled(),
            iter([[HostArray(images)]]),
            HostArray(images),
            DeviceArray(images),
        ]
        expected = coder.transform(images)
        for form in forms:
            np.testing.assert_array_equal(coder.transform(form), expected)
    assert coder.transform(images[:0]).shape == (0, 6, 7, 6)


def test_a_stream_is_read_only_as_needed(coder, images):
    def endless():
        while True:
            yield images

    np.testing.assert_array_equal(next(coder.transform_batches(endless()))[:7], coder.transform(images))


def test_fit_reads_a_generator_once_and_a_loader_until_enough(images):
    assert small(batch_size=7).fit(iter([images] * 2)).n_updates_ == 2
    assert small(batch_size=7).fit([images] * 3).n_updates_ == 6


def test_images_of_mixed_sizes(images):
    mixed = [images[0], images[1, :5], np.tile(images[2], (4, 4, 1))]
    coder = small().fit(mixed)
    for image, codes in zip(mixed, coder.transform_batches(mixed), strict=True):
        np.testing.assert_array_equal(codes, coder.transform(image[None]))
        assert coder.inverse_transform(codes, image.shape[:2]).shape == (1, *image.shape)
    with pytest.raises(DataError, match="transform_batches"):
        coder.transform(mixed)


def test_a_seed_decides_the_dictionary_and_fit_starts_afresh(coder, images):
    again = small(threads=2).fit(images[:2, :, :, 0]).fit(images)
    np.testing.assert_array_equal(again.components_, coder.components_)
    assert not np.allclose(
        small(random_state=np.random.RandomState(1)).fit(images).components_, coder.components_
    )


def test_a_pickle_encodes_and_goes_on_learning_alike(coder, images):
    original, unpickled = copy.deepcopy(coder), pickle.loads(pickle.dumps(coder))
    np.testing.assert_array_equal(unpickled.transform(images), original.transform(images))
    np.testing.assert_array_equal(*(x.partial_fit(images).components_ for x in (original, unpickled)))
    assert not np.array_equal(original.components_, coder.components_)


def test_a_pickle_of_the_first_release_opens():
    """Never regenerate this file: users hold pickles like it."""
    coder, images, codes = pickle.loads((Path(__file__).parent / "first_release.pickle").read_bytes())
    np.testing.assert_allclose(coder.transform(images), codes, atol=1e-2)
    assert coder.partial_fit(images).n_updates_ == 3


def test_scikit_learn_clones_searches_and_chains_it(coder, images):
    assert clone(coder).get_params() == coder.get_params()
    with pytest.raises(petapy.NotFittedError):
        clone(coder).transform(images)
    search = GridSearchCV(small(), {"n_features": [1, 16]}, cv=2).fit(images)
    assert search.best_params_ == {"n_features": 16}
    labels, flatten = np.arange(7) % 2, FunctionTransformer(lambda codes: codes.reshape(len(codes), -1))
    assert (
        make_pipeline(small(), flatten, LogisticRegression()).fit(images, labels).score(images, labels) == 1
    )


@pytest.mark.process
def test_scikit_learn_is_not_imported():
    program = (
        "import sys, numpy, petapy\n"
        "petapy.SparseCoder(2, 2, n_updates=1, backend='numpy').fit_transform(numpy.eye(6)[None])\n"
        "assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], env=ENVIRONMENT, check=True)


def test_a_dictionary_from_lca_pytorch_or_a_weight_file(tmp_path):
    features = unit_features(4, 5, 3, 2).astype(np.float32)
    weights = HostArray(np.moveaxis(features, 3, 1).copy())
    module = SimpleNamespace(
        weights=weights,
        strideh=2,
        stridew=1,
        lambda_=0.2,
        nonneg=False,
        input_zero_mean=True,
        input_unit_var=True,
    )
    coder = SparseCoder.from_lca_pytorch(module)
    assert (coder.stride, coder.threshold, coder.positive, coder.normalize) == ((2, 1), 0.2, False, "image")
    petapy.write_pvp(tmp_path / "w.pvp", np.stack([0 * features, features])[:, None], kind="shared weights")
    others = [SparseCoder.from_lca_pytorch(x) for x in (weights, {"weights": weights})]
    for each in (coder, SparseCoder.from_dictionary(tmp_path / "w.pvp"), *others):
        np.testing.assert_array_equal(each.components_, features)


def test_features_that_never_respond_are_cut_from_the_images():
    images = np.random.default_rng(0).choice([-1.0, 1.0], (8, 1, 1)) * np.ones((8, 16, 16))
    coder = small(patch=8, threshold=6).fit(images)
    assert coder.transform(images).any()


def test_doubtful_results_draw_warnings(coder, images, caplog):
    copy.deepcopy(coder).set_params(max_steps=2).transform(images)
    coder.transform(images / 255)
    small(threshold=1e3).fit(images)
    for record, words in zip(
        caplog.records, ["not converged", "0 to 255", "nothing was learned"], strict=True
    ):
        assert words in record.message


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x[0], "one colour image"),
        (lambda x: x[0, :, :, 0], r"image\[None\]"),
        (lambda x: x.transpose(0, 3, 1, 2), "channels first"),
        (lambda x: x * np.nan, "NaN"),
        (lambda x: x * 1j, "real numbers"),
        (lambda x: x[:0], "no images"),
        (lambda x: iter([]), "no images"),
        (lambda x: iter([[x[0], x[1, :5]]]), "one array"),
        (lambda x: [x[..., 0]], "batch of grey"),
        (lambda x: {"image": x}, "not a dict"),
    ],
)
def test_bad_data_are_refused_and_cost_nothing(coder, images, change, message):
    again = copy.deepcopy(coder)
    with pytest.raises(DataError, match=message):
        again.fit(change(images))
    np.testing.assert_array_equal(again.components_, coder.components_)


@pytest.mark.parametrize(
    "change",
    [
        {"n_features": 0},
        {"patch": 2.5},
        {"stride": 5},
        {"threshold": -1},
        {"normalize": True},
        {"positive": "no"},
        {"batch_size": 0},
        {"learning_rate": np.nan},
        {"dictionary": np.ones((2, 4, 4, 3))},
        {"random_state": "a"},
        {"tresh": 1},
    ],
)
def test_a_bad_parameter_is_named(images, change):
    with pytest.raises((TypeError, ValueError), match=next(iter(change))):
        small().set_params(**change).fit(images)


def test_mismatches_with_the_dictionary_are_refused(coder, images):
    with pytest.raises(DataError, match="3 channels"):
        coder.transform(images[..., 0])
    with pytest.raises(DataError, match="rows, columns, 6"):
        coder.inverse_transform(images)
    with pytest.raises(DataError, match="20 x 20"):
        coder.inverse_transform(np.zeros((1, 3, 3, 6)), size=20)


def test_a_column_serves_many_calls_and_goes_with_its_coder(images, monkeypatch):
    loaded = []

    def load(*arguments, **options):
        column = petapy.load(*arguments, **options)
        loaded.append(weakref.ref(column))
        return column

    monkeypatch.setattr(keeping, "load", load)
    coder = SparseCoder.from_dictionary(unit_features(4, 4, 4, 3), threshold=0.61)
    first = coder.transform(images)
    coder.components_ = coder.components_[::-1]
    assert not np.array_equal(coder.transform(images), first)
    coder.components_ = coder.components_[::-1]
    np.testing.assert_array_equal(coder.transform(images), first)
    assert len(loaded) == 1
    del coder
    assert loaded[0]() is None


def test_threads_may_share_a_coder(coder, images):
    with ThreadPoolExecutor(3) as pool:
        codes = list(pool.map(coder.transform, images[:, None]))
    np.testing.assert_array_equal(np.concatenate(codes), coder.transform(images))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_encodes_too(coder, images):
    busy = copy.deepcopy(coder).set_params(threads=2)
    expected = busy.transform(images)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(busy.transform, [images]).get(60), expected)
    np.testing.assert_array_equal(busy.transform(images), expected)


def test_unused_features_of_a_given_dictionary_are_replaced():
    images = np.random.default_rng(0).normal(size=(8, 12, 12, 2)) * [1, 0]
    features = (
        unit_features(4, 4, 4, 1)
        * np.eye(2)[[0, 0, 1, 1], None, None]
        * np.reshape([1, 1, 1, 0], (4, 1, 1, 1))
    )
    coder = SparseCoder.from_dictionary(features, normalize=None, n_updates=2)
    assert list(coder.fit_transform(images).any(axis=(0, 1, 2))) == [True, True, False, True]
    assert coder.set_params(n_updates=22).fit_transform(images).any(axis=(0, 1, 2)).all()
