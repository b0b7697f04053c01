"""Read HDF5 files lazily: petapy's own, and plain data sets."""

import math
import os
import posixpath
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from petapy.errors import DataError
from petapy.io.frames import LazyFrames
from petapy.io.hdf5.layout import frame_dtype, is_ours, read_frames, read_listed
from petapy.io.hdf5.transactions import read_consistently
from petapy.io.recording import Recording, choose_member, size_fields

# Small frames are read in blocks of about this many values, since opening the file takes longer than that.
BLOCK_VALUES = 2**15
# As in the HDF5 library.
MOST_LINKS = 16


def hdf5_names(path: str | os.PathLike[str]) -> list[str]:
    """The layers and connections in a file of petapy's; in any other file, the arrays of frames."""
    return read_consistently(Path(path), lambda hdf5: _names(hdf5, Path(path)))


def hdf5_model(path: str | os.PathLike[str]) -> str:
    """The text of the model whose run wrote the file, if any did."""
    return read_consistently(Path(path), lambda hdf5: str(hdf5.attrs.get("model", "")))


def read_hdf5(path: str | os.PathLike[str], name: str | None = None) -> Recording:
    """Open one of `hdf5_names(path)`, or a link to one. The only one in a file need not be named."""
    return _open(Path(path), name, MOST_LINKS)


def _open(path: Path, name: str | None, links_left: int) -> Recording:
    def describe(hdf5: Any) -> Recording:
        if is_ours(hdf5, path):
            member = choose_member(path, name, list(hdf5))
            return _recording(path, member, hdf5[member])
        member = name or choose_member(path, None, _names(hdf5, path))
        if link := _first_link(hdf5, member):
            if not links_left:
                raise DataError(f"{path}: the links from {member} go round in a circle")
            file_name, target = link
            return _open(path.parent / file_name if file_name else path, target, links_left - 1)
        if not _holds_frames(hdf5.get(member)):
            choose_member(path, member, _names(hdf5, path))
        return _plain_data_set(path, member, hdf5[member])

    return read_consistently(path, describe)


def _first_link(hdf5: Any, name: str) -> tuple[str | None, str] | None:
    """The other file, if any, and the name to which the first link within a name leads.

    The library cannot be left to follow them: given a file object, it looks for other files in that one.
    """
    import h5py

    parts = name.strip("/").split("/")
    for depth in range(1, len(parts) + 1):
        link = hdf5.get("/".join(parts[:depth]), getlink=True)
        if isinstance(link, h5py.SoftLink | h5py.ExternalLink):
            file_name = getattr(link, "filename", None)
            group = [] if file_name else parts[: depth - 1]
            return file_name, posixpath.join("/", *group, link.path, *parts[depth:]).strip("/")
    return None


def _holds_frames(member: Any) -> bool:
    return getattr(member, "ndim", 0) >= 2


def _names(hdf5: Any, path: Path) -> list[str]:
    if is_ours(hdf5, path):
        return list(hdf5)
    names: list[str] = []
    hdf5.visit(names.append)
    return [name for name in names if _holds_frames(hdf5[name])] or _external_links(hdf5)


def _external_links(hdf5: Any) -> list[str]:
    import h5py

    return [name for name in hdf5 if isinstance(hdf5.get(name, getlink=True), h5py.ExternalLink)]


def _recording(path: Path, name: str, group: Any) -> Recording:
    frame_shape = tuple(group.attrs["frame_shape"].tolist())
    times = group["times"][:]
    values = _in_blocks(path, name, (len(times), *frame_shape), frame_dtype(frame_shape), read_frames)
    header = size_fields(frame_shape, group.attrs.get("grid"), group.attrs.get("margin", (0, 0)))
    recording, absolute = Recording(path, group.attrs["kind"], times, values, header, name), path.absolute()

    def read(part: Callable[[Any], Any]) -> Any:
        return read_consistently(absolute, lambda hdf5: part(hdf5[name]))

    if recording.kind != "sparse":
        return recording
    return replace(
        recording,
        entry_counts=lambda: read(lambda group: np.diff(group["indptr"][: len(times) + 1])),
        sparse_frames=lambda frames: read(lambda group: read_listed(group, frames)),
    )


def _plain_data_set(path: Path, name: str, dataset: Any) -> Recording:
    if dataset.is_virtual:
        raise DataError(f"{path}: {name} is a virtual data set; name the file that holds the values")
    values = _in_blocks(path, name, dataset.shape, dataset.dtype, lambda rows, start, stop: rows[start:stop])
    return Recording.of_array(path, values)


def _in_blocks(
    path: Path,
    name: str,
    shape: tuple[int, ...],
    dtype: np.dtype,
    read: Callable[[Any, int, int], np.ndarray],
) -> LazyFrames:
    path = path.absolute()
    block_length = max(BLOCK_VALUES // max(math.prod(shape[1:]), 1), 1)

    @lru_cache(maxsize=1)
    def read_block(start: int) -> np.ndarray:
        return read_consistently(path, lambda hdf5: read(hdf5[name], start, start + block_length))

    def read_frame(number: int) -> np.ndarray:
        block = read_block(number - number % block_length)
        if number % block_length >= len(block):
            raise DataError(f"{path}: frame {number} of {name} is no longer in the file")
        return block[number % block_length].copy()

    return LazyFrames(shape, dtype, read_frame)
