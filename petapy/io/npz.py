"""The .npz format, written and read in pieces, for arrays that no one process holds."""

import io
import math
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from petapy.errors import DataError
from petapy.io.npy import npy_header, read_npy_header


class PiecewiseArray(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]
    pieces: Iterable[np.ndarray]

    @classmethod
    def whole(cls, values: Any) -> "PiecewiseArray":
        values = np.asarray(values)
        return cls(values.dtype, values.shape, [values])


class _Sink(io.RawIOBase):
    def __init__(self) -> None:
        self.chunks: list[bytes] = []

    def write(self, data: Any) -> int:
        self.chunks.append(bytes(data))
        return len(self.chunks[-1])

    def taken(self) -> list[bytes]:
        chunks, self.chunks = self.chunks, []
        return chunks


def npz_chunks(arrays: Mapping[str, PiecewiseArray]) -> Iterator[bytes]:
    """The same arrays give the same bytes."""
    sink = _Sink()
    with zipfile.ZipFile(sink, "w") as archive:
        for name, (dtype, shape, pieces) in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                member.write(npy_header(dtype, shape))
                for piece in pieces:
                    member.write(piece.astype(dtype, copy=False).tobytes())
                    yield from sink.taken()
    yield from sink.taken()


class NpzReader:
    """Reads each array from its start on, flat."""

    def __init__(self, path: Path) -> None:
        try:
            self._archive = zipfile.ZipFile(path)
        except zipfile.BadZipFile as error:
            raise DataError(f"{path.name} is damaged: {error}") from None
        self._name = path.name
        self._members: dict[str, tuple[IO[bytes], tuple[int, ...], np.dtype]] = {}

    def close(self) -> None:
        for member, *_ in self._members.values():
            member.close()
        self._archive.close()

    def take(self, name: str, count: int | None = None) -> np.ndarray:
        """The next values of an array, or all of them."""
        try:
            if name not in self._members:
                member = self._archive.open(f"{name}.npy")
                shape, _, dtype = read_npy_header(member)
                self._members[name] = member, shape, dtype
            member, shape, dtype = self._members[name]
            count = math.prod(shape) if count is None else count
            return np.frombuffer(member.read(count * dtype.itemsize), dtype, count)
        except (KeyError, ValueError, zipfile.BadZipFile) as error:
            raise DataError(f"{self._name} is damaged: {error}") from None
