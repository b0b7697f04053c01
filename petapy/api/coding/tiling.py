"""Where the features lie on an image, for any patch and stride.

The engine takes strides that are powers of two, and patches centred on their cell. So a feature is padded with
zeros, and the odd factor of a stride is absorbed by folding blocks of pixels into channels.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

Pair = tuple[int, int]

# Frequencies sampled for each cell of a patch. With 4, the largest gain is missed by at most 27%.
_OVERSAMPLING = 4
# With this margin even that error leaves a step below 4/3 of 1/gain, the limit of stability.
_GAIN_MARGIN = 1.05


@dataclass(frozen=True)
class Axis:
    patch: int
    stride: int

    @property
    def overhang(self) -> int:
        """The feature at position i begins at pixel i * stride - overhang.

        An odd patch is centred on a pixel, as in PyTorch, unless that would leave the last pixels uncovered.
        """
        is_on_pixel = self.patch % 2 and self.patch >= 2 * self.stride - 1
        return self.patch // 2 if is_on_pixel else (self.patch - self.stride) // 2

    @property
    def step(self) -> int:
        """The stride in blocks: its largest factor that is a power of two."""
        return self.stride & -self.stride

    @property
    def block(self) -> int:
        return self.stride // self.step

    @cached_property
    def padded(self) -> int:
        """The smallest patch of the engine that holds the feature, in blocks."""
        sizes = itertools.count(self.step, max(self.step, 2))
        return next(size for size in sizes if 0 <= self._lead(size) <= size * self.block - self.patch)

    @property
    def window(self) -> slice:
        """The feature's pixels within that."""
        return slice(self._lead(self.padded), self._lead(self.padded) + self.patch)

    def _lead(self, size: int) -> int:
        return (size - self.step) // 2 * self.block - self.overhang


@dataclass(frozen=True)
class Tiling:
    y: Axis
    x: Axis

    def grid(self, size: Pair) -> Pair:
        """The rows and columns of the code of an image of that height and width."""
        return -(-size[0] // self.y.stride), -(-size[1] // self.x.stride)

    def covered(self, grid: Pair) -> Pair:
        """The largest image whose code has that many rows and columns."""
        return grid[0] * self.y.stride, grid[1] * self.x.stride

    def fold(self, pixels: np.ndarray) -> np.ndarray:
        count, height, width, _ = pixels.shape
        rows, columns = height // self.y.block, width // self.x.block
        blocks = pixels.reshape(count, rows, self.y.block, columns, self.x.block, -1)
        return blocks.swapaxes(2, 3).reshape(count, rows, columns, -1)

    def unfold(self, blocks: np.ndarray) -> np.ndarray:
        count, rows, columns, _ = blocks.shape
        pixels = blocks.reshape(count, rows, columns, self.y.block, self.x.block, -1).swapaxes(2, 3)
        return pixels.reshape(count, rows * self.y.block, columns * self.x.block, -1)

    def to_weights(self, features: np.ndarray) -> np.ndarray:
        size = self.y.padded * self.y.block, self.x.padded * self.x.block
        padded = np.zeros((len(features), *size, features.shape[3]), np.float32)
        padded[:, self.y.window, self.x.window] = features
        return self.fold(padded)

    def to_features(self, weights: np.ndarray) -> np.ndarray:
        return self.unfold(weights)[:, self.y.window, self.x.window]

    def largest_gain(self, features: np.ndarray) -> float:
        """The largest eigenvalue of reconstructing and projecting back, whatever the image's size.

        From cell to cell the dictionary is a plain convolution, so each spatial frequency has a small matrix.
        """
        from scipy import fft

        count, height, width, _ = features.shape
        rows, columns = self.grid((height, width))
        padding = np.subtract(self.covered((rows, columns)), (height, width))
        padded = np.pad(features.astype(np.float32), [(0, 0), (0, padding[0]), (0, padding[1]), (0, 0)])
        cells = padded.reshape(count, rows, self.y.stride, columns, self.x.stride, -1)
        taps = cells.transpose(1, 3, 0, 2, 4, 5).reshape(rows, columns, count, -1)
        matrices = fft.rfft2(taps, (_OVERSAMPLING * rows, _OVERSAMPLING * columns), axes=(0, 1))
        adjoints = matrices.conj().swapaxes(2, 3)
        grams = matrices @ adjoints if count < taps.shape[3] else adjoints @ matrices
        return _GAIN_MARGIN * float(np.linalg.eigvalsh(grams).max())
