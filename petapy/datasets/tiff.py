"""The pages of a TIFF file, upright and in any depth, sign and byte order."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from petapy.datasets.decoding import decoding
from petapy.datasets.pixels import Pixels, Turn, check_size, pillow, unmultiplied
from petapy.errors import DataError

# Both byte orders, of classic TIFF and of BigTIFF.
_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Values of the tags PhotometricInterpretation and ExtraSamples.
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _CMYK = 0, 1, 2, 5
_NOT_ALPHA, _PREMULTIPLIED_ALPHA = 0, 1


def is_tiff(path: Path) -> bool:
    with decoding(path, "image"), path.open("rb") as file:
        return file.read(4) in _SIGNATURES


def read_first_page(path: Path) -> Pixels:
    with decoding(path, "image"), _opened(path) as file:
        first, *others = islice(_pictures(file, path), 2)
        return replace(_decode(first, path), is_first_of_several=bool(others))


def read_pages(path: Path) -> tuple[int, Callable[[int], Pixels]]:
    """The number of pages, and a function that reads one. The file is not kept open."""
    import tifffile

    path = path.absolute()
    with decoding(path, "image"), _opened(path) as file:
        places = [(page.offset, page.index) for page in _pictures(file, path)]
        # A large stack of ImageJ's describes only its first page. The samples of the others follow.
        is_bare = len(places) == 1 and file.series[0].is_truncated
        count = file.series[0].size // file.pages.first.size if is_bare else len(places)

    def read(number: int) -> Pixels:
        with decoding(path, "image"), _opened(path) as file:
            if is_bare:
                page = file.pages.first
                stack = tifffile.memmap(path, mode="r").reshape(count, *page.shaped)
                return _pixels(page, np.array(stack[number]), path)
            offset, index = places[number]
            # Asking for a page by its number would read the descriptions of all before it.
            file.filehandle.seek(offset)
            return _decode(tifffile.TiffPage(file, index), path)

    return count, read


def _opened(path: Path) -> Any:
    import tifffile

    return tifffile.TiffFile(path)


def _pictures(file: Any, path: Path) -> Iterator[Any]:
    """The pages that are neither previews nor masks."""
    pages = (page.aspage() for page in file.pages)
    pictures = (page for page in pages if not (page.is_reduced or page.is_mask))
    if (first := next(pictures, None)) is None:
        raise DataError(f"{path}: damaged, or it holds only previews, as a camera's raw file does")
    yield first
    yield from pictures


def _decode(page: Any, path: Path) -> Pixels:
    check_size(path, page.imagedepth * page.imagelength, page.imagewidth)
    if max(np.add(page.dataoffsets, page.databytecounts)) > page.parent.filehandle.size:
        raise DataError(f"{path}: the file is cut short")
    if page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _CMYK) and page.bitspersample != 1:
        return _pixels(page, page.asarray(squeeze=False, maxworkers=1), path)
    # Pillow knows the fax codes and the other colour spaces, and turns the page itself.
    with path.open("rb") as file, pillow().open(file, formats=["TIFF"]) as image:
        image.seek(page.index)
        return Pixels.of_pillow(image)


def _pixels(page: Any, samples: np.ndarray, path: Path) -> Pixels:
    """`samples` is (plane, depth, y, x, channel). A page has either planes or channels."""
    samples = np.concatenate(samples[:, 0], axis=2)
    extra = page.extrasamples[0] if page.extrasamples else None
    if colours := {_RGB: 3, _CMYK: 4}.get(page.photometric):
        samples = samples[..., : colours if extra == _NOT_ALPHA else colours + 1]
    is_inked = page.photometric == _CMYK
    fits = page.samplesperpixel - len(page.extrasamples) == 4 if is_inked else samples.shape[2] <= 4
    if not fits or page.imagedepth > 1 or samples.dtype.kind == "c":
        raise DataError(
            f"{path}: a page of {page.shape} {samples.dtype} is no picture of up to 4 real channels; "
            "save it as a .npy file for a PvpLayer"
        )
    # Samples of unequal depths, as in 5-6-5 colour, have been scaled to their type's range.
    bits = page.bitspersample if isinstance(page.bitspersample, int) else 8 * samples.itemsize
    white = 2**bits - 1 if samples.dtype.kind == "u" else 1
    if page.photometric == _WHITE_IS_ZERO and samples.dtype.kind == "u":
        samples[..., 0] = white - samples[..., 0]
    if extra == _PREMULTIPLIED_ALPHA:
        samples = unmultiplied(samples, white)
    samples = Turn.of_tag(page.tags.valueof("Orientation")).apply(samples)
    return Pixels.of_inks(samples, white) if is_inked else Pixels(samples, white)
