"""Where listed synapses come from: random numbers or a SciPy file.

A synapse's key is pre * (number of post neurons) + post, with neurons numbered as in a PVP frame.
"""

import io
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from petapy.errors import DataError

_SYNAPSES_AT_ONCE = 2**18


class Wiring(NamedTuple):
    """Sorted by key. `arbors` says which of the connection's delays each has."""

    keys: np.ndarray
    weights: np.ndarray
    arbors: np.ndarray

    def where(self, chosen: np.ndarray) -> "Wiring":
        return Wiring(*(values[chosen] for values in self))

    @classmethod
    def joined(cls, parts: Iterable["Wiring"]) -> "Wiring":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Draws:
    """Uniform numbers from 0 up to 1. They are made from raw PCG64 words, which NumPy promises never to change."""

    def __init__(self, seed: int, purpose: int) -> None:
        self._words = np.random.PCG64([seed, purpose])

    def __call__(self, count: int) -> np.ndarray:
        return (self._words.random_raw(count) >> 11) * 2.0**-53


def random_keys(pairs: int, probability: float, draw: Draws) -> Iterator[np.ndarray]:
    """Each key below `pairs` with this probability, in rising pieces. Drawing gaps takes time per synapse."""
    if probability == 0:
        yield np.empty(0, np.int64)
        return
    log_of_absence = math.log1p(-probability) if probability < 1 else -math.inf
    count = min(_SYNAPSES_AT_ONCE, math.ceil(pairs * probability) + 1, 2**62 // pairs)
    last = -1
    while last < pairs:
        with np.errstate(over="ignore"):
            skipped = np.minimum(np.log1p(-draw(count)) / log_of_absence, pairs)
        keys = last + np.cumsum(skipped.astype(np.int64) + 1)
        last = int(keys[-1])
        yield keys[keys < pairs]


def read_matrix(path: Path, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys and the values of all that a SciPy file stores, explicit zeros included."""
    from scipy import sparse

    try:
        stored = sparse.load_npz(path)
        if hasattr(stored, "check_format"):
            stored.check_format()
        matrix = stored.tocoo()
    except Exception as error:  # SciPy, NumPy, zipfile and zlib each have their own
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"{path} cannot be read as a file of scipy.sparse.save_npz: {reason}") from None
    if matrix.shape != shape:
        raise DataError(f"{path} has the shape {matrix.shape}, but (pre neurons, post neurons) is {shape}")
    matrix.sum_duplicates()
    if matrix.dtype.kind not in "biuf" or not (abs(matrix.data.astype(float)) <= np.finfo("f4").max).all():
        raise DataError(f"{path} must hold real numbers that are finite in float32")
    keys = matrix.row.astype(np.int64) * shape[1] + matrix.col
    order = np.argsort(keys, kind="stable")
    return keys[order], matrix.data[order]


def as_matrix(sources: np.ndarray, targets: np.ndarray, weights: np.ndarray, shape: tuple[int, int]) -> Any:
    from scipy import sparse

    return sparse.csr_array((weights, (sources, targets)), shape=shape)


def matrix_bytes(matrix: Any) -> bytes:
    from scipy import sparse

    file = io.BytesIO()
    sparse.save_npz(file, matrix, compressed=False)
    return file.getvalue()
