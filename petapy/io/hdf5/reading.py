"""Read HDF5 files lazily: petapy's own, and plain data sets."""

import math
import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from petapy.errors import DataError
from petapy.io.frames import LazyFrames
from petapy.io.hdf5.layout import frame_dtype, is_ours, read_frames
from petapy.io.hdf5.transactions import read_consistently
from petapy.io.recording import Recording, choose_member, size_fields

# Small frames are read in blocks of about this many values, since opening the file takes longer than that.
BLOCK_VALUES = 2**15


def hdf5_names(path: str | os.PathLike[str]) -> list[str]:
    """The layers and connections in a file of petapy's; in any other file, the arrays of frames."""
    return read_consistently(Path(path), lambda hdf5: _names(hdf5, Path(path)))


def hdf5_model(path: str | os.PathLike[str]) -> str:
    """The text of the model whose run wrote the file, if any did."""
    return read_consistently(Path(path), lambda hdf5: str(hdf5.attrs.get("model", "")))


def read_hdf5(path: str | os.PathLike[str], name: str | None = None) -> Recording:
    """Open one of `hdf5_names(path)`, which need not be named if it is the only one."""
    file = Path(path)

    def describe(hdf5: Any) -> Recording:
        member = choose_member(file, name, _names(hdf5, file))
        return (_recording if is_ours(hdf5, file) else _plain_data_set)(file, member, hdf5[member])

    return read_consistently(file, describe)


def _names(hdf5: Any, path: Path) -> list[str]:
    if is_ours(hdf5, path):
        return list(hdf5)
    names: list[str] = []
    hdf5.visit(names.append)
    return [name for name in names if getattr(hdf5[name], "ndim", 0) >= 2]


def _recording(path: Path, name: str, group: Any) -> Recording:
    frame_shape = tuple(group.attrs["frame_shape"].tolist())
    times = group["times"][:]
    values = _in_blocks(path, name, (len(times), *frame_shape), frame_dtype(frame_shape), read_frames)
    header = size_fields(frame_shape, group.attrs.get("grid"), group.attrs.get("margin", (0, 0)))
    return Recording(path, group.attrs["kind"], times, values, header)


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
