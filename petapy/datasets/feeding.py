"""Items that come from a Python program."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from petapy.core.schema import INT32_MAX
from petapy.datasets.framing import RawItem
from petapy.datasets.sources import Source
from petapy.errors import DataError
from petapy.io.frames import LazyFrames
from petapy.io.recording import as_activity


def fed_source(
    data: Any,
    size: tuple[int, int, int],
    nbatch: int,
    source_of_frames: Callable[[LazyFrames, str], Source],
    frames: int = 1,
) -> Source:
    """An array is a data set, read only as it is needed. Anything else must be an iterable of such arrays."""

    def source_of_array(array: Any) -> Source:
        if not isinstance(getattr(array, "dtype", None), np.dtype):
            array = np.asarray(array)
        is_one_item = tuple(array.shape) == size or (*array.shape, 1) == size
        return source_of_frames(as_activity(array[np.newaxis] if is_one_item else array, "feed"), "feed")

    def source_of_batch(batch: Any) -> Source:
        try:
            array = np.asarray(batch).copy()  # a generator may fill the same array again
        except (TypeError, ValueError) as error:
            raise DataError(f"feed: each batch must be one array, without labels: {error}") from None
        return source_of_array(array)

    if hasattr(data, "shape"):
        source = source_of_array(data)
        if source.count == 0:
            raise DataError("feed: the array has no items")
        return replace(source, is_constant=False)
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise DataError(f"feed takes an array or an iterable of batches, not a {type(data).__name__}")
    stream = _Stream(data, source_of_batch, nbatch + frames - 1)
    return Source(INT32_MAX // nbatch * nbatch, stream.read, is_constant=False, is_stream=True)


class _Stream:
    """The items of all batches in turn, so that batches need not have the column's size."""

    def __init__(self, batches: Iterable[Any], source_of_batch: Callable[[Any], Source], kept: int) -> None:
        self._batches, self._source_of_batch = batches, source_of_batch
        self._pass: Iterator[Any] = iter(batches)
        self._taken = self._taken_before_pass = 0
        self._waiting: deque[RawItem] = deque()
        # The first batch is loaded twice: to be shown at once, and by the first update.
        self._recent: deque[RawItem] = deque(maxlen=kept)
        self._has_failed = False

    def read(self, index: int) -> RawItem:
        while self._taken <= index:
            while not self._waiting:
                self._take_batch()
            self._recent.append(self._waiting.popleft())
            self._taken += 1
        if self._taken - index > len(self._recent):
            raise DataError(f"the batches have passed item {index} and cannot go back; feed them again")
        return self._recent[index - self._taken]

    def _take_batch(self) -> None:
        """After a failure, going on would leave a batch out in silence, or start the batches again."""
        if self._has_failed:
            raise DataError(f"the batches that were fed stopped after {self._taken} items; feed new ones")
        self._has_failed = True
        source = self._source_of_batch(self._next_batch())
        self._waiting = deque(map(source.read, range(source.count)))
        self._has_failed = False

    def _next_batch(self) -> Any:
        """At its end, a list or a data loader starts again. A generator cannot."""
        while (batch := next(self._pass, None)) is None:
            if self._taken == self._taken_before_pass:
                raise DataError(f"the batches that were fed ran out after {self._taken} items")
            self._pass, self._taken_before_pass = iter(self._batches), self._taken
        return batch
