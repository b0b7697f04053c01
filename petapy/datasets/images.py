"""Decode image files, keeping every bit of their samples."""

import logging
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from petapy.datasets import tiff
from petapy.datasets.decoding import decoding
from petapy.datasets.deep_formats import with_every_bit
from petapy.datasets.pixels import COARSE_MARGIN, Pixels, Size, Turn, check_size, pillow, shrunk, too_large
from petapy.errors import DataError

# By Pillow's names. It knows further formats, but starts other programs for some, and misreads others.
_SUFFIXES_OF = {
    "PNG": ".png .apng",
    "JPEG": ".jpg .jpeg .jpe .jfif .jif .mpo",
    "TIFF": ".tif .tiff .btf",
    "PPM": ".pbm .pgm .ppm .pnm .pfm",
    "JPEG2000": ".jp2 .j2k .j2c .jpc .jpf .jpx",
    "AVIF": ".avif",
    "HEIF": ".heic .heif .hif",
    "WEBP": ".webp",
    "GIF": ".gif",
    "BMP": ".bmp",
    "DIB": ".dib",
    "PSD": ".psd",
    "QOI": ".qoi",
    "DDS": ".dds",
    "SGI": ".sgi .rgb .rgba .bw",
    "SUN": ".ras",
    "XBM": ".xbm",
    "XPM": ".xpm",
    "PCX": ".pcx",
    "ICO": ".ico",
    "TGA": ".tga",
}
HEIF_SUFFIXES = frozenset(_SUFFIXES_OF["HEIF"].split())
HEIF_ADVICE = "HEIC files need a plugin: pip install pillow-heif"
# Pictures that nothing here decodes. Most are cameras' raw files.
_FOREIGN_SUFFIXES = """.cr2 .cr3 .crw .nef .nrw .arw .dng .orf .raf .rw2 .pef .srw .raw
    .jxl .jxr .exr .hdr .pam .svg .eps .xcf .dcm .fits .fit"""
PICTURE_SUFFIXES = frozenset(" ".join([*_SUFFIXES_OF.values(), _FOREIGN_SUFFIXES]).split())
# In other formats, further pictures are layers, previews or depth maps.
_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
_ORIENTATION_TAG = 274

# Otherwise libpng's remarks on colour profiles, which play no part here, would be printed for each file.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


@cache
def _installed_formats() -> list[str]:
    from PIL import features

    installed = {"AVIF": features.check("avif"), "HEIF": find_spec("pillow_heif")}
    if installed["HEIF"]:
        import_module("pillow_heif").register_heif_opener()
    return [name for name in _SUFFIXES_OF if installed.get(name, True)]


def readable_suffixes() -> frozenset[str]:
    return frozenset(" ".join(_SUFFIXES_OF[name] for name in _installed_formats()).split())


def read_image(path: Path, *, upright: bool = True, fit: Callable[[Size], Size] | None = None) -> Pixels:
    """Decode the first picture of a file, whose format is recognised by its content.

    `fit` gives the size to which the caller will shrink a picture. A large JPEG comes at that size already.
    """
    with decoding(path, "image"):
        if tiff.is_tiff(path):
            return tiff.read_first_page(path)
        with _opened(path) as image:
            check_size(path, image.height, image.width)
            turn = _turn(image) if upright else Turn()
            is_animated = image.format in _ANIMATED_FORMATS and image.is_animated
            if fit and image.format in ("JPEG", "MPO"):
                pixels = _reduced_jpeg(image, turn.size(fit(turn.size((image.height, image.width)))))
            else:
                pixels = with_every_bit(image, path)
        return replace(pixels, samples=turn.apply(pixels.samples), is_first_of_several=is_animated)


def _opened(path: Path) -> Any:
    try:
        return pillow().open(path, formats=_installed_formats())
    except pillow().DecompressionBombError:
        raise too_large(path) from None
    except pillow().UnidentifiedImageError:
        lacks_plugin = path.suffix.lower() in HEIF_SUFFIXES - readable_suffixes()
        unknown = "damaged, or not an image of a kind that petapy reads, such as PNG, JPEG or TIFF"
        raise DataError(f"{path}: {HEIF_ADVICE if lacks_plugin else unknown}") from None


def _turn(image: Any) -> Turn:
    # To look for EXIF data after a PNG file's pixels, where they do not belong, Pillow would decode those.
    if image.format != "PNG" or "exif" in image.info:
        with suppress(
            SyntaxError, struct.error
        ):  # damaged EXIF data say nothing, and the picture is still good
            return Turn.of_tag(image.getexif().get(_ORIENTATION_TAG))
    return Turn()


def _reduced_jpeg(image: Any, size: Size) -> Pixels:
    """The decoder can leave out the fine detail, and give a half, a quarter or an eighth of each length."""
    full_size = image.size
    _, box = image.draft(None, (COARSE_MARGIN * size[1], COARSE_MARGIN * size[0]))
    pixels = Pixels.of_pillow(image)
    return pixels if image.size == full_size else replace(pixels, samples=shrunk(pixels.samples, size, box))
