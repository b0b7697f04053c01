"""What is done to an item before it is coded, and undone afterwards."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from petapy.api.coding.items import finite
from petapy.datasets.preprocessing import FILTERS

NORMALIZATIONS = ("dataset", "image", "mean", "deviation", "range", None)


class Prepared(NamedTuple):
    """`values` are masked as the item was. `restore` takes an estimate of them to the item's own units."""

    values: np.ndarray
    restore: Callable[[np.ndarray], np.ndarray]


def filtered(item: np.ndarray, preprocess: str | None) -> Prepared:
    if preprocess is None:
        return Prepared(item, lambda estimate: estimate)
    known = ~np.ma.getmaskarray(item)
    values, restore = FILTERS[preprocess](np.ma.getdata(finite(item, "the data")), known)
    return Prepared(values if known.all() else np.ma.masked_array(values, ~known), restore)


def own_levels(item: np.ndarray, normalize: str | None) -> tuple[float, float]:
    """What to subtract from an item and what to divide it by, as far as that follows from the item alone."""
    if normalize in ("dataset", None):
        return 0.0, 1.0
    known = np.ma.compressed(finite(item, "the data"))
    if not known.size:
        return 0.0, 1.0
    if normalize == "range":
        lowest = float(known.min())
        return lowest, scale_of(lowest, float(known.max()) - lowest)
    mean, deviation = float(known.mean(dtype=np.float64)), float(known.std(dtype=np.float64))
    return 0.0 if normalize == "deviation" else mean, 1.0 if normalize == "mean" else scale_of(
        mean, deviation
    )


def scale_of(mean: float, deviation: float) -> float:
    """The deviation of a flat item is rounding, which must not be magnified."""
    return deviation if deviation > 1e-12 * abs(mean) else 1.0


def prepared(
    item: np.ndarray, preprocess: str | None, normalize: str | None, fitted: tuple[Any, float]
) -> Prepared:
    """`fitted` are the levels for "dataset"."""
    values, restore = filtered(finite(item, "the data"), preprocess)
    mean, scale = fitted if normalize == "dataset" else own_levels(values, normalize)
    return Prepared((values.astype(np.float64) - mean) / scale, lambda x: restore(x * scale + mean))
