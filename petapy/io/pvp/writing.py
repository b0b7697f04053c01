"""Write a whole PVP file from arrays, a block of frames at a time."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, get_args

import numpy as np
from numpy.typing import ArrayLike

from petapy.errors import DataError
from petapy.io.frames import LazyFrames, frames_per_block
from petapy.io.pvp.encoding import activity_frames, activity_header, weight_frame
from petapy.io.pvp.header import Kind
from petapy.io.replacing import replacing

TimedBlocks = Iterator[tuple[np.ndarray, np.ndarray]]


def write_pvp(
    path: str | os.PathLike[str],
    values: Iterable[Any],
    times: ArrayLike | None = None,
    *,
    kind: Kind | None = None,
    grid: tuple[int, int, int] | None = None,
    margin: tuple[int, int] = (0, 0),
    compressed: bool = False,
) -> None:
    """Write frames to a PVP file, which appears only once it is complete.

    `values` is an array or any iterable of frames. A frame of activity is (ny, nx, nf) or (ny, nx),
    and one of weights is (arbors, patches, nyp, nxp, nfp). `times` defaults to 0, 1, 2, ...
    `kind` defaults to "dense" or "shared weights", as the frames' shape suggests.

    The rest is for weights. `grid` is the (ny, nx, nf) of the patches: the presynaptic layer's size for
    "local weights", where `margin` (my, mx) adds patches on all sides. `compressed` stores a byte a weight.
    """
    if kind is not None and kind not in get_args(Kind):
        raise DataError(f"kind must be one of {get_args(Kind)}, not {kind!r}")
    frames = timed_blocks(values, times)
    with replacing(Path(path)) as temporary, temporary.open("wb") as file:
        first = next(frames, None)
        shape = tuple(getattr(values, "shape", (0, 0, 0, 0))[1:]) if first is None else first[1].shape[1:]
        frames = _all_of_shape(shape, first, frames)
        kind = kind or ("shared weights" if len(shape) == 5 else "dense")
        if "weights" in kind:
            _write_weights(file, frames, shape, kind == "shared weights", grid, margin, compressed)
        elif compressed or grid or any(margin):
            raise DataError("grid, margin and compressed apply to weights only")
        else:
            _write_activity(file, frames, shape, kind == "sparse")


def _blocks(values: Iterable[Any]) -> Iterator[np.ndarray]:
    if isinstance(values, LazyFrames):
        return values.blocks()
    is_array = isinstance(getattr(values, "dtype", None), np.dtype) and getattr(values, "ndim", 0) > 1
    if not is_array:  # a generator may fill the same array again, so its frames cannot wait for each other
        return (np.asarray(frame)[np.newaxis] for frame in values)
    array: Any = values
    length = frames_per_block(math.prod(array.shape[1:]) * array.dtype.itemsize)
    return (np.asarray(array[start : start + length]) for start in range(0, len(array), length))


def timed_blocks(values: Iterable[Any], times: ArrayLike | None) -> TimedBlocks:
    """The frames, some at a time, each time with their times."""
    stamps = None if times is None else np.asarray(times, np.float64).ravel()
    count = 0
    for block in _blocks(values):
        start, count = count, count + len(block)
        if block.dtype.kind not in "biuf":
            raise DataError(f"frames must hold real numbers, not {block.dtype}")
        if stamps is not None and count > len(stamps):
            raise DataError(f"there are more frames than the {len(stamps)} times")
        own = np.arange(start, count, dtype=np.float64) if stamps is None else stamps[start:count]
        yield own, block[..., np.newaxis] if block.ndim == 3 else block
    if stamps is not None and count != len(stamps):
        raise DataError(f"there are {count} frames but {len(stamps)} times")


def _all_of_shape(
    shape: tuple[int, ...], first: tuple[np.ndarray, np.ndarray] | None, rest: TimedBlocks
) -> TimedBlocks:
    if first is not None and 0 in shape:
        raise DataError(f"a frame of shape {shape} holds nothing")
    count = 0
    for times, block in itertools.chain([first] if first else [], rest):
        if block.shape[1:] != shape:
            raise DataError(f"frame {count} has the shape {block.shape[1:]}, but the first has {shape}")
        yield times, block
        count += len(block)


def _write_activity(file: BinaryIO, frames: TimedBlocks, shape: tuple[int, ...], sparse: bool) -> None:
    random_state = len(shape) == 4 and shape[3] == 4 and not sparse
    wrong_shape = DataError(
        f"a frame of activity is (ny, nx, nf), not {shape}; frames run along the first axis"
    )
    if len(shape) != 3 and not random_state:
        raise wrong_shape
    file.seek(len(activity_header(shape[:3], 0)))
    count = 0
    for times, block in frames:
        if random_state and block.dtype != np.uint32:
            raise wrong_shape
        file.write(activity_frames(times, block, sparse=sparse))
        count += len(block)
    if 0 not in shape:
        file.seek(0)
        file.write(activity_header(shape[:3], count, sparse=sparse, random_state=random_state))


def _write_weights(
    file: BinaryIO,
    frames: TimedBlocks,
    shape: tuple[int, ...],
    shared: bool,
    grid: tuple[int, int, int] | None,
    margin: tuple[int, int],
    compressed: bool,
) -> None:
    if len(shape) != 5:
        raise DataError(f"a frame of weights is (arbors, patches, nyp, nxp, nfp), not {shape}")
    if grid is None and not shared:
        raise DataError("local weights need grid=(ny, nx, nf), the size of the presynaptic layer")
    grid = grid or (1, 1, shape[1])
    patches = math.prod((grid[0] + 2 * margin[0], grid[1] + 2 * margin[1], grid[2]))
    if patches != shape[1]:
        raise DataError(f"grid {grid} with margin {margin} makes {patches} patches, not {shape[1]}")
    encode = partial(weight_frame, shared=shared, grid=grid, margin=margin, compressed=compressed)
    for times, block in frames:
        file.writelines(map(encode, times.tolist(), block))
