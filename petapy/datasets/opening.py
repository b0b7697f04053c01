"""What an `inputPath` can name."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from petapy.datasets import images, lists, tiff, video
from petapy.datasets.decoding import decoding
from petapy.datasets.framing import RawItem
from petapy.datasets.listings import Listing, found_files, listed_files
from petapy.datasets.pixels import Pixels, Size, to_features
from petapy.datasets.sources import (
    Source,
    array_source,
    image_array_source,
    image_picture,
)
from petapy.datasets.stacking import item_of_planes
from petapy.errors import DataError
from petapy.io.frames import LazyFrames
from petapy.io.pvp import PvpFile, read_pvp
from petapy.io.recording import HDF5_SUFFIXES, Recording, split_member
from petapy.modelfile.document import Document

log = logging.getLogger("petapy")

DATA_SET_SUFFIXES = HDF5_SUFFIXES | video.SUFFIXES | {".npy", ".npz"}


@dataclass
class ImageReader:
    """Reads the image files of one layer, with the options of `images.read_image`."""

    upright: bool
    fit: Callable[[Size], Size] | None = None
    _has_warned: bool = False

    def __call__(self, path: Path) -> Pixels:
        pixels = images.read_image(path, upright=self.upright, fit=self.fit)
        if pixels.is_first_of_several and not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s holds several pictures, and only the first of such a file is shown. "
                "To play them all, give a video, a TIFF stack or a folder of frames as inputPath",
                path,
            )
        return pixels


def image_source(input_path: str, document: Document, nf: int, read_image: ImageReader) -> Source:
    """A list, folder or pattern of images, a data set or video, a TIFF stack, or one image."""

    def read_file(path: Path) -> RawItem:
        return image_picture(read_image(path), nf)

    path, member = _locate(input_path, document)
    if found := _found_images(input_path, document):
        return found.source(read_file)
    if path.suffix.lower() == ".txt":
        return listed_files(path, document).source(read_file)
    if path.suffix.lower() in DATA_SET_SUFFIXES:
        return _data_set(path, member, nf, image_array_source, read_image.upright)
    if tiff.is_tiff(path):
        count, read_page = tiff.read_pages(path)
        return Source(count, lambda index: image_picture(read_page(index), nf), files=lambda: [path])
    path = path.absolute()
    return Source(1, lambda index: read_file(path), files=lambda: [path])


def collation_source(input_path: str, document: Document, nf: int, read_image: ImageReader) -> Source:
    """Each `nf` consecutive images of a list, folder or pattern are the grey features of one item."""
    path, _ = _locate(input_path, document)
    listing = _found_images(input_path, document) or listed_files(path, document)
    count, spare = divmod(len(listing.entries), nf)
    if count == 0:
        raise DataError(f"{input_path} has {spare} images, but one item needs nf = {nf}")

    def read(index: int) -> RawItem:
        paths = [listing.path(number) for number in range(index * nf, (index + 1) * nf)]
        planes = [to_features(pixels.samples, pixels.white, 1) for pixels in map(read_image, paths)]
        return item_of_planes(planes, paths.__getitem__)

    remark = (
        f"each item takes nf = {nf} images, which leaves out the last {spare} of {len(listing.entries):,}"
    )
    return Source(
        count,
        read,
        listing.entries[: count * nf : nf],
        files=listing.files,
        digest=listing.digest,
        describe=lambda index: f"Lines {index * nf + 1}-{(index + 1) * nf}, {input_path}",
        remarks=[*listing.remarks, remark] if spare else listing.remarks,
    )


def frame_source(input_path: str, document: Document, nf: int) -> Source:
    """The frames of one PVP file or data set."""
    return _data_set(*_locate(input_path, document), nf, array_source)


def pvp_list_source(input_path: str, document: Document, nf: int) -> Source:
    """The first frame of each PVP file in a list, folder or pattern."""
    path, _ = _locate(input_path, document)
    listing = found_files(input_path, document, {".pvp"}) or listed_files(path, document, comments=True)
    return listing.source(lambda path: _data_set(path, None, nf, array_source).read(0))


def _locate(input_path: str, document: Document) -> tuple[Path, str | None]:
    lists.refuse_url(input_path)
    file_name, member = split_member(input_path)
    return document.find(file_name), member


def _found_images(input_path: str, document: Document) -> Listing | None:
    return found_files(
        input_path, document, images.readable_suffixes(), images.PICTURE_SUFFIXES | video.SUFFIXES
    )


def _data_set(
    path: Path,
    member: str | None,
    nf: int,
    source_of_frames: Callable[[LazyFrames, int, str], Source],
    upright: bool = True,
) -> Source:
    with decoding(path, "file"):
        if path.suffix.lower() in video.SUFFIXES:
            frames, holder = video.read_video(path, upright=upright), path
        else:
            recording = _recording(path, member)
            # An HDF5 file may link to another, which holds the values.
            frames, holder = _activity(recording, path), recording.path
    source = source_of_frames(frames, nf, str(path))
    named = decoding(path, "file")
    together = source.read_together and named(source.read_together)
    return replace(source, read=named(source.read), read_together=together, files=lambda: {path, holder})


def _activity(recording: Recording | PvpFile, path: Path) -> LazyFrames:
    frames = recording.values
    if frames.ndim != 4:
        raise DataError(f"{path}: the file holds weights or random state, not activity")
    if len(frames) == 0:
        raise DataError(f"{path}: the file holds no frames")
    counted = recording.header.get("nBands", 0)
    if 0 < counted < len(frames):  # PetaVision shows only the frames that the header counts
        return frames.viewed((counted, *frames.shape[1:]))
    return frames


def _recording(path: Path, member: str | None) -> Recording | PvpFile:
    if path.suffix.lower() in HDF5_SUFFIXES:
        from petapy.io.hdf5 import read_hdf5

        return read_hdf5(path, member)
    if path.suffix.lower() == ".npz":
        raise DataError(f"{path}: an .npz archive cannot be streamed; `petapy convert` it to .h5 or .pvp")
    if path.suffix.lower() == ".npy":
        from petapy.io.numpy_files import read_npy

        return read_npy(path)
    return read_pvp(path)
