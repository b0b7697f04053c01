"""Fields in the host's memory, for the back ends that compute there."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from petapy.backends.base import Backend
from petapy.ir.fields import Field, View
from petapy.parallel.resources import total_host_memory

CACHE_LINE = 64
# NumPy asks Linux for huge pages, of 2 MiB, for arrays from this size on.
_HUGE_ARRAY = 2**22


def aligned_zeros(count: int, dtype: np.dtype) -> np.ndarray:
    raw = np.zeros(count * dtype.itemsize + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + count * dtype.itemsize].view(dtype)


class Arena:
    """Cuts small arrays from large ones. Scattered reads of many small ones would mostly wait for page tables."""

    def __init__(self) -> None:
        self._rest, self._given = np.zeros(0, np.uint8), 0

    def zeros(self, count: int, dtype: np.dtype) -> np.ndarray:
        size = count * dtype.itemsize
        self._given += size
        if size >= _HUGE_ARRAY or self._given < _HUGE_ARRAY // 2:
            return aligned_zeros(count, dtype)
        if size > len(self._rest):
            self._rest = aligned_zeros(4 * _HUGE_ARRAY, self._rest.dtype)
        # Spare lines keep arrays of one size from competing for the same places in the cache.
        array, self._rest = self._rest[:size], self._rest[(size // CACHE_LINE + 5) * CACHE_LINE :]
        return array.view(dtype)


class HostBackend(Backend):
    def __init__(self) -> None:
        super().__init__()
        self._storage: WeakKeyDictionary[Field, np.ndarray] = WeakKeyDictionary()
        self._arena = Arena()

    def storage(self, field: Field) -> np.ndarray:
        """All slots of a field, flat."""
        if (flat := self._storage.get(field)) is None:
            flat = self._storage[field] = self._arena.zeros(field.slots * field.size, field.dtype)
            if field.contents is not None:
                flat.reshape(field.slots, *field.shape)[...] = field.contents()
        return flat

    def array(self, view: View, step: int = 0) -> np.ndarray:
        return view.select(self.storage(view.field), step)

    def read(self, view: View, step: int = 0) -> np.ndarray:
        return self.array(view, step).copy()

    def write(self, view: View, values: ArrayLike, step: int = 0) -> None:
        self.array(view, step)[...] = values
        self.versions.advance(view.field)

    def read_steps(self, field: Field, first_step: int, count: int) -> np.ndarray:
        slots = np.arange(first_step, first_step + count) % field.slots
        return self.storage(field).reshape(field.slots, *field.shape)[slots]

    def borrow_steps(self, field: Field, first_step: int, count: int) -> list[np.ndarray]:
        ring, first = self.storage(field).reshape(field.slots, *field.shape), first_step % field.slots
        wrapped = first + count - field.slots
        return [ring[first:], ring[:wrapped]] if wrapped > 0 else [ring[first : first + count]]

    def write_steps(self, field: Field, first_step: int, values: np.ndarray) -> None:
        slots = np.arange(first_step, first_step + len(values)) % field.slots
        self.storage(field).reshape(field.slots, *field.shape)[slots] = values
        self.versions.advance(field)

    def adopt(self, field: Field, array: Any) -> None:
        self._storage[field] = array.reshape(-1)
        self.versions.advance(field)

    def release(self, field: Field) -> None:
        self._storage.pop(field, None)

    def release_all(self) -> None:
        for field in list(self._storage):
            self.release(field)
        self._arena = Arena()

    def free_memory(self) -> int:
        return total_host_memory()
