"""The values that are not zero in any file of activity, a block of frames at a time."""

import itertools
import math
from pathlib import Path

import numpy as np

from petapy.io.hdf5 import read_hdf5
from petapy.io.pvp import PvpFile, read_pvp
from petapy.io.recording import HDF5_SUFFIXES, Recording, split_member
from petapy.io.sparse_frames import SparseFrames

_BLOCK_VALUES = 1 << 19


def open_frames(place: str) -> PvpFile | Recording:
    """A PVP file, or `run.h5:Layer`."""
    name, member = split_member(place)
    return read_hdf5(name, member) if Path(name).suffix.lower() in HDF5_SUFFIXES else read_pvp(name)


def batch_size(output: PvpFile | Recording) -> int:
    """How many frames have each time."""
    return int(np.count_nonzero(output.times == output.times[:1])) or 1


def listed_counts(output: PvpFile | Recording) -> np.ndarray | None:
    """The entries of each frame, if the file can tell them without reading the frames."""
    return output.entry_counts() if output.kind == "sparse" and output.entry_counts is not None else None


def frame_blocks(output: PvpFile | Recording) -> list[range]:
    """Ranges of frames that are small enough to read at once."""
    counts = listed_counts(output)
    sizes = np.full(len(output), math.prod(output.values.shape[1:])) if counts is None else counts + 1
    starts = np.flatnonzero(np.diff(np.cumsum(sizes) // _BLOCK_VALUES, prepend=-1)).tolist()
    return list(itertools.starmap(range, itertools.pairwise([*starts, len(output)])))


def read_sparse(output: PvpFile | Recording, frames: range) -> SparseFrames:
    if output.kind != "sparse" or output.sparse_frames is None:
        return SparseFrames.of_dense(output.values[frames.start : frames.stop])
    listed = output.sparse_frames(frames)
    if (kept := listed.values != 0).all():
        return listed
    counts = np.bincount(listed.frame_numbers()[kept], minlength=len(frames))
    return SparseFrames(counts, listed.indices[kept], listed.values[kept])
