"""Codes in the forms that classifiers take."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from petapy.api.coding.tiling import Shape, lengths
from petapy.errors import DataError

_SUMMARIES: dict[str, Any] = {"mean": np.mean, "max": np.max}
OUTPUTS = ("grid", "flat", "sparse")


class CodePooling(NamedTuple):
    """Sums up the coefficients' magnitudes in so many regions along each axis, or with none over the whole code."""

    summary: str
    regions: Shape | None

    @classmethod
    def checked(cls, pool: Any, axes: int) -> "CodePooling":
        is_named = isinstance(pool, tuple | list) and len(pool) == 2 and isinstance(pool[0], str)
        summary, regions = pool if is_named else (pool, None) if isinstance(pool, str) else ("mean", pool)
        if summary not in _SUMMARIES:
            raise ValueError(
                f'pool must be "mean", "max", a number of regions, or both, as in ("max", 2), not {pool!r}'
            )
        return cls(summary, None if regions is None else lengths("pool", regions, axes))

    def apply(self, codes: np.ndarray) -> np.ndarray:
        grid, summarize = codes.shape[1:-1], _SUMMARIES[self.summary]
        regions = self.regions or (1,) * len(grid)
        pooled = [
            summarize(np.abs(codes[:, *region]), axis=tuple(range(1, len(grid) + 1)))
            for region in itertools.product(*map(_parts, grid, regions))
        ]
        return np.stack(pooled, axis=1).reshape(len(codes), *(self.regions or ()), codes.shape[-1])


def _parts(length: int, count: int) -> list[slice]:
    """A position on the border between two parts belongs to both."""
    return [slice(part * length // count, -(-(part + 1) * length // count)) for part in range(count)]


def in_form(codes: np.ndarray, pooling: CodePooling | None, output: str) -> Any:
    codes = pooling.apply(codes) if pooling else codes
    if output == "grid":
        return codes
    flat = codes.reshape(len(codes), math.prod(codes.shape[1:]))
    if output == "flat":
        return flat
    from scipy.sparse import csr_array

    return csr_array(flat)


def joined(batches: list[Any]) -> Any:
    if len({batch.shape[1:] for batch in batches}) > 1:
        raise DataError(
            "the data differ in size, so their codes are not one array: use transform_batches, or pool="
        )
    if len(batches) == 1:
        return batches[0]
    if isinstance(batches[0], np.ndarray):
        return np.concatenate(batches)
    from scipy.sparse import vstack

    return vstack(batches, format="csr")
