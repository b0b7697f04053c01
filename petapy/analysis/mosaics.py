"""Frames of activity and of weights as RGB images, with samples from 0 to 1."""

import math

import numpy as np

from petapy.analysis.sampling import evenly

MOST_PATCHES = 1024
MOST_FEATURES = 64
MOST_CURVES, MOST_LINES = 256, 10
_MOST_PIXELS = 4 * 10**6
_NOT_FINITE = (1.0, 0.0, 1.0)
_GAP = 1.0


def coloured(values: np.ndarray, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    """Values of (..., 1) or (..., 3) features, from black at `low` to white at `high`."""
    span = np.where(high > low, np.subtract(high, low, dtype=np.float64), np.inf)
    with np.errstate(invalid="ignore"):
        scaled = np.clip((values - (np.add(low, high, dtype=np.float64)) / 2) / span + 0.5, 0, 1)
    return np.where(np.isfinite(values).all(axis=-1, keepdims=True), scaled, _NOT_FINITE).astype(np.float32)


def finite_range(values: np.ndarray) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)


def tiled(tiles: np.ndarray, columns: int | None = None) -> np.ndarray:
    """Images of (n, y, x, 3) in rows, with a gap between them. By default the whole is about square."""
    count, height, width, _ = tiles.shape
    columns = columns or min(count, math.ceil(math.sqrt(count * (height + 1) / (width + 1))))
    rows = math.ceil(count / columns)
    padded = np.pad(tiles, [(0, rows * columns - count), (0, 1), (0, 1), (0, 0)], constant_values=_GAP)
    grid = padded.reshape(rows, columns, height + 1, width + 1, 3).swapaxes(1, 2)
    return grid.reshape(rows * (height + 1), columns * (width + 1), 3)[:-1, :-1]


def _how_many(pixels_each: int, most: int) -> int:
    return max(1, min(most, _MOST_PIXELS // pixels_each))


def _strip(stack: np.ndarray, frames: int, low: float, high: float) -> np.ndarray:
    """The frames of (y, x, f) from left to right. Features that are not colours stand below one another."""
    each = np.stack(np.split(stack, frames, axis=2))
    if each.shape[3] == 3:
        return tiled(coloured(each, low, high), frames)
    each = each[..., evenly(each.shape[3], MOST_FEATURES // 4)]
    return tiled(coloured(np.moveaxis(each, 3, 0).reshape(-1, *each.shape[1:3], 1), low, high), frames)


def _strips_image(every: np.ndarray, most: int, frames: int) -> tuple[np.ndarray, str]:
    _, nyp, nxp, nfp = every.shape
    patches = every[evenly(len(every), _how_many(nyp * nxp * nfp, most))]
    peaks = (max(map(abs, finite_range(patch))) for patch in patches)
    strips = np.stack([_strip(x, frames, -peak, peak) for x, peak in zip(patches, peaks, strict=True)])
    spaced = np.pad(strips, [(0, 0), (0, 1), (0, 3), (0, 0)], constant_values=_GAP)
    shape = f"{frames} frames of {nxp} x {nyp} x {nfp // frames}"
    return tiled(spaced), f"{_part(len(patches), len(every))} patches, each a strip of {shape}"


def weights_curves(weights: np.ndarray, most: int) -> tuple[np.ndarray, str]:
    """Patches of one row or column as (patch, position, feature), and words on what is shown."""
    every = weights.reshape(math.prod(weights.shape[:2]), -1, weights.shape[4])
    count, length, nfp = every.shape
    curves = every[evenly(count, min(most, MOST_CURVES))][..., evenly(nfp, MOST_LINES)]
    note = f"{_part(len(curves), count)} patches of {length} samples"
    return curves, note + f", with a line for each of {_part(curves.shape[2], nfp)} features" * (nfp > 1)


def weights_image(weights: np.ndarray, most: int = MOST_PATCHES, frames: int = 1) -> tuple[np.ndarray, str]:
    """A frame of (arbors, patches, nyp, nxp, nfp), and words on what is shown.

    Zero is mid-grey, and each patch has its own scale. Three features are colours; others stand side by side.
    """
    arbors, count, nyp, nxp, nfp = weights.shape
    every = weights.reshape(arbors * count, nyp, nxp, nfp)
    if frames > 1:
        return _strips_image(every, most, frames)
    features = np.arange(3) if nfp == 3 else evenly(nfp, MOST_FEATURES // 4)
    patches = every[evenly(len(every), _how_many(nyp * nxp * len(features), most))][..., features]
    peaks = np.abs(np.where(np.isfinite(patches), patches, 0)).max(axis=(1, 2, 3), keepdims=True)
    if nfp != 3:
        patches = patches.transpose(0, 1, 3, 2).reshape(len(patches), nyp, -1, 1)
    note = f"{_part(len(patches), len(every))} patches of {nxp} x {nyp} x {nfp}"
    if nfp not in (1, 3):
        note += f", {_part(len(features), nfp)} features side by side"
    return tiled(coloured(patches, -peaks, peaks)), note


def _part(shown: int, count: int) -> str:
    return str(count) if shown == count else f"{shown} of {count}"


def features_shown(shape: tuple[int, ...]) -> int:
    ny, nx, nf = shape
    return min(nf, _how_many(ny * nx, MOST_PATCHES if ny * nx == 1 else MOST_FEATURES))


def activity_image(frame: np.ndarray, low: float, high: float, frames: int = 1) -> np.ndarray:
    """A frame of (ny, nx, nf). Three features are colours; any other number are tiles."""
    step = math.ceil(math.sqrt(frame.shape[0] * frame.shape[1] / _MOST_PIXELS))
    frame = frame[::step, ::step]
    if frames > 1:
        return _strip(frame, frames, low, high)
    nf = frame.shape[2]
    if nf in (1, 3):
        return coloured(frame, low, high)
    features = evenly(nf, features_shown(frame.shape))
    return tiled(coloured(np.moveaxis(frame[:, :, features], 2, 0)[..., np.newaxis], low, high))
