"""Headers and frames as bytes, exactly as PetaVision writes them."""

import math
from collections.abc import Iterator

import numpy as np

from petapy.io.pvp.header import (
    DTYPES,
    PATCH_HEAD,
    SPARSE_ENTRY,
    TIME,
    TIME_OFFSET,
    DataType,
    FileType,
    pack_header,
)
from petapy.io.sparse_frames import SparseFrames


def activity_header(
    shape_yxf: tuple[int, ...], frames: int, *, sparse: bool = False, random_state: bool = False
) -> bytes:
    """The header of an activity file that holds `frames` frames."""
    data_type = DataType.RANDOM_STATE if random_state else DataType.FLOAT
    return pack_header(
        shape_yxf,
        fileType=FileType.SPARSE if sparse else FileType.DENSE,
        recordSize=0 if sparse else math.prod(shape_yxf),
        dataSize=(SPARSE_ENTRY if sparse else DTYPES[data_type]).itemsize,
        dataType=data_type,
        nBands=frames,
    )


def activity_frames(times: np.ndarray, frames: np.ndarray, *, sparse: bool = False) -> memoryview:
    """Each frame is one batch element at one time. Frames of uint32 and shape (y, x, f, 4) are random state."""
    if sparse:
        return sparse_frames(times, SparseFrames.of_dense(frames))
    is_random_state = frames.ndim == 5 and frames.dtype == np.uint32
    records = np.empty(
        len(times), [("time", "<f8"), ("values", "<u4" if is_random_state else "<f4", frames.shape[1:])]
    )
    with np.errstate(over="ignore"):  # float64 beyond the range of float32 is infinite here
        records["time"], records["values"] = times, frames
    return records.view(np.uint8).data


def activity_frame(time: float, values_yxf: np.ndarray, *, sparse: bool = False) -> memoryview:
    return activity_frames(np.array([time]), values_yxf[np.newaxis], sparse=sparse)


def sparse_frames(times: np.ndarray, frames: SparseFrames) -> memoryview:
    # In words of four bytes, a frame has two for its time, one for its count and two for each entry.
    counts, heads = frames.counts, np.arange(0, 3 * len(times), 3)
    entries = np.repeat(heads, counts) + np.arange(3, 3 + 2 * len(frames.indices), 2)
    heads += 2 * (np.cumsum(counts) - counts)
    words, halves = np.empty(3 * len(heads) + 2 * len(entries), "<u4"), np.array(times, "<f8").view("<u4")
    words[heads], words[1:][heads], words[2:][heads] = halves[::2], halves[1::2], counts
    words[entries], words[1:].view("<f4")[entries] = frames.indices, frames.values
    return words.view(np.uint8).data


def weight_frame(
    time: float,
    data: np.ndarray,
    *,
    shared: bool,
    grid: tuple[int, ...],
    margin: tuple[int, ...] = (0, 0),
    compressed: bool = False,
    in_use: np.ndarray | None = None,
) -> bytes:
    """One frame of weights, with its header.

    `data` is (arbors, patches, nyp, nxp, nfp), `grid` is (ny, nx, nf) and `margin` is (my, mx).
    `in_use` is (patches, nyp, nxp), and false where a patch hangs over the edge of the postsynaptic layer.
    """
    data = np.asarray(data, np.float32)
    arbors, patch_count, nyp, nxp, nfp = data.shape
    used = True if in_use is None else in_use[..., np.newaxis]
    lowest, highest = extremes(data, used)
    data_type = DataType.BYTE if compressed else DataType.FLOAT

    patch = np.dtype([("head", PATCH_HEAD), ("values", DTYPES[data_type], (nyp, nxp, nfp))])
    patches = np.zeros((arbors, patch_count), patch)
    patches["head"]["size"] = nxp, nyp
    stored = compress(data, lowest, highest, to_nearest=shared) if compressed else data
    patches["values"] = stored
    if in_use is not None:
        cut = ~in_use.all((1, 2))
        patches["values"][:, cut] = np.where(in_use[cut, ..., np.newaxis], stored[:, cut], 0)

    header = pack_header(
        grid,
        fileType=FileType.SHARED_WEIGHTS if shared else FileType.LOCAL_WEIGHTS,
        numRecords=arbors,
        nBands=arbors,
        dataSize=DTYPES[data_type].itemsize,
        dataType=data_type,
        nxExtended=grid[1] + 2 * margin[1],
        nyExtended=grid[0] + 2 * margin[0],
        timestamp=time,
        nxp=nxp,
        nyp=nyp,
        nfp=nfp,
        minVal=float(lowest),
        maxVal=float(highest),
        numPatches=patch_count,
    )
    return header + patches.data


def at_each_time(frame: bytes, times: np.ndarray) -> Iterator[bytes | memoryview]:
    """Copies of a frame of weights."""
    before, after = frame[:TIME_OFFSET], memoryview(frame)[TIME_OFFSET + TIME.size :]
    for time in times.tolist():
        yield before + TIME.pack(time)
        yield after


def extremes(data: np.ndarray, used: np.ndarray | bool) -> tuple[np.float32, np.float32]:
    """`used` is (patches, nyp, nxp, 1), or True. A mask is slow, so it serves only the patches that are cut."""
    limits = np.finfo(np.float32)
    if not isinstance(used, np.ndarray):
        return data.min(initial=limits.max), data.max(initial=limits.min)
    cut = ~used.all((1, 2, 3))
    edges = data[:, cut]

    def over_all(extreme: np.ufunc, start: np.float32) -> np.float32:
        by_patch = extreme.reduce(data, (0, 2, 3, 4), initial=start)
        by_patch[cut] = extreme.reduce(edges, (0, 2, 3, 4), initial=start, where=used[cut])
        return extreme.reduce(by_patch, initial=start)

    return over_all(np.minimum, limits.max), over_all(np.maximum, limits.min)


def compress(data: np.ndarray, lowest: np.float32, highest: np.float32, *, to_nearest: bool) -> np.ndarray:
    """One byte a weight. PetaVision rounds shared weights to nearest, and the others down."""
    if not highest > lowest:
        return np.zeros(data.shape, np.uint8)
    levels = (data - lowest) / (highest - lowest) * np.float32(255)
    if to_nearest:
        levels += np.float32(0.5)
    return levels.clip(0, 255).astype(np.uint8)


def decompress(levels: np.ndarray, lowest: np.float32, highest: np.float32) -> np.ndarray:
    with np.errstate(all="ignore"):  # the extremes of a run that diverged are not finite
        span = np.float32(highest) - np.float32(lowest)
        return np.float32(lowest) + span * (levels.astype(np.float32) / np.float32(255))
