"""Tables of an event camera's records, in arrays, .npy files and HDF5 files. A file is read only in part."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from petapy.errors import DataError
from petapy.io.hdf5.layout import is_ours
from petapy.io.hdf5.transactions import read_consistently
from petapy.io.npy import mapped_npy
from petapy.io.recording import choose_member

_SPELLINGS = {"x": "x", "y": "y", "t": "t", "timestamp": "t", "p": "p", "polarity": "p"}


class EventTable(NamedTuple):
    """`read(rows)` gives x and t, and y and p if the table has them."""

    length: int
    read: Callable[[slice], dict[str, np.ndarray]]


def _fields(names: Iterable[str] | None) -> dict[str, str]:
    """The table's own name for each field. Empty if these are not events."""
    found = {_SPELLINGS[name.lower()]: name for name in names or () if name.lower() in _SPELLINGS}
    return found if {"x", "t"} <= found.keys() else {}


def _columns(records: np.ndarray) -> dict[str, np.ndarray]:
    return {field: np.array(records[name]) for field, name in _fields(records.dtype.names).items()}


def table_of_array(records: Callable[[], np.ndarray]) -> EventTable:
    dtype, shape = records().dtype, records().shape
    if len(shape) != 1 or not _fields(dtype.names):
        raise DataError(
            f"events must be a list of records with the fields x, y, t and p, not {dtype} of shape {shape}. "
            "numpy.rec.fromarrays([x, y, t, p], names='x,y,t,p') makes such a list"
        )
    return EventTable(shape[0], lambda rows: _columns(records()[rows]))


def table_of_npy(path: Path) -> EventTable:
    """Each read maps the file anew."""
    return table_of_array(partial(mapped_npy, path.absolute(), path))


def _fields_of(member: Any) -> dict[str, str]:
    """A data set of records, or a group with a data set for each field."""
    return _fields(member.dtype.names if hasattr(member, "dtype") else member)


def table_of_hdf5(path: Path, name: str | None) -> EventTable | None:
    """None for the output of a run, which holds frames."""
    absolute_path = path.absolute()

    def describe(hdf5: Any) -> EventTable | None:
        if is_ours(hdf5, path):
            return None
        names = ["/"]
        hdf5.visit(names.append)
        if not (tables := [name for name in names if _fields_of(hdf5[name])]):
            raise DataError(f"{path} has no data set of records, and no group, with the fields x, y, t and p")
        chosen = choose_member(path, "/" if name == "" else name, tables)
        member = hdf5[chosen]
        parts = [member] if hasattr(member, "dtype") else [member[x] for x in _fields_of(member).values()]
        shapes: set[tuple[int, ...]] = {getattr(part, "shape", ()) for part in parts}
        if len(shapes) > 1 or len(shape := shapes.pop()) != 1:
            raise DataError(f"{path}: the fields of {chosen} must be lists of one length")
        return EventTable(
            shape[0], lambda rows: read_consistently(absolute_path, lambda file: _read(file[chosen], rows))
        )

    return read_consistently(path, describe)


def _read(member: Any, rows: slice) -> dict[str, np.ndarray]:
    if hasattr(member, "dtype"):
        return _columns(member[rows])
    return {field: member[name][rows] for field, name in _fields_of(member).items()}
