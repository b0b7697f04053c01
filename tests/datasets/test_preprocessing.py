"""The filters, against linear algebra and single waves."""

import numpy as np
import pytest

from petapy.datasets.preprocessing import FILTERS, contrast, highpass, whiten

SHAPES = [(23, 2), (7, 9, 3), (4, 5, 6, 1)]


def item_and_mask(shape):
    rng = np.random.default_rng(0)
    return rng.random(shape, np.float32), rng.random((*shape[:-1], 1)) < 0.6


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_highpass_removes_the_least_squares_fit(shape, is_masked):
    item, mask = item_and_mask(shape)
    mask |= not is_masked
    cells = np.eye(mask.size).reshape(*shape[:-1], -1)
    slopes = np.concatenate([np.diff(cells, axis=a).reshape(-1, mask.size) for a in range(len(shape) - 1)])
    weights = np.diag(mask.ravel() / mask.mean())
    low = np.linalg.solve(weights + 5 * slopes.T @ slopes, weights @ item.reshape(mask.size, -1))

    values, restore = highpass(item, mask if is_masked else None)
    np.testing.assert_allclose(values, (item - low.reshape(shape)) * mask, atol=1e-5)
    np.testing.assert_allclose(restore(np.zeros(shape)), low.reshape(shape), atol=1e-5)


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_filter_can_be_undone_and_ignores_what_is_hidden(name, shape):
    item, mask = item_and_mask(shape)
    values, restore = FILTERS[name](item, None)
    np.testing.assert_allclose(restore(values), item, atol=1e-5)

    first, second = (FILTERS[name](x, mask) for x in (item, np.where(mask, item, np.nan)))
    np.testing.assert_array_equal(first.values, second.values)
    np.testing.assert_array_equal(first.restore(values), second.restore(values))
    assert not (first.values * ~mask).any()


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("mask", [None, False, np.eye(6, dtype=bool)[..., None]])
def test_one_colour_gives_zeros(name, mask):
    values, restore = FILTERS[name](np.full((6, 6, 3), [0.1, 0.7, 0.3], np.float32), mask)
    assert not values.any()
    np.testing.assert_allclose(restore(values)[0, 5], 0 if mask is False else [0.1, 0.7, 0.3], atol=1e-6)


def test_whitening_amplifies_a_wave_by_its_frequency():
    slow, fast = (np.cos(2 * np.pi * f * (np.arange(100) + 0.5))[:, None] for f in (0.02, 0.06))
    gains = [np.linalg.norm(whiten(wave).values) for wave in (slow, fast)]
    assert gains[1] / gains[0] == pytest.approx(3, rel=1e-3)


def test_contrast_evens_out_strong_parts():
    strengths = np.repeat([0.01, 0.01, 0.01, 2, 6], 200)
    values = contrast((strengths * (-1) ** np.arange(1000))[:, None]).values
    np.testing.assert_allclose(np.abs(values[[700, 900], 0]), 1, atol=1e-3)
    assert abs(values[100, 0]) < 0.01
