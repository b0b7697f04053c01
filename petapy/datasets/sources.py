"""The items that an input layer shows. Opening a source finds its items, and reads none of them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from petapy.datasets.framing import RawItem
from petapy.datasets.pixels import Pixels, to_features
from petapy.errors import DataError
from petapy.io.frames import LazyFrames

_SMALL_FRAME_VALUES = 2**16


class Fingerprint(NamedTuple):
    """What a checkpoint keeps of a source, so that a restart can tell whether it is still the same."""

    items: int
    digest: int


@dataclass(frozen=True)
class Source:
    """`count` items. If they are files of their own, `entries` has their paths as the user wrote them."""

    count: int
    read: Callable[[int], RawItem]
    entries: Sequence[str] = ()
    # Whether items may be read ahead and remembered. A Python program may change the data that it feeds.
    is_constant: bool = True
    # Whether items can only be read in order.
    is_stream: bool = False
    # Every file that may be read. They need not all exist.
    files: Callable[[], Iterable[Path]] = tuple
    # Of the names of those files.
    digest: Callable[[], int] = int
    # What the timestamps file says of an item, if not its entry.
    describe: Callable[[int], str] | None = None
    # What the user should be told: that some files are left out.
    remarks: Sequence[str] = ()
    # The same folder as petapy 0.1.0 played it, if that differs.
    as_first_released: Callable[[], "Source | None"] = lambda: None
    # Where several items are read more quickly together than by `read`.
    read_together: Callable[[Sequence[int]], Iterable[RawItem]] | None = None

    def read_each(self, indices: Sequence[int]) -> Iterable[RawItem]:
        return self.read_together(indices) if self.read_together else map(self.read, indices)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self.count, self.digest())

    def description(self, index: int) -> str:
        if self.describe:
            return self.describe(index)
        return self.entries[index] if self.entries else ""


def array_source(frames: LazyFrames, nf: int, origin: str) -> Source:
    """Frames of (y, x, f) whose values are taken as they are."""
    if frames.shape[3] != nf:
        raise DataError(
            f"{origin}: the frames have {frames.shape[3]} features, but the layer has nf = {nf} for each"
        )
    return _frame_source(frames, plain_picture)


def image_array_source(frames: LazyFrames, nf: int, origin: str) -> Source:
    """Frames of (y, x, channel) that are treated like decoded image files."""
    if frames.shape[3] > 4:
        raise DataError(f"{origin}: images must be (n, y, x, up to 4 channels), not {frames.shape}")
    return _frame_source(frames, lambda frame: image_picture(Pixels.of(frame), nf))


def _frame_source(frames: LazyFrames, picture: Callable[[np.ndarray], RawItem]) -> Source:
    def read_together(indices: Sequence[int]) -> Iterable[RawItem]:
        return list(map(picture, frames.each(indices)))

    # A whole batch of large frames would take much memory, and save no time.
    is_small = math.prod(frames.shape[1:]) <= _SMALL_FRAME_VALUES
    return Source(
        len(frames), lambda index: picture(frames[index]), read_together=read_together if is_small else None
    )


def plain_picture(values: np.ndarray) -> RawItem:
    return RawItem(values, partial(np.asarray, dtype=np.float32))


def image_picture(pixels: Pixels, nf: int) -> RawItem:
    return RawItem(pixels.samples, partial(to_features, white=pixels.white, nf=nf))
