"""Decode image files, keeping every bit of their samples."""

import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from petapy.errors import DataError
from petapy.io.decoding import decoding

MAX_PIXELS = 150_000_000
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "PSD", "TGA")
SUFFIXES = frozenset(
    {
        ".png",
        ".jpg",
        ".jpeg",
        ".bmp",
        ".gif",
        ".pbm",
        ".pgm",
        ".ppm",
        ".pnm",
        ".tif",
        ".tiff",
        ".webp",
        ".tga",
    }
)
LUMINANCE = np.array([0.30, 0.59, 0.11], np.float32)

TIFF_BITS, TIFF_PHOTOMETRIC, TIFF_PLANAR, TIFF_SAMPLE_FORMAT = 258, 262, 284, 339
TIFF_WHITE_IS_ZERO, TIFF_SEPARATE_PLANES, TIFF_UNSIGNED = 0, 2, 1


@dataclass(frozen=True)
class Pixels:
    """`samples` is (y, x, channel): grey, grey and alpha, RGB or RGBA. `white` is the sample that means 1."""

    samples: np.ndarray
    white: float

    @classmethod
    def of(cls, samples: np.ndarray, white: float | None = None) -> "Pixels":
        """By default, unsigned samples of 8 or 16 bits span their range, and others are taken as they are."""
        if white is None:
            white = np.iinfo(samples.dtype).max if samples.dtype.name in ("uint8", "uint16") else 1
        return cls(np.atleast_3d(samples), white)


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


def read_image(path: Path) -> Pixels:
    """Decode the first picture of a file, whose format is recognised by its content."""
    pillow = _pillow()
    with decoding(path, "image"):
        try:
            with pillow.open(path, formats=FORMATS) as image:
                if image.width * image.height <= MAX_PIXELS:
                    return _decode(image, path)
        except pillow.DecompressionBombError:
            pass
        except pillow.UnidentifiedImageError:
            raise DataError(
                f"{path}: damaged, or not an image of a kind that petapy reads ({', '.join(FORMATS)})"
            ) from None
    raise DataError(f"{path}: the image is larger than the limit of {MAX_PIXELS:,} pixels")


@cache
def _pillow() -> ModuleType:
    from PIL import Image

    # MAX_PIXELS takes the place of this warning, which starts at a lower size.
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    return Image


def _decode(image: Any, path: Path) -> Pixels:
    """Pillow narrows colour samples to 8 bits, so files that have more go another way."""
    if image.format == "PNG" and (";16" in str(image.tile[0][3]) or _has_colour_key(image)):
        import imagecodecs

        return Pixels.of(imagecodecs.png_decode(path.read_bytes()))
    if image.format == "TIFF" and max(image.tag_v2.get(TIFF_BITS, (1,))) > 8:
        return _deep_tiff(image, path)
    if image.format == "PPM" and image.mode == "I":
        return Pixels.of(np.asarray(image), white=2**16 - 1)
    if image.format == "PPM" and image.mode == "RGB" and image.tile[0][0] == "ppm":
        _, _, start, (_, white) = image.tile[0]
        dtype = ">u2" if white > 255 else "u1"
        samples = np.fromfile(path, dtype, count=3 * image.width * image.height, offset=start)
        return Pixels.of(samples.reshape(image.height, image.width, 3), white)
    if image.mode in ("1", "L", "LA", "RGB", "RGBA", "F") and "transparency" not in image.info:
        return Pixels.of(np.asarray(image))
    return Pixels.of(np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB")))


def _has_colour_key(image: Any) -> bool:
    return "transparency" in image.info and image.mode != "P"


def _deep_tiff(image: Any, path: Path) -> Pixels:
    tags = image.tag_v2
    if image.mode in ("RGB", "RGBA"):
        import imagecodecs

        samples = imagecodecs.tiff_decode(path.read_bytes(), index=0)
        if tags.get(TIFF_PLANAR) == TIFF_SEPARATE_PLANES:
            samples = np.moveaxis(samples, 0, 2)
        return Pixels.of(samples[..., : len(image.mode)])
    samples = np.asarray(image)
    if samples.ndim == 3 or tags.get(TIFF_SAMPLE_FORMAT, (TIFF_UNSIGNED,))[0] != TIFF_UNSIGNED:
        return Pixels.of(samples if samples.ndim == 2 else np.asarray(image.convert("RGB")))
    white = 2 ** max(tags[TIFF_BITS]) - 1
    samples = samples.astype(np.uint32)
    return Pixels.of(white - samples if tags.get(TIFF_PHOTOMETRIC) == TIFF_WHITE_IS_ZERO else samples, white)
