"""The frames of one layer or connection, whatever file they came from."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from petapy.errors import DataError, suggestion
from petapy.io.frames import LazyFrames
from petapy.io.pvp.header import Header, Kind
from petapy.io.sparse_frames import SparseFrames

HDF5_SUFFIXES = frozenset({".h5", ".hdf5", ".hdf"})


@dataclass(frozen=True, eq=False)
class Recording:
    """Has the attributes of a `PvpFile`. `header` holds the fields of a PVP header that give sizes."""

    path: Path
    kind: Kind
    times: np.ndarray
    values: LazyFrames
    header: Header
    # Within its file, if that holds several.
    name: str = ""
    # Only where the file lists the entries of sparse frames.
    entry_counts: Callable[[], np.ndarray] | None = None
    sparse_frames: Callable[[range], SparseFrames] | None = None

    @classmethod
    def of_array(cls, path: Path, array: LazyFrames) -> "Recording":
        """Take a bare array as activity, or as shared weights if it has their six axes."""
        values = array if array.ndim == 6 else as_activity(array, str(path))
        kind: Kind = "shared weights" if array.ndim == 6 else "dense"
        times = np.arange(len(values), dtype=np.float64)
        return cls(path, kind, times, values, size_fields(values.shape[1:], None, (0, 0)))

    def __len__(self) -> int:
        return len(self.values)


def as_activity(array: LazyFrames | np.ndarray, source: str) -> LazyFrames:
    """View (n, y, x, f), (n, y, x) or (n, f) numbers as n frames of (y, x, f)."""
    if array.dtype.kind not in "biuf":
        raise DataError(f"{source}: the values must be real numbers, not {array.dtype}")
    if array.ndim not in (2, 3, 4) or 0 in array.shape[1:]:
        raise DataError(f"{source}: the shape must be (n, y, x, f), (n, y, x) or (n, f), not {array.shape}")
    shape = (1, 1, array.shape[1]) if array.ndim == 2 else (*array.shape[1:], 1)[:3]
    if isinstance(array, LazyFrames):
        return array.viewed((len(array), *shape))
    return LazyFrames.one_by_one((len(array), *shape), array.dtype, lambda n: np.reshape(array[n], shape))


def size_fields(frame_shape: Sequence[int], grid: Sequence[int] | None, margin: Sequence[int]) -> Header:
    """The header of a `Recording`. Only weights have a `grid` and `margin` of their own."""
    fields = {}
    if len(frame_shape) == 5:
        fields = dict(zip(("numRecords", "numPatches", "nyp", "nxp", "nfp"), frame_shape, strict=True))
        grid = (1, 1, frame_shape[1]) if grid is None else grid
    ny, nx, nf = frame_shape[:3] if grid is None else grid
    fields |= {
        "nx": nx,
        "ny": ny,
        "nf": nf,
        "nxExtended": nx + 2 * margin[1],
        "nyExtended": ny + 2 * margin[0],
    }
    return {name: int(value) for name, value in fields.items()}


def patch_grid(header: Header) -> tuple[tuple[int, int, int], tuple[int, int]]:
    """The (ny, nx, nf) grid and (my, mx) margin of weights. In old files only `numPatches` is reliable."""
    ny, nx, nf, patches = header["ny"], header["nx"], header["nf"], header["numPatches"]
    for my, mx in (((header["nyExtended"] - ny) // 2, (header["nxExtended"] - nx) // 2), (0, 0)):
        if min(my, mx) >= 0 and math.prod((ny + 2 * my, nx + 2 * mx, nf)) == patches:
            return (ny, nx, nf), (my, mx)
    return (1, 1, patches), (0, 0)


def split_member(path: str) -> tuple[str, str | None]:
    """Split `run.h5:V1` into the file and the name of something inside it."""
    match = re.fullmatch(r"(.+\.(?:h5|hdf5|hdf|npz)):(.+)", path, re.IGNORECASE)
    return (match[1], match[2].strip("/")) if match else (path, None)


def choose_member(path: Path, name: str | None, names: Sequence[str]) -> str:
    """The name that was asked for, or the only one that the file has."""
    if not names:
        raise DataError(f"{path}: the file holds no frames")
    if name is None and len(names) > 1:
        raise DataError(f"{path} holds {', '.join(names)}; name one of them, as in {path}:{names[0]}")
    if name is not None and name not in names:
        raise DataError(f"{path} holds {', '.join(names)}, but no {name}{suggestion(name, names)}")
    return name or names[0]
