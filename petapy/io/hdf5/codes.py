"""The files of `petapy encode`: a name, a shape and a row of a sparse matrix for each code. See docs/encoding.md."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from petapy.errors import DataError
from petapy.io.hdf5.layout import create_dataset, extend
from petapy.io.hdf5.transactions import ConsistentReader, read_consistently
from petapy.io.replacing import replacing
from petapy.paths import user_path
from petapy.version import __version__

FORMAT, FORMAT_VERSION = "petapy codes", 1
_BLOCK_ENTRIES = 2**16


class NamedCode(NamedTuple):
    """`indices` are the places of the values that are not 0, in the flattened code."""

    name: str
    shape: tuple[int, ...]
    indices: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, name: str, code: np.ndarray) -> "NamedCode":
        indices = np.flatnonzero(code)
        return cls(name, code.shape, indices, code.flat[indices])


def holds_codes(path: Path) -> bool:
    with suppress(DataError):
        return path.is_file() and read_consistently(
            path, lambda hdf5: str(hdf5.attrs.get("format")) == FORMAT
        )
    return False


@contextmanager
def writing_codes(
    path: Path, settings: Mapping[str, str]
) -> Iterator[Callable[[Sequence[NamedCode | str]], None]]:
    """Gives a function that adds codes, or the names of items that have none. The file appears at the end."""
    import h5py

    with replacing(path) as draft, h5py.File(draft, "w") as hdf5:
        hdf5.attrs.update(settings, format=FORMAT, format_version=FORMAT_VERSION, petapy_version=__version__)
        for name in ("names", "skipped"):
            hdf5.create_dataset(name, (0,), h5py.string_dtype(), maxshape=(None,), chunks=(1024,))
        # They stay open, or each addition would compress their last chunks anew.
        data = create_dataset(hdf5, "data", np.float32, ("entry",))
        indices = create_dataset(hdf5, "indices", np.int64, ("entry",))
        indptr = create_dataset(hdf5, "indptr", np.int64, ("code",))
        extend(indptr, [0])
        shapes = None

        def add(results: Sequence[NamedCode | str]) -> None:
            nonlocal shapes
            if skipped := [os.fsencode(x) for x in results if isinstance(x, str)]:
                extend(hdf5["skipped"], skipped)
            if codes := [x for x in results if not isinstance(x, str)]:
                if shapes is None:
                    shapes = create_dataset(
                        hdf5, "shapes", np.int64, ("code", "axis"), (len(codes[0].shape),)
                    )
                extend(hdf5["names"], [os.fsencode(code.name) for code in codes])
                extend(shapes, [code.shape for code in codes])
                extend(indptr, len(data) + np.cumsum([len(code.values) for code in codes]))
                extend(data, np.concatenate([code.values for code in codes]))
                extend(indices, np.concatenate([code.indices for code in codes]))

        yield add


class Codes:
    """`codes[i]` or `codes[name]` reads one code as a dense array. `skipped` names the items that have none."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        read_consistently(path, self._read_index)

    def __getstate__(self) -> dict[str, Any]:
        """A data loader may send this to its workers."""
        return {name: value for name, value in vars(self).items() if name != "_reader"}

    @cached_property
    def _reader(self) -> ConsistentReader:
        return ConsistentReader(self.path, lambda hdf5, file: (hdf5["data"], hdf5["indices"]))

    def _read_index(self, hdf5: Any) -> None:
        if str(hdf5.attrs.get("format")) != FORMAT:
            raise DataError(f"{self.path} is not a file that petapy encode wrote")
        if (version := hdf5.attrs["format_version"]) > FORMAT_VERSION:
            raise DataError(f"{self.path} has format version {version}, which needs a newer petapy")
        self.names, self.skipped = (list(map(os.fsdecode, hdf5[x][:])) for x in ("names", "skipped"))
        self.shapes: np.ndarray = hdf5["shapes"][:]
        self.settings = {name: str(hdf5.attrs[name]) for name in ("run", "coder")}
        self._bounds = hdf5["indptr"][:]

    def __repr__(self) -> str:
        sizes = np.unique(self.shapes, axis=0)
        shape = tuple(sizes[0].tolist()) if len(sizes) == 1 else f"{len(sizes):,} shapes"
        active = self._bounds[-1] / self.shapes.prod(axis=1).sum()
        return f"{len(self):,} codes of {shape}, {active:.2%} not zero"

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[np.ndarray]:
        first = 0
        while first < len(self):
            stop = max(
                int(np.searchsorted(self._bounds, self._bounds[first] + _BLOCK_ENTRIES)) - 1, first + 1
            )
            yield from self._dense(first, stop)
            first = stop

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    def _entries(self, first: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        part = slice(self._bounds[first], self._bounds[stop])
        return self._reader(lambda lists: (lists[0][part], lists[1][part]))

    def __getitem__(self, key: int | str) -> np.ndarray:
        number = self._numbers[key] if isinstance(key, str) else range(len(self))[key]
        return next(self._dense(number, number + 1))

    def _dense(self, first: int, stop: int) -> Iterator[np.ndarray]:
        values, indices = self._entries(first, stop)
        bounds = (self._bounds[first : stop + 1] - self._bounds[first]).tolist()
        for shape, part in zip(self.shapes[first:stop], map(slice, bounds, bounds[1:]), strict=True):
            code = np.zeros(shape, np.float32)
            code.reshape(-1)[indices[part]] = values[part]
            yield code

    def matrix(self) -> Any:
        """All the codes as a SciPy CSR array, with a row for each, as scikit-learn takes them."""
        from scipy.sparse import csr_array

        if (self.shapes != self.shapes[0]).any():
            raise DataError(
                f"the codes in {self.path} differ in size: read them one by one, or encode with --pool"
            )
        values, indices = self._entries(0, len(self))
        shape = len(self), math.prod(self.shapes[0].tolist())
        # Many of scikit-learn's estimators refuse longer indices.
        index_type = np.int32 if max(len(values), *shape) < 2**31 else np.int64
        return csr_array((values, indices.astype(index_type), self._bounds.astype(index_type)), shape)


def open_codes(path: str | os.PathLike[str]) -> Codes:
    """Open a file that `petapy encode` wrote. The codes are read only when they are asked for."""
    return Codes(user_path(path))
