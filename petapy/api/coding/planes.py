"""Signals and clips laid out as the planes that layers hold.

A signal is a plane of one row. A clip is a plane for each of its code's times, with a patch's frames as channels.
"""

import numpy as np

from petapy.api.coding.tiling import Shape, Tiling


def solid(shape: Shape) -> Shape:
    """As (time, height, width)."""
    return (1,) * (3 - len(shape)) + tuple(shape)


def stacked(arrays: np.ndarray) -> np.ndarray:
    """(n, *size, channels) as (n, height, width, frames * channels)."""
    frames, height, width = solid(arrays.shape[1:-1])
    by_frame = arrays.reshape(len(arrays), frames, height, width, -1)
    return np.moveaxis(by_frame, 1, 3).reshape(len(arrays), height, width, -1)


def unstacked(planes: np.ndarray, size: Shape) -> np.ndarray:
    by_frame = planes.reshape(*planes.shape[:3], solid(size)[0], -1)
    return np.moveaxis(by_frame, 3, 1).reshape(len(planes), *size, -1)


def _times(tiling: Tiling, size: Shape) -> np.ndarray:
    """The frames of each window. One that lies outside the clip is given as the frame after its last."""
    starts = np.arange(tiling.grid(size)[0]) * tiling.stride[0] - tiling.offsets[0]
    times = np.add.outer(starts, np.arange(tiling.patch[0]))
    return np.where((times >= 0) & (times < size[0]), times, size[0])


def reaches_outside(tiling: Tiling, size: Shape) -> bool:
    """Whether the planes hold frames that the data do not have."""
    return tiling.axes == 3 and bool((_times(tiling, size) == size[0]).any())


def to_planes(data: np.ndarray, tiling: Tiling) -> np.ndarray:
    if tiling.axes < 3:
        return stacked(data)
    extended = np.concatenate([data, np.zeros_like(data[:, :1])], axis=1)
    windows = extended[:, _times(tiling, data.shape[1:-1])]
    return stacked(windows.reshape(-1, *windows.shape[2:]))


def sum_of_planes(planes: np.ndarray, tiling: Tiling, size: Shape) -> np.ndarray:
    """The transpose of `to_planes`."""
    if tiling.axes < 3:
        return unstacked(planes, size)
    times = _times(tiling, size)
    windows = planes.reshape(-1, len(times), *size[1:], tiling.patch[0], planes.shape[3] // tiling.patch[0])
    clips = np.zeros((len(windows), size[0] + 1, *size[1:], windows.shape[-1]), planes.dtype)
    for frame, places in enumerate(times.T):
        clips[:, places] += windows[..., frame, :]
    return clips[:, :-1]


def total_of_planes(planes: np.ndarray, tiling: Tiling, size: Shape) -> float:
    """The sum, in which a frame counts once however many planes hold it."""
    if tiling.axes < 3:
        return float(planes.sum(dtype=np.float64))
    copies = np.bincount(_times(tiling, size).ravel(), minlength=size[0])[: size[0]]
    by_frame = sum_of_planes(planes, tiling, size).sum(axis=(0, 2, 3, 4), dtype=np.float64)
    return float((by_frame / np.maximum(copies, 1)).sum())
