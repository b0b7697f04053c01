"""A decoded picture, and what is done to it whatever its format."""

import warnings
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from petapy.errors import DataError

MAX_PIXELS = 150_000_000
LUMINANCE = np.array([0.30, 0.59, 0.11], np.float32)
# Cheap averaging of whole blocks stops at this many times the final size, which leaves little trace.
COARSE_MARGIN = 3

# Height and width.
Size = tuple[int, ...]


@dataclass(frozen=True)
class Pixels:
    """`samples` is (y, x, channel): grey, grey and alpha, RGB or RGBA. `white` is the sample that means 1."""

    samples: np.ndarray
    white: float
    is_first_of_several: bool = False

    @classmethod
    def of(cls, samples: np.ndarray, white: float | None = None) -> "Pixels":
        """By default, unsigned samples of 8 or 16 bits span their range, and others are taken as they are."""
        if white is None:
            white = np.iinfo(samples.dtype).max if samples.dtype.name in ("uint8", "uint16") else 1
        return cls(np.atleast_3d(samples), white)

    @classmethod
    def of_inks(cls, samples: np.ndarray, full: float) -> "Pixels":
        """From cyan, magenta, yellow and black, with or without alpha after them."""
        values = samples.astype(np.float32) / np.float32(full)
        colour = (1 - values[..., :3]) * (1 - values[..., 3:4])
        return cls(np.concatenate([colour, values[..., 4:5]], axis=2), 1)

    @classmethod
    def of_pillow(cls, image: Any) -> "Pixels":
        if image.mode in ("1", "L", "LA", "RGB", "RGBA", "F", "I;16") and "transparency" not in image.info:
            return cls.of(np.asarray(image))
        return cls.of(np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB")))


def unmultiplied(samples: np.ndarray, white: float) -> np.ndarray:
    """The plain colours, if they were stored times their alpha."""
    samples = samples.astype(np.float32)
    colour, alpha = samples[..., :-1], samples[..., -1:] / np.float32(white)
    np.divide(colour, alpha, out=colour, where=alpha > 0)
    return samples


class Turn(NamedTuple):
    """What sets a stored picture upright. The flips come after the transposition."""

    transposes: bool = False
    flips_y: bool = False
    flips_x: bool = False

    @classmethod
    def of_tag(cls, orientation: Any) -> "Turn":
        """By the orientation tag of TIFF and EXIF. Cameras write 0 if they do not know."""
        if orientation not in range(1, 9):
            return cls()
        return cls(orientation >= 5, orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7))

    def size(self, size: Size) -> Size:
        return size[::-1] if self.transposes else size

    def apply(self, samples: np.ndarray) -> np.ndarray:
        samples = samples.swapaxes(0, 1) if self.transposes else samples
        return samples[:: -1 if self.flips_y else 1, :: -1 if self.flips_x else 1]


@cache
def pillow() -> ModuleType:
    from PIL import Image

    # MAX_PIXELS takes the place of this warning, which starts at a lower size.
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    return Image


def too_large(path: Path) -> DataError:
    return DataError(f"{path}: the picture is larger than the limit of {MAX_PIXELS:,} pixels")


def check_size(path: Path, height: int, width: int) -> None:
    """Call it before decoding: a small file can claim any size."""
    if height * width > MAX_PIXELS:
        raise too_large(path)


def to_features(samples: np.ndarray, white: float, nf: int) -> np.ndarray:
    """Turn samples into `nf` float32 features: grey, grey and alpha, RGB or RGBA."""
    values = samples.astype(np.float32)
    values /= np.float32(white)
    channels = values.shape[2]
    if channels == nf:
        return values
    colour = values[..., : 3 if channels >= 3 else 1]
    features = np.ones((*values.shape[:2], nf), np.float32)
    if nf >= 3:
        features[..., :3] = colour
    else:
        features[..., 0] = (colour * LUMINANCE).sum(axis=2) if channels >= 3 else colour[..., 0]
    if nf % 2 == 0 and channels % 2 == 0:
        features[..., -1] = values[..., -1]
    return features


def shrunk(samples: np.ndarray, size: Size, box: tuple[float, ...] | None = None) -> np.ndarray:
    """Resample (y, x, channel) with a cubic filter as wide as the new cells, so that every sample counts.

    `box` is the left, top, right and bottom of the picture within the samples, if it does not fill them.
    """
    if not box and all(old >= 2 * COARSE_MARGIN * new for old, new in zip(samples.shape, size, strict=False)):
        samples = _block_means(samples, tuple(COARSE_MARGIN * new for new in size))
    result = np.empty((*size, samples.shape[2]), np.float32)
    for channel in range(samples.shape[2]):
        plane = pillow().fromarray(samples[..., channel].astype(np.float32, order="C"))
        result[..., channel] = plane.resize(size[::-1], pillow().Resampling.BICUBIC, box)
    return result


def _block_means(samples: np.ndarray, size: Size) -> np.ndarray:
    """Of blocks of nearly equal size. It is several times faster to go through a turned picture as it is stored."""
    if abs(samples.strides[0]) < abs(samples.strides[1]):
        return _block_means(samples.swapaxes(0, 1), size[::-1]).swapaxes(0, 1)
    rows, columns = (
        np.linspace(0, samples.shape[axis], size[axis] + 1).round().astype(int) for axis in (0, 1)
    )
    way, exact = -1 if samples.strides[1] < 0 else 1, np.uint32 if samples.dtype == np.uint8 else np.float64
    strips = np.stack([samples[top:bottom, ::way].sum(axis=0, dtype=exact) for top, bottom in pairwise(rows)])
    sums = np.add.reduceat(strips[:, ::way], columns[:-1], axis=1, dtype=exact)
    return sums / np.outer(np.diff(rows), np.diff(columns))[..., np.newaxis]
