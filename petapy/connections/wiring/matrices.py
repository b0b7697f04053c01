"""Synapses in SciPy's sparse arrays. Stored zeros are synapses, and each entry of a repeated pair is one."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from petapy.connections.wiring import SynapseList, sorting
from petapy.errors import DataError, reason_of

NO_DELAY = np.zeros((), np.int16)


def entries_of(matrix: Any, shape: tuple[int, int], name: object = "the matrix") -> SynapseList:
    """Sorted by pair, without delays."""
    if matrix.shape != shape:
        raise DataError(f"{name} has the shape {matrix.shape}, but (pre neurons, post neurons) is {shape}")
    matrix = matrix.tocoo()
    weights = matrix.data.astype(float) if matrix.dtype.kind in "biuf" else np.array(np.nan)
    if not max(weights.max(initial=0), -weights.min(initial=0)) <= np.finfo("f4").max:
        raise DataError(f"{name} must hold real numbers that are finite in float32")
    entries = SynapseList(matrix.row, matrix.col, weights, NO_DELAY)
    return entries.where(sorting(entries.keys(shape[1])))


def read_matrix(path: Path, shape: tuple[int, int]) -> SynapseList:
    from scipy import sparse

    try:
        zipfile.ZipFile(path).close()  # or NumPy would advise loading it as a pickle
        stored = sparse.load_npz(path)
        if hasattr(stored, "check_format"):
            stored.check_format()
        matrix = stored.tocoo()
    except Exception as error:  # SciPy, NumPy, zipfile and zlib each have their own
        raise DataError(
            f"{path} cannot be read as a file of scipy.sparse.save_npz: {reason_of(error)}"
        ) from None
    return entries_of(matrix, shape, path)


def partners_in(known: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For sorted keys: how often each is among the sorted `known`, and where. Repeats are matched in order.

    If a key is known less often than it is given, its further repeats get the last place.
    """
    first, repeat = np.searchsorted(known, keys), np.arange(len(keys)) - np.searchsorted(keys, keys)
    counts = np.searchsorted(known, keys, "right") - first
    return counts, first + np.minimum(repeat, counts - 1)


def repeats(keys: np.ndarray) -> np.ndarray:
    """How often each of the sorted keys occurs."""
    return partners_in(keys, keys)[0]
