"""What an `inputPath` can name. Opening a source finds its items, and reads none of them."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from petapy.errors import DataError
from petapy.io import images, lists, video
from petapy.io.decoding import decoding
from petapy.io.frames import LazyFrames
from petapy.io.pvp import PvpFile, read_pvp
from petapy.io.recording import HDF5_SUFFIXES, Recording, split_member
from petapy.layers.inputs.framing import Picture
from petapy.params.document import Document

DATA_SET_SUFFIXES = HDF5_SUFFIXES | video.SUFFIXES | {".npy"}


class Fingerprint(NamedTuple):
    """What a checkpoint keeps of a source, so that a restart can tell whether it is still the same."""

    items: int
    digest: int


@dataclass(frozen=True)
class Source:
    """`count` items. If each is a file of its own, `entries` has their paths as the user wrote them."""

    count: int
    read: Callable[[int], Picture]
    entries: Sequence[str] = ()
    # Whether items may be read ahead and remembered. A Python program may change the data that it feeds.
    is_constant: bool = True
    # Whether items can only be read in order.
    is_stream: bool = False
    # Every file that may be read. They need not all exist.
    files: Callable[[], Iterable[Path]] = tuple
    # The start of every entry, if it only says where the folder stands.
    prefix: str = ""

    @cached_property
    def fingerprint(self) -> Fingerprint:
        names = "\0".join(entry.removeprefix(self.prefix) for entry in self.entries)
        digest = hashlib.blake2b(names.encode(errors="surrogateescape"), digest_size=7).digest()
        return Fingerprint(self.count, int.from_bytes(digest))


def image_source(input_path: str, document: Document, nf: int) -> Source:
    """A list, folder or pattern of images, a data set or video, or one image."""

    def read_file(path: Path) -> Picture:
        return _image_picture(images.read_image(path), nf)

    path, member = _locate(input_path, document)
    if found := _found_files(input_path, path, document, images.SUFFIXES, read_file):
        return found
    if path.suffix.lower() == ".txt":
        return _listed_files(path, lists.read_list(path), document, read_file)
    if path.suffix.lower() in DATA_SET_SUFFIXES:
        return _data_set(path, member, nf, image_array_source)
    return Source(1, lambda index: read_file(path), files=lambda: [path])


def frame_source(input_path: str, document: Document, nf: int) -> Source:
    """The frames of one PVP file or data set."""
    path, member = _locate(input_path, document)
    return _data_set(path, member, nf, array_source)


def pvp_list_source(input_path: str, document: Document, nf: int) -> Source:
    """The first frame of each PVP file in a list, folder or pattern."""

    def read_file(path: Path) -> Picture:
        return _data_set(path, None, nf, array_source).read(0)

    path, _ = _locate(input_path, document)
    found = _found_files(input_path, path, document, {".pvp"}, read_file)
    return found or _listed_files(path, lists.read_list(path, comments=True), document, read_file)


def array_source(frames: LazyFrames, nf: int, origin: str) -> Source:
    """Frames of (y, x, f) whose values are taken as they are."""
    if frames.shape[3] != nf:
        raise DataError(f"{origin}: the frames have {frames.shape[3]} features, but the layer has nf = {nf}")
    return Source(len(frames), lambda index: Picture(frames[index], partial(np.asarray, dtype=np.float32)))


def image_array_source(frames: LazyFrames, nf: int, origin: str) -> Source:
    """Frames of (y, x, channel) that are treated like decoded image files."""
    if frames.shape[3] > 4:
        raise DataError(f"{origin}: images must be (n, y, x, up to 4 channels), not {frames.shape}")
    return Source(len(frames), lambda index: _image_picture(images.Pixels.of(frames[index]), nf))


def _image_picture(pixels: images.Pixels, nf: int) -> Picture:
    return Picture(pixels.samples, partial(images.to_features, white=pixels.white, nf=nf))


def _locate(input_path: str, document: Document) -> tuple[Path, str | None]:
    lists.refuse_url(input_path)
    file_name, member = split_member(input_path)
    return document.find(file_name), member


def _listed_files(
    list_path: Path, entries: list[str], document: Document, read_file: Callable[[Path], Picture]
) -> Source:
    folders = list(dict.fromkeys(folder.absolute() for folder in document.search_folders(list_path.parent)))

    def candidates(entry: str) -> list[Path]:
        entry = os.path.expanduser(entry)
        return [Path(entry)] if os.path.isabs(entry) else [folder / entry for folder in folders]

    def files() -> Iterator[Path]:
        yield list_path
        for entry in entries:
            yield from candidates(entry)

    def read(index: int) -> Picture:
        path = next(filter(os.path.exists, candidates(entries[index])), None)
        if path is None:
            places = " or ".join(map(str, candidates(entries[index])))
            raise DataError(f"{list_path} lists {entries[index]}, but there is no file {places}")
        return read_file(path)

    return Source(len(entries), read, entries, files=files)


def _found_files(
    input_path: str,
    path: Path,
    document: Document,
    suffixes: Collection[str],
    read_file: Callable[[Path], Picture],
) -> Source | None:
    """The files in a folder or of a pattern, or None if `input_path` is neither."""
    if not path.is_dir() and (path.exists() or not lists.is_pattern(input_path)):
        return None
    pattern = lists.folder_pattern(input_path) if path.is_dir() else input_path
    roots = [folder.absolute() for folder in document.search_folders()]
    for root in roots:
        if entries := lists.matching_files(pattern, root, suffixes):
            break
    else:
        raise DataError(f"{input_path} has no files that end in {', '.join(sorted(suffixes))}")
    return Source(
        len(entries),
        lambda index: read_file(root / entries[index]),
        entries,
        files=lambda: (root / entry for entry in entries),
        prefix=lists.shared_folder(entries),
    )


def _data_set(
    path: Path, member: str | None, nf: int, source_of_frames: Callable[[LazyFrames, int, str], Source]
) -> Source:
    with decoding(path, "file"):
        source = source_of_frames(_frames(path, member), nf, str(path))
    return replace(source, read=decoding(path, "file")(source.read), files=lambda: [path])


def _frames(path: Path, member: str | None) -> LazyFrames:
    if path.suffix.lower() in video.SUFFIXES:
        frames = video.read_video(path)
    else:
        recording = _recording(path, member)
        frames = recording.values
        if frames.ndim != 4:
            raise DataError(f"{path}: the file holds weights or random state, not activity")
        counted = recording.header.get("nBands", 0)
        if 0 < counted < len(frames):  # PetaVision shows only the frames that the header counts
            frames = LazyFrames((counted, *frames.shape[1:]), frames.dtype, frames.__getitem__)
    if len(frames) == 0:
        raise DataError(f"{path}: the file holds no frames")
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
