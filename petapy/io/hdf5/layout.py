"""What petapy's HDF5 files hold: a group for each layer or connection. See docs/files.md."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from petapy.errors import DataError
from petapy.io.pvp.header import Kind
from petapy.io.sparse_frames import SparseFrames

FORMAT = "petapy"
FORMAT_VERSION = 1

# By the number of axes of a frame: activity, random state and weights.
AXES = {
    3: ("frame", "y", "x", "feature"),
    4: ("frame", "y", "x", "feature", "word"),
    5: ("frame", "arbor", "patch", "y", "x", "feature"),
}
# Small frames share a chunk, and large ones are split into several.
SMALL_CHUNK_VALUES, LARGE_CHUNK_VALUES = 2**13, 2**20
# netCDF's name for a dimension scale without coordinates.
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."


def is_ours(hdf5: Any, path: Path) -> bool:
    if str(hdf5.attrs.get("format")) != FORMAT:
        return False
    if (version := hdf5.attrs["format_version"]) > FORMAT_VERSION:
        raise DataError(f"{path} has format version {version}, which needs a newer petapy")
    return True


def require_ours(hdf5: Any, path: Path) -> None:
    if not is_ours(hdf5, path):
        raise DataError(f"{path} is an HDF5 file that petapy did not write")


def frame_dtype(frame_shape: Sequence[int]) -> np.dtype:
    return np.dtype(np.uint32 if AXES[len(frame_shape)][-1] == "word" else np.float32)


def create_group(hdf5: Any, name: str, kind: Kind, frame_shape: tuple[int, ...]) -> Any:
    group = hdf5.create_group(name)
    axes = AXES[len(frame_shape)]
    group.attrs.update(kind=kind, frame_shape=frame_shape, axes=axes)
    times = create_dataset(group, "times", np.float64, ("frame",))
    times.make_scale("time")
    if kind == "sparse":
        name_axes(create_dataset(group, "data", np.float32, ("entry",)))
        name_axes(create_dataset(group, "indices", np.uint32, ("entry",)))
        name_axes(indptr := create_dataset(group, "indptr", np.int64, ("bound",)))
        extend(indptr, [0])
    else:
        name_axes(create_dataset(group, "values", frame_dtype(frame_shape), axes, frame_shape))
    return group


def name_axes(dataset: Any) -> None:
    """Give every axis a dimension scale, as xarray and other readers of netCDF require. Frames have their times."""
    group = dataset.parent
    for axis, length, most in zip(dataset.dims, dataset.shape, dataset.maxshape, strict=True):
        name = "times" if axis.label == "frame" else axis.label
        if name not in group:
            # Nothing is ever written to it, so it takes no room.
            scale = group.create_dataset(name, (length,), np.float32, maxshape=(most,))
            scale.make_scale(f"{_BARE_DIMENSION}{length:10}")
        axis.attach_scale(group[name])


def create_dataset(
    group: Any, name: str, dtype: DTypeLike, axes: Sequence[str], frame_shape: tuple[int, ...] = ()
) -> Any:
    chunk = [max(SMALL_CHUNK_VALUES // math.prod(frame_shape), 1), *frame_shape]
    for axis in range(1, len(chunk)):
        chunk[axis] = min(chunk[axis], max(LARGE_CHUNK_VALUES // math.prod(chunk[axis + 1 :]), 1))
    dataset = group.create_dataset(
        name,
        shape=(0, *frame_shape),
        maxshape=(None, *frame_shape),
        dtype=dtype,
        chunks=tuple(chunk),
        shuffle=True,
        compression="gzip",
        compression_opts=1,
    )
    for dimension, label in zip(dataset.dims, axes, strict=True):
        dimension.label = label
    return dataset


def stored_form(block: np.ndarray, kind: Kind) -> np.ndarray | SparseFrames:
    """A copy of some frames, as `append_frames` takes it."""
    return SparseFrames.of_dense(block) if kind == "sparse" else np.array(block, frame_dtype(block.shape[1:]))


def append_frames(group: Any, times: np.ndarray, blocks: Sequence[Any]) -> None:
    extend(group["times"], times)
    if group.attrs["kind"] != "sparse":
        extend(group["values"], np.concatenate(blocks))
        return
    counts, indices, values = map(np.concatenate, zip(*blocks, strict=True))
    extend(group["indptr"], len(group["data"]) + np.cumsum(counts))
    extend(group["data"], values)
    extend(group["indices"], indices.astype(np.uint32))


def extend(dataset: Any, rows: Any) -> None:
    start = len(dataset)
    dataset.resize(start + len(rows), axis=0)
    dataset[start:] = rows


def cut_back(group: Any, frames: int) -> None:
    lengths = {"times": frames, "values": frames}
    if group.attrs["kind"] == "sparse":
        entries = int(group["indptr"][frames])
        lengths = {"times": frames, "indptr": frames + 1, "data": entries, "indices": entries}
    for name, length in lengths.items():
        group[name].resize(length, axis=0)


def read_listed(group: Any, frames: range) -> SparseFrames:
    bounds = group["indptr"][frames.start : frames.stop + 1]
    entries = slice(bounds[0], bounds[-1]) if len(bounds) else slice(0)
    return SparseFrames(np.diff(bounds), group["indices"][entries], group["data"][entries])
