"""The many forms in which images arrive, read one image at a time."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from petapy.api.arguments import on_host, unwrapped
from petapy.errors import DataError

_SHAPES = "(n, height, width) or (n, height, width, channels)"
# A length up to this is more likely a number of colours than of pixels.
_MOST_COLOURS = 4


def numeric(data: Any, what: str) -> np.ndarray:
    try:
        array = np.asarray(on_host(data))
    except ValueError as error:
        raise DataError(f"{what} must be one array, without labels: {error}") from None
    if array.dtype.kind not in "biuf":
        raise DataError(f"{what} must hold real numbers, not {array.dtype}")
    return array


def finite(array: np.ndarray, what: str) -> np.ndarray:
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise DataError(f"{what} must not hold NaN or infinity")
    return array


class Images:
    """An array of images, a list of images, or an iterable of such arrays. Only the first two have a `count`.

    `patch` helps to notice axes in the wrong order.
    """

    def __init__(self, data: Any, patch: tuple[int, int]) -> None:
        if isinstance(data, str | bytes | os.PathLike | Mapping) or not _is_array_or_iterable(data):
            raise DataError(
                f"expected an array of {_SHAPES}, a list of images or an iterable of batches, "
                f"not a {type(data).__name__}"
            )
        self._patch = patch
        self._data = data if hasattr(data, "shape") or isinstance(data, Iterable) else numeric(data, "images")
        self.count: int | None = None
        if hasattr(self._data, "shape"):
            self._check_batch(tuple(self._data.shape))
            self.count = self._data.shape[0]
        elif isinstance(data, list | tuple) and not (data and len(_shape_of(data[0])) == 4):
            self.count = len(data)
            self._refuse_ambiguous(_shape_of(data[0]) if data else ())

    def __getitem__(self, index: int) -> np.ndarray:
        image = numeric(self._data[index], "an image")
        self._check_batch((1, *image.shape))
        return image

    def __iter__(self) -> Iterator[np.ndarray]:
        if self.count is not None:
            yield from map(self.__getitem__, range(self.count))
            return
        for batch in self._data:
            images = Images(numeric(unwrapped(batch), "each batch"), self._patch)
            # A generator may fill the same array again.
            yield from (image.copy() for image in images)

    def _check_batch(self, shape: tuple[int, ...]) -> None:
        if len(shape) not in (3, 4) or 0 in shape[1:]:
            hint = ". For one image, pass image[None]" if len(shape) == 2 else ""
            raise DataError(f"images must have the shape {_SHAPES}, not {shape}{hint}")
        if len(shape) == 3 and shape[2] <= _MOST_COLOURS < shape[1] and shape[2] < self._patch[1]:
            raise DataError(
                f"{shape} looks like one colour image, not a batch. For one image, pass image[None]"
            )
        if len(shape) == 4 and shape[1] <= _MOST_COLOURS < shape[3] and shape[1] < self._patch[0]:
            raise DataError(
                f"an image of {shape[1:]} seems to have its channels first, but they must come last: "
                "use images.permute(0, 2, 3, 1) in PyTorch, or transpose in NumPy"
            )

    def _refuse_ambiguous(self, shape: tuple[int, ...]) -> None:
        if len(shape) == 3 and shape[2] > _MOST_COLOURS:
            raise DataError(
                f"a list's item of {shape} may be an image or a batch of grey ones: "
                "give each item the shape (n, height, width, channels)"
            )


def _is_array_or_iterable(data: Any) -> bool:
    return isinstance(data, Iterable) or hasattr(data, "shape") or hasattr(data, "__dlpack__")


def _shape_of(item: Any) -> tuple[int, ...]:
    return tuple(item.shape) if hasattr(item, "shape") else numeric(item, "an image").shape


def batches_of_one_shape(
    images: Iterable[np.ndarray], size_for: Callable[[tuple[int, ...]], int]
) -> Iterator[list[np.ndarray]]:
    for shape, alike in itertools.groupby(images, np.shape):
        yield from batched(alike, size_for(shape))


def batched(images: Iterable[np.ndarray], size: int) -> Iterator[list[np.ndarray]]:
    remaining = iter(images)
    while batch := list(itertools.islice(remaining, size)):
        yield batch
