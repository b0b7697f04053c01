"""The object that owns a connection's numbers."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from petapy.backends.base import Backend
from petapy.backends.host import HostBackend
from petapy.backends.numpy import NumpyBackend
from petapy.io.replacing import replacing
from petapy.ir.delivery import Filter, Patches
from petapy.ir.fields import Field, View
from petapy.parallel.team import Team
from petapy.paths import user_path
from petapy.weights import files
from petapy.weights.geometry import AxisGeometry, Patch, PatchGeometry, Size

Guard = Callable[[], AbstractContextManager[object]]


def _read_only(values: np.ndarray) -> np.ndarray:
    view = values.view()
    view.flags.writeable = False
    return view


class Weights:
    """float32 values, shaped (arbor, data patch, nyp, nxp, nfp).

    Shared weights have a data patch for each cell of the unit tile and pre feature; others have one for
    each pre neuron, halo included. Read them with `data`, and change them inside `edit`.
    """

    def __init__(
        self, geometry: PatchGeometry, num_arbors: int = 1, shared: bool = True, plastic: bool = False
    ):
        if num_arbors < 1:
            raise ValueError(f"num_arbors must be at least 1, not {num_arbors}")
        self.geometry, self.num_arbors, self.shared, self.plastic = geometry, num_arbors, shared, plastic
        # The model time of the last change, and a count of changes, which tells apart two at one time.
        self.timestamp = 0.0
        self.revision = 0
        # Those of the changes that came from the host, and not from ops.
        self.edits = 0
        self.name = "weights"
        # Slices of y and x, if this rank knows only its own part of each patch.
        self.known_part: tuple[slice, ...] | None = None
        self.backend: Backend = NumpyBackend()
        self._downloaded: tuple[int, np.ndarray] | None = None
        self._snapshot: tuple[int, np.ndarray] | None = None
        self._is_being_edited = False
        # A column that lends its weights to a program puts its guards here.
        self.reading: Guard = nullcontext
        self.changing: Guard = nullcontext

    @classmethod
    def like(cls, other: "Weights") -> "Weights":
        """Zeros with the same geometry, arbors and sharing."""
        return cls(other.geometry, other.num_arbors, other.shared, other.plastic)

    def __repr__(self) -> str:
        return f"<Weights {self.shape}, {'shared' if self.shared else 'not shared'}>"

    @property
    def data_patch_grid(self) -> Size:
        """The y, x and feature factors of the number of data patches."""
        return self.geometry.unit_cell if self.shared else self.geometry.extended_shape

    @property
    def num_data_patches(self) -> int:
        return math.prod(self.data_patch_grid)

    @property
    def num_data_patches_y(self) -> int:
        return self.data_patch_grid[0]

    @property
    def num_data_patches_x(self) -> int:
        return self.data_patch_grid[1]

    @property
    def num_data_patches_f(self) -> int:
        return self.data_patch_grid[2]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.num_arbors, self.num_data_patches, *self.geometry.patch_shape

    @cached_property
    def field(self) -> Field:
        """The storage: (1, arbor, data patch, entry)."""
        self.geometry.is_fixed = True
        return Field(self.name, (1, self.num_arbors, self.num_data_patches, self.geometry.patch_size))

    def _on_host(self) -> np.ndarray:
        if isinstance(self.backend, HostBackend):
            return self.backend.array(self.field.view()).reshape(self.shape)
        if self._downloaded is None or self._downloaded[0] != self.revision:
            self._downloaded = self.revision, self.backend.read(self.field.view()).reshape(self.shape)
        return self._downloaded[1]

    def borrow(self) -> np.ndarray:
        """The values without a copy, read-only, for use at once: a step or an edit may change them."""
        return _read_only(self._on_host())

    @property
    def data(self) -> np.ndarray:
        """The values of this moment, read-only. They are copied once after each change, however often read."""
        with self.reading():
            if self._is_being_edited:
                return _read_only(self.borrow().copy())
            if self._snapshot is None or self._snapshot[0] != self.revision:
                self._snapshot = self.revision, self.borrow().copy()
            return _read_only(self._snapshot[1])

    @data.setter
    def data(self, values: ArrayLike) -> None:
        try:
            fitted = np.broadcast_to(np.asarray(values, np.float32), self.shape)
        except (TypeError, ValueError) as error:
            raise ValueError(f"weights need numbers that fit the shape {self.shape}: {error}") from None
        with self.edit() as stored:
            stored[...] = fitted

    @contextmanager
    def edit(self, time: float | None = None) -> Iterator[np.ndarray]:
        """Give the values to change in place. Afterwards everything derived from them is refreshed."""
        with self.changing():
            values, was_being_edited = self._on_host(), self._is_being_edited
            self._is_being_edited = True
            try:
                yield values
            finally:
                self._is_being_edited = was_being_edited
                self.backend.write(self.field.view(), values.reshape(self.field.shape))
                self.mark_changed(self.timestamp if time is None else time)
                self.edits += 1
                self._downloaded = self.revision, values

    def detach(self) -> None:
        """Keep the present values, so that they outlive the back end."""
        values, self.backend = self._on_host(), NumpyBackend()
        self.backend.adopt(self.field, values)
        self.reading = self.changing = nullcontext

    def mark_changed(self, time: float) -> None:
        """Record that ops have written the field."""
        self.timestamp = float(time)
        self.revision += 1
        self._snapshot = None

    def patch(self, patch_index: int) -> Patch:
        return self.geometry.patch(patch_index)

    @cached_property
    def lookup(self) -> np.ndarray:
        """The patch-to-data table, shaped like the extended pre layer."""
        if self.shared:
            return self.geometry.unit_cell_indices
        return np.arange(self.field.shape[2], dtype=np.int32).reshape(self.geometry.extended_shape)

    def data_index(self, patch_index: int) -> int:
        return int(self.lookup.reshape(-1)[patch_index])

    def data_by_data_index(self, arbor: int, data_index: int) -> np.ndarray:
        with self.reading():
            return _read_only(self.borrow()[arbor, data_index].copy())

    def data_by_patch_index(self, arbor: int, patch_index: int) -> np.ndarray:
        return self.data_by_data_index(arbor, self.data_index(patch_index))

    def min(self, arbor: int | None = None) -> float:
        with self.reading():
            return float(self._in_use(arbor).min())

    def max(self, arbor: int | None = None) -> float:
        with self.reading():
            return float(self._in_use(arbor).max())

    def _in_use(self, arbor: int | None) -> np.ndarray:
        values = self.borrow() if arbor is None else self.borrow()[[arbor]]
        if self.shared:
            return values
        values = values.reshape(-1, *self.data_patch_grid, *self.geometry.patch_shape)
        return values[np.broadcast_to(self.geometry.in_use(), values.shape)]

    def save(self, path: str | PathLike[str], *, compressed: bool = False) -> None:
        """Write a weight PVP file of one frame, as float32 or as one byte per weight."""
        with self.reading(), replacing(user_path(path)) as draft:
            draft.write_bytes(files.encode(self, self.timestamp, Team(), compressed=compressed))

    def load(self, path: str | PathLike[str], frame: int = -1) -> None:
        """Take the values, and the time, of one frame of a weight PVP file."""
        files.load(self, user_path(path), frame, Team(), keep_time=True)

    # How ops address the values.

    def filter(self, arbor: int, field: Field | None = None) -> Filter:
        """One arbor of shared weights, or of another field with their layout and perhaps one post feature."""
        field, geometry, features = field or self.field, self.geometry, self.geometry.pre_shape[2]
        patch_size = field.shape[3]
        nfp = patch_size // (geometry.nyp * geometry.nxp)

        def offsets(axis: AxisGeometry, cell_stride: int, entry_stride: int) -> np.ndarray:
            taps = np.arange(axis.taps.taps)
            return (axis.taps.offset - taps) % axis.cell * cell_stride + taps // axis.cell * entry_stride

        return Filter(
            field,
            sources=(arbor * self.num_data_patches + np.arange(features)) * patch_size,
            rows=offsets(geometry.y, geometry.x.cell * features * patch_size, geometry.nxp * nfp),
            columns=offsets(geometry.x, features * patch_size, nfp),
            targets=np.arange(nfp),
        )

    @cached_property
    def _table(self) -> View:
        shape = (1, *self.geometry.extended_shape)
        return Field(f"{self.name} lookup", shape, np.int32, contents=lambda: self.lookup).view()

    def patches(
        self, arbor: int, owners: View, origin: tuple[int, int], field: Field | None = None
    ) -> Patches:
        """One arbor's patches for a view of pre neurons that begins at `origin`."""
        y, x = (origin[axis] - int(self.geometry.positions(axis)[0]) for axis in (0, 1))
        table = self._table[:, y : y + owners.shape[1], x : x + owners.shape[2]]
        offset = arbor * self.num_data_patches * self.geometry.patch_size
        return Patches(field or self.field, offset, self.geometry.patch_shape, table)
