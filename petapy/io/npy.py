"""The .npy format: its header, and files that are mapped into memory."""

import io
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import DTypeLike

from petapy.errors import DataError, reason_of


def npy_header(dtype: DTypeLike, shape: tuple[int, ...]) -> bytes:
    """What goes before the values, which follow in C order."""
    header, descr = io.BytesIO(), npy_format.dtype_to_descr(np.dtype(dtype))
    npy_format.write_array_header_1_0(header, {"descr": descr, "fortran_order": False, "shape": shape})
    return header.getvalue()


def read_npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether the values are in Fortran order, and their type."""
    is_first_version = npy_format.read_magic(file) == (1, 0)
    return (npy_format.read_array_header_1_0 if is_first_version else npy_format.read_array_header_2_0)(file)


def mapped_npy(path: Path, name: object) -> np.memmap:
    """Pages that were read add up until the mapping is dropped. An error calls the file by `name`."""
    try:
        return npy_format.open_memmap(path, mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise DataError(f"{name}: cannot be read as a NumPy file: {reason_of(error)}") from None
