"""Synapses in SciPy's sparse arrays. Stored zeros are synapses, and each entry of a repeated pair is one."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from petapy.connections.wiring import SynapseList
from petapy.errors import DataError, reason_of
from petapy.ir.rows import sorting
from petapy.modelfile.document import INFINITY

NO_DELAY = np.zeros((), np.int16)


def entries_of(matrix: Any, shape: tuple[int, int], name: object = "the matrix") -> SynapseList:
    """Sorted by pair, without delays."""
    if matrix.shape != shape:
        raise DataError(f"{name} has the shape {matrix.shape}, but (pre neurons, post neurons) is {shape}")
    matrix = matrix.tocoo()
    weights = matrix.data if matrix.dtype.kind in "biuf" else np.array(np.nan)
    if not max(float(weights.max(initial=0)), -float(weights.min(initial=0))) <= INFINITY:
        raise DataError(f"{name} must hold real numbers that are finite in float32")
    weights = weights.astype(np.result_type(weights, np.float32), copy=False)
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


def are_among(known: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Both are sorted, which `np.isin` would not make use of."""
    return np.append(known, -1)[np.searchsorted(known, keys)] == keys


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
