"""Framing against a cell-by-cell statement of the rules."""

import math

import numpy as np
import pytest

from petapy.datasets.framing import Framing, RawItem
from petapy.datasets.jitter import Jitter


def picture(samples):
    return RawItem(samples, lambda part: part.astype(np.float32))


def resized_rows(values, length, bicubic):
    old = len(values)
    rows = []
    for row in range(length):
        position = np.float32(row) * (np.float32(old - 1) / np.float32(length - 1)) if length > 1 else 0
        total = 0
        for index in range(math.floor(position) - 1, math.floor(position) + 3):
            u = abs(float(position) - index)
            weight = 1 - 2 * u**2 + u**3 if u < 1 else 4 - 8 * u + 5 * u**2 - u**3
            total += weight * values[{-1: 1, old: old - 1, old + 1: old - 2}.get(index, index) % old]
        rows.append(total if bicubic else values[round(float(position))])
    return np.array(rows)


def by_the_rules(samples, framing, jitter):
    height, width, _ = framing.window
    if framing.resize:
        ratios = np.float32([height, width]) / np.float32(samples.shape[:2])
        ratio = ratios.max() if framing.resize == "crop" else ratios.min()
        for _ in range(2):
            length = max(round(float(ratio * np.float32(len(samples)))), 1)
            samples = resized_rows(samples, length, framing.bicubic).swapaxes(0, 1)
    h, w, _ = samples.shape
    top = {"t": 0, "c": h // 2 - height // 2, "b": h - height}[framing.anchor[0]]
    left = {"l": 0, "c": w // 2 - width // 2, "r": w - width}[framing.anchor[1]]
    window = np.full(framing.window, np.nan)
    for y, x in np.ndindex(height, width):
        moved_y, moved_x = y + framing.offset[0] - jitter.shift_y, x + framing.offset[1] - jitter.shift_x
        is_cut_off = framing.resize and not (0 <= moved_y < height and 0 <= moved_x < width)
        if 0 <= moved_y + top < h and 0 <= moved_x + left < w and not is_cut_off:
            window[y, x] = samples[moved_y + top, moved_x + left]
    return window[:: -1 if jitter.flip_y else 1, :: -1 if jitter.flip_x else 1]


def test_random_framings():
    chance = np.random.default_rng(0)
    for _ in range(300):
        samples = chance.random((*chance.integers(1, 12, size=2), 2))
        framing = Framing(
            window=(*chance.integers(1, 9, size=2), 2),
            anchor=chance.choice(list("tcb")) + chance.choice(list("lcr")),
            offset=tuple(chance.integers(-2, 3, size=2)),
            resize=chance.choice([None, "crop", "pad"]),
            bicubic=chance.random() < 0.5,
            pad_value=-7,
        )
        jitter = Jitter(*chance.integers(-1, 2, size=2), *chance.integers(2, size=2))
        expected = by_the_rules(samples, framing, jitter)
        values, covered = framing.apply(picture(samples), jitter)
        np.testing.assert_allclose(values, np.nan_to_num(expected, nan=-7), atol=1e-5)
        assert values[covered].size == np.isfinite(expected[covered]).sum() == np.isfinite(expected).sum()


@pytest.mark.parametrize(
    ("normalize", "invert", "expected"),
    [
        (None, True, [6, 5, 1]),
        ("range", False, [0, 0.2, 1]),
        ("range", True, [0, -0.2, -1]),
        ("deviation", False, np.array([-2, -1, 3]) / math.sqrt(14 / 3)),
    ],
)
def test_only_covered_cells_are_normalised(normalize, invert, expected):
    framing = Framing((1, 4, 1), normalize=normalize, invert=invert, pad_value=9)
    values, _ = framing.apply(picture(np.array([[[1], [2], [6]]])), Jitter())
    np.testing.assert_allclose(values.ravel(), [*expected, 9], rtol=1e-6)


@pytest.mark.parametrize("normalize", ["range", "deviation"])
def test_a_flat_picture_stays_flat_through_resizing(normalize):
    framing = Framing((37, 37, 1), resize="crop", normalize=normalize)
    assert not framing.apply(picture(np.full((11, 11, 1), 0.7)), Jitter()).values.any()
    framing = Framing((7, 7, 1), resize="crop", normalize=normalize, antialias=True)
    assert not framing.apply(picture(np.full((1003, 997, 1), 0.7, np.float32)), Jitter()).values.any()


def filtered_rows(values, length):
    """Each new cell is a mean of the old ones under a cubic bell, which is four new cells wide."""
    scale = len(values) / length
    u = abs(np.arange(len(values)) + 0.5 - (np.arange(length)[:, np.newaxis] + 0.5) * scale) / scale
    weights = np.where(u < 1, 1.5 * u**3 - 2.5 * u**2 + 1, (-0.5 * u**3 + 2.5 * u**2 - 4 * u + 2) * (u < 2))
    return np.tensordot(weights / weights.sum(axis=1, keepdims=True), values, 1)


def test_a_shrinking_picture_is_filtered():
    samples = np.random.default_rng(0).normal(size=(18, 27, 5))
    expected = filtered_rows(filtered_rows(samples, 4).swapaxes(0, 1), 6).swapaxes(0, 1)
    framing = Framing((4, 4, 5), anchor="cc", resize="crop", antialias=True)
    np.testing.assert_allclose(framing.apply(picture(samples), Jitter()).values, expected[:, 1:5], atol=1e-6)


@pytest.mark.parametrize("size", [(3, 5), (8, 8), (8, 11)])
def test_a_picture_that_does_not_shrink_is_not_filtered(size):
    samples = picture(np.random.default_rng(0).random((*size, 1)))
    plain, filtered = (Framing((8, 8, 1), resize="crop", antialias=flag) for flag in (False, True))
    np.testing.assert_array_equal(
        filtered.apply(samples, Jitter()).values, plain.apply(samples, Jitter()).values
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_a_picture_that_shrinks_a_lot_is_filtered_nearly_alike(dtype, quarter_turns):
    y, x = np.mgrid[:203, :305]
    grain = np.random.default_rng(0).integers(50, size=(203, 305, 2))
    samples = (grain + (100 + 100 * np.sin(y / 30 + x / 50))[..., np.newaxis]).astype(dtype)
    expected = filtered_rows(filtered_rows(samples, 8).swapaxes(0, 1), 12).swapaxes(0, 1)
    samples, expected = np.rot90(samples, quarter_turns), np.rot90(expected, quarter_turns)
    framing = Framing(expected.shape, resize="pad", antialias=True)
    np.testing.assert_allclose(framing.apply(picture(samples), Jitter()).values, expected, atol=1.5)
