"""PetaVision's resampling: the end samples of both grids coincide, and nothing is smoothed first.

Positions are computed in float32, because their rounding decides which pixel is nearest.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Taps:
    """Along one axis, each output is a weighted sum of inputs. Both arrays are (taps, outputs)."""

    indices: np.ndarray
    weights: np.ndarray

    def compacted(self) -> tuple[np.ndarray, "Taps"]:
        """The inputs that are needed, and the taps into just those."""
        needed, places = np.unique(self.indices, return_inverse=True)
        return needed, Taps(places.reshape(self.indices.shape), self.weights)

    def apply(self, values: np.ndarray, axis: int) -> np.ndarray:
        """Resample axis 0 or 1 of a (y, x, f) array."""
        weights = self.weights.reshape(*self.weights.shape, *[1] * (2 - axis))
        total = values.take(self.indices[0], axis) * weights[0]
        for indices, weight in zip(self.indices[1:], weights[1:], strict=True):
            total += values.take(indices, axis) * weight
        return total


def fitted_size(picture: tuple[int, ...], window: tuple[int, ...], *, crop: bool) -> tuple[int, ...]:
    """The size at which a picture just covers the window (`crop`), or just fits inside it."""
    lengths = np.array(picture, np.float32)
    ratios = np.array(window, np.float32) / lengths
    scaled = np.rint(lengths * (ratios.max() if crop else ratios.min()))
    return tuple(max(int(length), 1) for length in scaled)


def resampling_taps(old_length: int, new_length: int, outputs: range, *, bicubic: bool) -> Taps:
    """The taps of some of the outputs, when an axis goes from `old_length` samples to `new_length`."""
    spacing = np.float32(old_length - 1) / np.float32(max(new_length - 1, 1))
    positions = np.arange(outputs.start, outputs.stop).astype(np.float32) * spacing
    if not bicubic:
        nearest = np.rint(positions).astype(np.intp).clip(0, old_length - 1)
        return Taps(nearest[np.newaxis], np.ones((1, len(outputs)), np.float32))
    indices = np.floor(positions).astype(np.intp) + np.arange(-1, 3)[:, np.newaxis]
    weights = _cubic_kernel(np.abs(positions - indices))
    # The low edge is a mirror through the first sample; the high edge repeats the last one.
    reflected = np.where(indices < old_length, np.abs(indices), 2 * old_length - 1 - indices)
    return Taps(reflected.clip(0, old_length - 1), weights.astype(np.float32))


def _cubic_kernel(distance: np.ndarray) -> np.ndarray:
    """The cubic convolution kernel with a = -1, for distances up to 2."""
    near = 1 - 2 * distance**2 + distance**3
    far = 4 - 8 * distance + 5 * distance**2 - distance**3
    return np.where(distance < 1, near, far)
