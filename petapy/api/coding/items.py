"""The many forms in which signals, images and clips arrive, read one item at a time."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from petapy.api.arguments import on_host, unwrapped
from petapy.api.coding.files import ImageFiles, names_files
from petapy.api.coding.tiling import Shape, shape_text
from petapy.errors import DataError

# A length up to this is more likely a number of colours than of pixels.
MOST_COLOURS = 4
_NOUNS = {1: "signal", 2: "image", 3: "clip"}


def numeric(data: Any, what: str) -> np.ndarray:
    try:
        array = data if np.ma.isMaskedArray(data) else np.asarray(on_host(data))
    except ValueError as error:
        raise DataError(f"{what} must be one array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise DataError(f"{what} must hold real numbers, not {array.dtype}")
    return array


def finite(array: np.ndarray, what: str) -> np.ndarray:
    if array.dtype.kind == "f" and not np.isfinite(np.ma.filled(array, 0)).all():
        raise DataError(f"{what} must not hold NaN or infinity")
    return array


class Items:
    """An array, files, a list of items, or an iterable of batches. All but the last have a `count`.

    An item with hidden values is a masked array, with 0 in their place. `channels` are the dictionary's, if
    there is one yet. `patch` helps to notice axes in the wrong order.
    """

    def __init__(self, data: Any, patch: Shape, channels: int | None = None, mask: Any = None) -> None:
        self._patch, self._axes, self._channels = patch, len(patch), channels
        self._mask: Any = (
            mask if mask is None or isinstance(mask, list | tuple) else numeric(mask, "the mask")
        )
        self._noun, self._shapes = _NOUNS[self._axes], shape_text("n", self._axes)
        self.count: int | None = None
        if names_files(data) and self._axes == 2:
            self._data: Any = ImageFiles(data, channels)
            self.count = len(self._data)
            return
        if names_files(data) or isinstance(data, bytes | Mapping) or not _is_array_or_iterable(data):
            raise DataError(
                f"expected an array of {self._shapes}, a list of {self._noun}s or an iterable of batches, "
                f"not a {type(data).__name__}"
            )
        self._data = (
            data if hasattr(data, "shape") or isinstance(data, Iterable) else numeric(data, "the data")
        )
        if hasattr(self._data, "shape"):
            self._check_batch(tuple(self._data.shape))
            self.count = self._data.shape[0]
        elif isinstance(data, list | tuple) and not (data and self._is_batch(data[0])):
            self.count = len(data)

    def __getitem__(self, index: int) -> np.ndarray:
        item = numeric(self._data[index], f"each {self._noun}")
        self._check_batch((1, *item.shape))
        if self._channels not in (None, channels := item.shape[-1] if item.ndim > self._axes else 1):
            raise DataError(
                f"the dictionary has {self._channels} channels, but the data have {channels}: "
                f"one {self._noun} is {item.shape}, and together they must be {self._shapes}"
            )
        return self._hidden(item, index)

    def __iter__(self) -> Iterator[np.ndarray]:
        if self.count is not None:
            yield from map(self.__getitem__, range(self.count))
            return
        for batch in self._data:
            values = batch[0] if self._has_labels(batch) else unwrapped(batch)
            if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
                values = np.ma.stack(values)
            for item in Items(numeric(values, "each batch"), self._patch, self._channels):
                # A generator may fill the same array again.
                yield self._hidden(item.copy(), None)

    def _has_labels(self, batch: Any) -> bool:
        """As opposed to a batch that is a list of items."""
        if not (isinstance(batch, list | tuple) and len(batch) > 1 and hasattr(batch[0], "shape")):
            return False
        rank = len(batch[0].shape)
        return rank == self._axes + 2 or (rank == self._axes + 1 and len(_shape_of(batch[1])) < rank)

    def _is_batch(self, first: Any) -> bool:
        """Of a list's first entry."""
        if self._has_labels(first):
            return True
        shape = _shape_of(first)
        if self._axes == 2 and len(shape) == 3 and shape[2] > MOST_COLOURS and shape[2] != self._channels:
            raise DataError(
                f"a list's item of {shape} may be an image or a batch of grey ones: "
                "give each item the shape (n, height, width, channels)"
            )
        return len(shape) == self._axes + 2

    def _hidden(self, item: np.ndarray, index: int | None) -> np.ndarray:
        if self._mask is None and not np.ma.isMaskedArray(item):
            return item
        known = ~np.ma.getmaskarray(item)
        if self._mask is not None:
            known &= self._mask_of(item, index)
        values = np.where(known, np.ma.getdata(item), 0)
        return values if known.all() else np.ma.masked_array(values, ~known)

    def _mask_of(self, item: np.ndarray, index: int | None) -> np.ndarray:
        """Its own, or else the one for all."""
        whole, size = self._mask, item.shape[: self._axes]
        count = len(whole) if isinstance(whole, list | tuple) or whole.ndim else 0
        own = [whole[0]] if count == 1 else [whole[index]] if count == self.count else []
        for candidate in [*own, whole]:
            mask = numeric(candidate, "the mask")
            if mask.shape in (item.shape, size, (*size, 1)):
                return finite(mask, "the mask").reshape(size + (-1,) * (item.ndim - self._axes)) != 0
            if candidate is not whole and isinstance(whole, list | tuple) and mask.ndim >= self._axes:
                break
        raise DataError(
            f"the mask is {mask.shape}, but one {self._noun} is {item.shape}. It must be {self._shapes}, "
            "or that without n. For an iterable of batches, use masked arrays"
        )

    def _check_batch(self, shape: Shape) -> None:
        axes, noun, patch = self._axes, self._noun, self._patch
        for_one = f"For one {noun}, pass {noun}[None]"
        if len(shape) not in (axes + 1, axes + 2) or 0 in shape[1:]:
            hint = f". {for_one}" if len(shape) == axes else ""
            raise DataError(
                f"with patch={patch}, {noun}s must have the shape {self._shapes}, not {shape}{hint}"
            )
        if len(shape) == axes + 1:
            if shape[-1] <= MOST_COLOURS < shape[-2] and shape[-1] < patch[-1]:
                one = f"one {'multichannel' if axes == 1 else 'colour'} {noun}"
                raise DataError(f"{shape} looks like {one}, not a batch of {self._shapes}. {for_one}")
        elif shape[-1] != self._channels and self._seems_channels_first(shape[1], shape[-1]):
            order = ", ".join(map(str, (0, *range(2, axes + 2), 1)))
            raise DataError(
                f"{noun}s of {shape[1:]} seem to have their channels first, but must be {self._shapes}: "
                f"use {noun}s.permute({order}) in PyTorch, or transpose in NumPy"
            )

    def _seems_channels_first(self, first: int, last: int) -> bool:
        if self._axes == 1:
            return first < self._patch[0] <= last and last > MOST_COLOURS
        is_short = first < self._patch[0] or (self._axes == 3 and first in (1, 3) and last >= self._patch[-1])
        return first <= MOST_COLOURS < last and is_short


def with_channels(item: np.ndarray, axes: int) -> np.ndarray:
    return item if item.ndim > axes else item[..., np.newaxis]


def _is_array_or_iterable(data: Any) -> bool:
    return isinstance(data, Iterable) or hasattr(data, "shape") or hasattr(data, "__dlpack__")


def _shape_of(item: Any) -> Shape:
    if isinstance(item, list | tuple):
        return (len(item), *(_shape_of(item[0]) if item else ()))
    return tuple(item.shape) if hasattr(item, "shape") else np.shape(on_host(item))


def batches_of_one_shape(
    items: Iterable[np.ndarray], size_for: Callable[[Shape], int]
) -> Iterator[list[np.ndarray]]:
    for shape, alike in itertools.groupby(items, np.shape):
        yield from batched(alike, size_for(shape))


def batched(items: Iterable[np.ndarray], size: int) -> Iterator[list[np.ndarray]]:
    remaining = iter(items)
    while batch := list(itertools.islice(remaining, size)):
        yield batch
