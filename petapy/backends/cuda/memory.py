"""Keeps every field in a device's memory. The host sees values only when it reads them."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from petapy.backends.base import Backend, Program
from petapy.backends.cuda.context import AddressTable, LoweringContext, Workspace
from petapy.backends.cuda.device import Buffer, Device
from petapy.backends.cuda.presence import GpuUnusable
from petapy.errors import PetapyError
from petapy.ir.fields import Field, View
from petapy.ir.ops import assign

MEBIBYTE = 2**20


class DeviceBackend(Backend):
    def __init__(self, name: str, device: Device, precision: str = "float32") -> None:
        super().__init__()
        if precision == "tf32" and not device.has_tensor_cores:
            raise GpuUnusable(
                f"precision tf32 needs compute capability 8.0, which {device.description} lacks. Use float32"
            )
        self.name = name
        self.device = device
        self.context = LoweringContext(precision, self.switched_off)
        # Rises whenever a field's address may have changed.
        self.adoptions = 0
        self._buffers: WeakKeyDictionary[Field, Buffer] = WeakKeyDictionary()
        self._staged_copies: dict[tuple[View, View], Program] = {}

    @property
    def description(self) -> str:
        precision = "" if self.context.precision == "float32" else f", {self.context.precision}"
        return f"{self.name} ({self.device.description}{precision})"

    def read(self, view: View, step: int = 0) -> np.ndarray:
        if view.size and not view.is_dense:
            staging = self.context.workspace("staging", view.shape, view.dtype)
            self._copy(view, staging, step)
            view = staging
        values = np.empty(view.shape, view.dtype)
        with self.sharing_memory():
            self.device.download(self.buffer(view.field), _byte_offset(view, step), values)
        return values

    def write(self, view: View, values: ArrayLike, step: int = 0) -> None:
        if view.size and not view.is_dense:
            staging = self.context.workspace("staging", view.shape, view.dtype)
            self.write(staging, values)
            self._copy(staging, view, step)
            return
        with self.sharing_memory():
            dense = _dense(values, view.shape, view.dtype)
            self.device.upload(self.buffer(view.field), _byte_offset(view, step), dense)
        self.versions.advance(view.field)

    def _copy(self, source: View, target: View, step: int) -> None:
        if (source, target) not in self._staged_copies:
            self._staged_copies[source, target] = self.compile([assign(target, source)])
        self._staged_copies[source, target](step, 1)

    def read_steps(self, field: Field, first_step: int, count: int) -> np.ndarray:
        values = np.empty((count, *field.shape), field.dtype)
        for offset, part in _stretches_of_ring(field, first_step, values):
            self.device.download(self.buffer(field), offset, part)
        return values

    def write_steps(self, field: Field, first_step: int, values: np.ndarray) -> None:
        dense = _dense(values, (len(values), *field.shape), field.dtype)
        for offset, part in _stretches_of_ring(field, first_step, dense):
            self.device.upload(self.buffer(field), offset, part)
        self.versions.advance(field)

    def adopt(self, field: Field, array: Any) -> None:
        if not array.flags.c_contiguous or (array.dtype, array.nbytes) != (field.dtype, field.nbytes):
            raise ValueError(f"{field} cannot adopt {array.dtype}{array.shape}, or one that is not dense")
        self._buffers[field] = self.device.wrap(array)
        self._note_move(field)

    def release(self, field: Field) -> None:
        """Forget an adopted array. Its owner's stream already waits for our work on it."""
        self._buffers.pop(field, None)
        self._note_move(field)

    def _note_move(self, field: Field) -> None:
        for table in [x for x in self._buffers if isinstance(x, AddressTable) and field in x.fields]:
            del self._buffers[table]
        self.versions.advance(field)
        self.adoptions += 1

    def sharing_memory(self) -> AbstractContextManager[None]:
        """Surrounds work that may touch a caller's arrays."""
        return self.device.in_turn_with_caller() if self.adoptions else nullcontext()

    def free_memory(self) -> int:
        return self.device.free_memory()

    def close(self) -> None:
        self._staged_copies.clear()
        self._buffers.clear()
        self.adoptions += 1  # no graph may run on the memory that was given back
        self.device.close()

    def buffer(self, field: Field) -> Buffer:
        """The memory of all slots of a field."""
        if field not in self._buffers:
            buffer = self._allocate(field)
            if isinstance(field, AddressTable):
                rows = [[self._address(x) if isinstance(x, View) else x for x in row] for row in field.rows]
                self.device.upload(buffer, 0, np.array(rows, np.int64))
            elif field.contents is not None:
                shape = (field.slots, *field.shape)
                self.device.upload(buffer, 0, _dense(field.contents(), shape, field.dtype))
            elif not isinstance(field, Workspace):
                self.device.clear(buffer)
            self._buffers[field] = buffer
        return self._buffers[field]

    def _address(self, view: View) -> int:
        return self.buffer(view.field).address + view.offset * view.dtype.itemsize

    def _allocate(self, field: Field) -> Buffer:
        try:
            return self.device.allocate(field.nbytes)
        except MemoryError:
            held = sum(buffer.nbytes for buffer in self._buffers.values())
            raise PetapyError(
                f"{self.device.description} is out of memory: {field.name} needs "
                f"{math.ceil(field.nbytes / MEBIBYTE):,} MiB, {self.free_memory() // MEBIBYTE:,} MiB are "
                f"free, and the model already holds {held // MEBIBYTE:,} MiB. "
                "Lower nbatch, use more GPUs through MPI, or run with --backend cpu"
            ) from None


def _dense(values: ArrayLike, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    if isinstance(values, np.ndarray) and (values.shape, values.dtype) == (shape, dtype):
        return np.ascontiguousarray(values)
    dense = np.empty(shape, dtype)
    dense[...] = values
    return dense


def _byte_offset(view: View, step: int) -> int:
    return int(view.slot(step) * view.field.size + view.offset) * view.dtype.itemsize


def _stretches_of_ring(field: Field, first_step: int, values: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Cut the values of successive steps where the ring wraps around. Each part has its place in bytes."""
    done = 0
    while done < len(values):
        view, step = field.view(), first_step + done
        part = values[done : done + field.slots - view.slot(step)]
        yield _byte_offset(view, step), part
        done += len(part)
