"""From one item to a layer's values: resize, place, flip, filter, normalise and pad."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from petapy.datasets.jitter import Jitter
from petapy.datasets.pixels import Size, shrunk
from petapy.datasets.preprocessing import FILTERS, FLAT_RANGE
from petapy.datasets.resizing import fitted_size, resampling_taps


class RawItem(NamedTuple):
    """An item's (y, x, channel) samples. Only those that are shown go through `to_features`."""

    samples: np.ndarray
    to_features: Callable[[np.ndarray], np.ndarray]


class Framed(NamedTuple):
    """The window's (y, x, f) values, and the rows and columns of it that the picture covers."""

    values: np.ndarray
    covered: tuple[slice, slice]


@dataclass(frozen=True)
class Framing:
    """How items are shown in a window of (y, x, f) cells. `anchor` and `offset` are (y, x) too."""

    window: tuple[int, int, int]
    anchor: str = "tl"
    offset: tuple[int, int] = (0, 0)
    resize: str | None = None  # "crop" or "pad"
    bicubic: bool = True
    antialias: bool = False
    preprocess: str | None = None  # one of FILTERS
    normalize: str | None = None  # "deviation" or "range"
    invert: bool = False
    pad_value: float = 0.0

    def resized(self, size: Size) -> Size:
        """The size that a picture is given."""
        return fitted_size(size, self.window[:2], crop=self.resize == "crop") if self.resize else size

    @cached_property
    def _changes_nothing(self) -> bool:
        """Of a picture that has the window's size."""
        return not (any(self.offset) or self.resize or self.preprocess or self.normalize or self.invert)

    def apply(self, picture: RawItem, jitter: Jitter) -> Framed:
        if self._changes_nothing and picture.samples.shape[:2] == self.window[:2] and not any(jitter):
            values = np.empty(self.window, np.float32)
            values[...] = picture.to_features(picture.samples)
            return Framed(values, (slice(0, len(values)), slice(0, values.shape[1])))
        size = self.resized(picture.samples.shape[:2])
        rows, picture_rows = self._place(0, size[0], jitter.shift_y)
        columns, picture_columns = self._place(1, size[1], jitter.shift_x)
        values = np.full(self.window, self.pad_value, np.float32)
        if not (rows and columns):
            return Framed(values, (slice(0, 0), slice(0, 0)))

        shown = self._sample(picture, size, picture_rows, picture_columns)
        if self.preprocess:
            shown = FILTERS[self.preprocess](shown, None).values
        shown = self._normalized(shown)
        if jitter.flip_y:
            shown, rows = shown[::-1], _mirrored(rows, self.window[0])
        if jitter.flip_x:
            shown, columns = shown[:, ::-1], _mirrored(columns, self.window[1])
        covered = (_as_slice(rows), _as_slice(columns))
        values[covered] = shown
        return Framed(values, covered)

    def _place(self, axis: int, length: int, shift: int) -> tuple[range, range]:
        """Along one axis: the window's cells that are covered, and the picture's cells that cover them."""
        window = self.window[axis]
        letter = self.anchor[axis]
        anchor = 0 if letter in "tl" else length // 2 - window // 2 if letter == "c" else length - window
        move = self.offset[axis] - shift
        first, stop = max(0, -anchor - move), min(window, length - anchor - move)
        if self.resize:
            # A resized picture is cut to the window before it is moved.
            first, stop = max(first, -move), min(stop, window - move)
        return range(first, stop), range(first + anchor + move, stop + anchor + move)

    def _sample(self, picture: RawItem, size: Size, rows: range, columns: range) -> np.ndarray:
        """The features of some rows and columns of the picture, once it has been resized to `size`."""
        height, width = picture.samples.shape[:2]
        shown = (_as_slice(rows), _as_slice(columns))
        if size == (height, width):
            return picture.to_features(picture.samples[shown])
        if self.antialias and (size[0] < height or size[1] < width):
            return picture.to_features(shrunk(picture.samples, size)[shown])
        needed_rows, row_taps = resampling_taps(height, size[0], rows, bicubic=self.bicubic).compacted()
        needed_columns, column_taps = resampling_taps(
            width, size[1], columns, bicubic=self.bicubic
        ).compacted()
        features = picture.to_features(picture.samples.take(needed_rows, 0).take(needed_columns, 1))
        return column_taps.apply(row_taps.apply(features, axis=0), axis=1)

    def _normalized(self, values: np.ndarray) -> np.ndarray:
        if not (self.normalize or self.invert):
            return values
        lowest, highest = values.min(), values.max()
        if not self.normalize:
            return highest + lowest - values
        if highest - lowest <= FLAT_RANGE * max(abs(lowest), abs(highest)):
            return np.zeros_like(values)
        if self.normalize == "range":
            result = (values - lowest) / (highest - lowest)
        else:
            result = values - values.mean(dtype=np.float64)
            result /= np.sqrt(np.square(result).mean())
        return -result if self.invert else result


def _mirrored(cells: range, length: int) -> range:
    return range(length - cells.stop, length - cells.start)


def _as_slice(cells: range) -> slice:
    return slice(cells.start, cells.stop)
