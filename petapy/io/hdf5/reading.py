"""Read HDF5 files lazily: petapy's own, and plain data sets."""

import math
import os
import posixpath
from collections.abc import Callable
from itertools import starmap, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from petapy.errors import DataError
from petapy.io.frames import LazyFrames, ReadSpan, frames_per_block
from petapy.io.hdf5.layout import frame_dtype, is_ours, read_listed
from petapy.io.hdf5.transactions import ConsistentReader, PatchedFile, read_consistently
from petapy.io.recording import Recording, choose_member, size_fields
from petapy.io.sparse_frames import SparseFrames

AHEAD_VALUES = 2**15
MOST_BLOCK_BYTES = 2**26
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
    frame_shape, kind, times = (
        tuple(group.attrs["frame_shape"].tolist()),
        group.attrs["kind"],
        group["times"][:],
    )
    shape, dtype = (len(times), *frame_shape), frame_dtype(frame_shape)
    header = size_fields(frame_shape, group.attrs.get("grid"), group.attrs.get("margin", (0, 0)))
    if kind != "sparse":
        return Recording(
            path, kind, times, _rows(path, f"{name}/values", group["values"], shape), header, name
        )
    reader = ConsistentReader(path.absolute(), lambda hdf5, file: dict(hdf5[name]))

    def entry_counts() -> np.ndarray:
        return reader(lambda lists: np.diff(lists["indptr"][: len(times) + 1]))

    def sparse_frames(frames: range) -> SparseFrames:
        return reader(lambda lists: read_listed(lists, frames))

    spans = _Spans(
        path, name, shape, reader, lambda lists, *span: read_listed(lists, range(*span)).dense(frame_shape)
    )
    return Recording(path, kind, times, spans.frames(dtype), header, name, entry_counts, sparse_frames)


def _plain_data_set(path: Path, name: str, dataset: Any) -> Recording:
    if dataset.is_virtual:
        raise DataError(f"{path}: {name} is a virtual data set; name the file that holds the values")
    return Recording.of_array(path, _rows(path, name, dataset, dataset.shape))


def _rows(path: Path, name: str, dataset: Any, shape: tuple[int, ...]) -> LazyFrames:
    """A block holds whole chunks if it can, since each is unpacked as a whole."""
    reader = ConsistentReader(path.absolute(), lambda hdf5, file: _row_reader(hdf5[name], file))
    frame_bytes = max(math.prod(shape[1:]) * dataset.dtype.itemsize, 1)
    chunk = min(dataset.chunks[0] if dataset.chunks else 1, max(MOST_BLOCK_BYTES // frame_bytes, 1))
    spans = _Spans(path, name, shape, reader, lambda read, start, stop: read(start, stop))
    return spans.frames(dataset.dtype, max(frames_per_block(frame_bytes) // chunk, 1) * chunk)


def _row_reader(dataset: Any, file: PatchedFile) -> ReadSpan:
    """Plain numbers that lie in one piece are read without the library, which takes three times as long."""
    import h5py

    offset, dtype, (count, *shape) = dataset.id.get_offset(), dataset.dtype, dataset.shape
    is_plain = dtype.kind in "iuf" and dataset.id.get_type() == h5py.h5t.py_create(dtype)
    # With a user block, a data set that was never written has an offset all the same.
    if offset is None or not is_plain or not dataset.id.get_storage_size():
        return lambda start, stop: dataset[start:stop]

    def read(start: int, stop: int) -> np.ndarray:
        rows = np.empty((len(range(count)[start:stop]), *shape), dtype)
        file.seek(offset + start * math.prod(shape) * dtype.itemsize)
        file.readinto(rows.reshape(-1).view(np.uint8))
        return rows

    return read


class _Spans:
    """Reads ahead where small frames are asked for in order, since each call of the library takes its time."""

    def __init__(
        self,
        path: Path,
        name: str,
        shape: tuple[int, ...],
        reader: ConsistentReader,
        read: Callable[[Any, int, int], np.ndarray],
    ) -> None:
        self._path, self._name, self._shape, self._reader, self._read = (
            path.absolute(),
            name,
            shape,
            reader,
            read,
        )
        self._length = AHEAD_VALUES // max(math.prod(shape[1:]), 1)
        self._ahead: tuple[int, np.ndarray] = 0, np.empty(0)
        self._next = -1

    def frames(self, dtype: np.dtype, block_length: int | None = None) -> LazyFrames:
        return LazyFrames(
            self._shape, dtype, lambda *span: self._several([span])[0], block_length, self._several
        )

    def _several(self, spans: list[Any]) -> list[np.ndarray]:
        found = list(takewhile(lambda frames: frames is not None, starmap(self._from_ahead, spans)))
        if rest := spans[len(found) :]:
            found += self._reader(lambda opened: [self._one(opened, *span) for span in rest])
        return found

    def _from_ahead(self, start: int, stop: int) -> Any:
        first, ahead = self._ahead
        if not first <= start < stop <= first + len(ahead):
            return None
        self._next = stop
        return ahead[start - first : stop - first].copy()

    def _one(self, opened: Any, start: int, stop: int) -> np.ndarray:
        if start == self._next and stop - start < self._length and self._from_ahead(start, stop) is None:
            self._ahead = start, self._read(opened, start, start + self._length)
        if (frames := self._from_ahead(start, stop)) is None:
            frames, self._next = self._read(opened, start, stop), stop
        if len(frames) < stop - start:
            raise DataError(
                f"{self._path}: frame {start + len(frames)} of {self._name} is no longer in the file"
            )
        return frames
