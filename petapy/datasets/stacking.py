"""Items that are made of consecutive frames."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from petapy.datasets.framing import RawItem
from petapy.datasets.sources import Source, plain_picture
from petapy.errors import DataError

_RECENT_BYTES = 1 << 28


def stacked(source: Source, frames: int, readers: int = 1) -> Source:
    """An item starts at each frame that has enough after it. Its features are each frame's in turn.

    `readers` may each go through their own part of the items, in turns.
    """
    if frames == 1:
        return source
    starts = _starts(source, frames)
    if not starts:
        where = (
            "no folder has that many files in a row"
            if source.count >= frames
            else f"there are only {source.count}"
        )
        raise DataError(f"an item needs frames = {frames} frames, but {where}")

    def features(index: int) -> np.ndarray:
        samples, to_features = source.read(index)
        return to_features(samples)

    recent: dict[int, np.ndarray] = {}

    def remembered(index: int) -> np.ndarray:
        """A reader's next item has most of the same frames, and a video is slow to go back in."""
        recent[index] = plane = recent.pop(index) if index in recent else features(index)
        while len(recent) > max(frames, min(frames * readers, _RECENT_BYTES // plane.nbytes)):
            del recent[next(iter(recent))]
        return plane

    read_frame = remembered if source.is_constant else features

    def read(index: int) -> RawItem:
        first = starts[index]
        planes = [read_frame(first + step) for step in range(frames)]
        return item_of_planes(
            planes, lambda step: source.description(first + step) or f"frame {first + step}"
        )

    return replace(
        source,
        count=len(starts),
        read=read,
        read_together=None,
        entries=[source.entries[start] for start in starts] if source.entries else (),
        describe=lambda index: source.description(starts[index]),
        as_first_released=lambda: None,
    )


def item_of_planes(planes: Sequence[np.ndarray], name_of: Callable[[int], object]) -> RawItem:
    """Its features are each plane's in turn."""
    for number, plane in enumerate(planes):
        if plane.shape != planes[0].shape:
            first, other = (f"{x.shape[1]} x {x.shape[0]}" for x in (planes[0], plane))
            raise DataError(f"{name_of(0)} is {first}, but {name_of(number)} of the same item is {other}")
    return plain_picture(np.concatenate(planes, axis=2))


def _starts(source: Source, frames: int) -> Sequence[int]:
    """Each folder of files is a clip of its own, unless every file has a folder to itself."""
    if source.is_stream:
        return range(source.count)
    clips = [len(list(files)) for _, files in groupby(source.entries, os.path.dirname)]
    if len(clips) in (0, 1, source.count):
        return range(source.count - frames + 1)
    ends = np.cumsum(clips).tolist()
    return [n for end, length in zip(ends, clips, strict=True) for n in range(end - length, end - frames + 1)]
