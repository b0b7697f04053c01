"""Filters that take from an item what a sparse code describes badly, and can put it back.

An item has one, two or three axes and then its channels. A mask is true where the item is known, and
broadcasts to it. Hidden values have no effect, even if they are NaN, and come out as 0.
Whoever also normalises an item does so after the filter.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

# An item whose range is a smaller part of its magnitude holds nothing but rounding noise.
FLAT_RANGE = 1e-6
# The weight of the slopes in the low-pass. It halves a wave of 14 samples.
SMOOTHNESS = 5.0
# So little smoothness that the low-pass only bridges the hidden values.
_BRIDGING = 0.05
# In cycles per sample: where whitening rolls off, as Olshausen and Field's does.
_ROLL_OFF = 0.4
# Undoing a gain well below this would only amplify a code's errors, so those waves are kept aside.
_LEAST_GAIN = 0.2


class Filtered(NamedTuple):
    """`restore` turns `values` back into the item, and an estimate of them into an estimate of the item."""

    values: np.ndarray
    restore: Callable[[np.ndarray], np.ndarray]


def highpass(item: np.ndarray, mask: np.ndarray | None = None) -> Filtered:
    """Removes from each channel the smooth part that minimises |part - item|² + SMOOTHNESS |slopes|²."""
    values, known = _known_part(item, mask)
    low = _lowpass(values, known, SMOOTHNESS)
    return Filtered(_single((values - low) * known), lambda high: _single(high + low))


def whiten(item: np.ndarray, mask: np.ndarray | None = None) -> Filtered:
    """Flattens the spectrum of natural data, with the gain f exp(-(f / 0.4)⁴), scaled to a peak of 1."""
    values, known = _known_part(item, mask)
    if not known.all():
        values = np.where(known, values, _lowpass(values, known, _BRIDGING))
    frequency = np.sqrt(_sum_over_axes(values.shape, np.square))
    peak = _ROLL_OFF / np.sqrt(2) * np.exp(-1 / 4)
    gain = frequency * np.exp(-((frequency / _ROLL_OFF) ** 4)) / peak
    inverse = gain / (gain**2 + _LEAST_GAIN**2)
    white = np.zeros_like(values) if _is_flat(values, known) else _amplified(values, gain)
    rest = values - _amplified(white, inverse)
    return Filtered(_single(white * known), lambda estimate: _single(_amplified(estimate, inverse) + rest))


def contrast(item: np.ndarray, mask: np.ndarray | None = None) -> Filtered:
    """The high-pass, divided by its local deviation over all channels, or by the mean of that if more."""
    high, add_low = highpass(item, mask)
    _, known = _known_part(item, mask)
    counts = known.sum(axis=-1, keepdims=True)
    power = np.square(high, dtype=np.float64).sum(axis=-1, keepdims=True) / np.maximum(counts, 1)
    if not power.any():
        return Filtered(high, add_low)
    deviation = np.sqrt(np.maximum(_lowpass(power, counts > 0, SMOOTHNESS), 0))
    scale = np.maximum(deviation, deviation[counts > 0].mean())
    return Filtered(_single(high / scale), lambda estimate: add_low(estimate * scale))


FILTERS: dict[str, Callable[[np.ndarray, np.ndarray | None], Filtered]] = {
    "highpass": highpass,
    "whiten": whiten,
    "contrast": contrast,
}


def _single(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32)


def _known_part(item: np.ndarray, mask: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    known = np.broadcast_to(np.asarray(True if mask is None else mask, bool), item.shape)
    return np.where(known, item, 0).astype(np.float64), known


def _is_flat(values: np.ndarray, known: np.ndarray) -> bool:
    """Whether each channel is of one value. A later normalisation would blow its rounding noise up."""
    axes = tuple(range(values.ndim - 1))
    highest = values.max(axes, where=known, initial=-np.inf)
    lowest = values.min(axes, where=known, initial=np.inf)
    return bool((highest - lowest <= FLAT_RANGE * np.abs(values).max(axes)).all())


def _sum_over_axes(shape: tuple[int, ...], term: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """For each cosine of `_amplified`, the sum of a term of its frequency along each axis."""
    terms = [term(np.arange(length) / (2 * length)) for length in shape[:-1]]
    return reduce(np.add.outer, terms)[..., np.newaxis]


def _amplified(values: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Cosines mirror the item at its borders, which makes no edge there."""
    from scipy.fft import dctn, idctn

    axes = range(values.ndim - 1)
    return idctn(gain * dctn(values, axes=axes, norm="ortho"), axes=axes, norm="ortho")


def _lowpass(values: np.ndarray, known: np.ndarray, smoothness: float) -> np.ndarray:
    """Tikhonov's. It fits only the known values, and goes smoothly through the others."""
    slopes = smoothness * _sum_over_axes(values.shape, lambda frequency: 4 * np.sin(np.pi * frequency) ** 2)
    axes = tuple(range(values.ndim - 1))
    counts = np.maximum(known.sum(axes), 1)
    mean = values.sum(axes) / counts
    if _is_flat(values, known):
        return np.where(known, values, mean)
    if known.all():
        return _amplified(values, 1 / (1 + slopes))

    from scipy.sparse.linalg import LinearOperator, cg

    def operator(apply: Callable[[np.ndarray], np.ndarray]) -> LinearOperator:
        size = (values.size, values.size)
        return LinearOperator(size, lambda flat: apply(flat.reshape(values.shape)).ravel(), dtype=np.float64)

    # The known values weigh as much as all would, so that the same waves pass.
    weights = known * (values[..., 0].size / counts)
    solution, _ = cg(
        operator(lambda low: weights * low + _amplified(low, slopes)),
        (weights * (values - mean)).ravel(),
        M=operator(lambda residual: _amplified(residual, 1 / (1 + slopes))),
        rtol=1e-6,
    )
    return solution.reshape(values.shape) + mean
