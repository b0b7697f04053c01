"""Dictionaries that were learned elsewhere."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from petapy.api.coding.images import finite, numeric
from petapy.errors import DataError
from petapy.io.pvp import read_pvp


def as_dictionary(source: Any) -> np.ndarray:
    """A float32 (feature, height, width, channel) copy of an array, or of a weight file's last frame."""
    if isinstance(source, str | os.PathLike):
        file = read_pvp(source)
        if file.kind != "shared weights" or not len(file.times):
            raise DataError(
                f"{source} holds {len(file.times)} frames of {file.kind}, but shared weights are needed"
            )
        source = file.values[-1]
    array = numeric(source, "the dictionary")
    # A connection's weights begin with an axis of arbors.
    array = array[0] if array.ndim == 5 and len(array) == 1 else array
    array = array[..., np.newaxis] if array.ndim == 3 else array
    if array.ndim != 4:
        raise DataError(f"the dictionary must be (n_features, height, width[, channels]), not {array.shape}")
    if not array.any():
        raise DataError("the dictionary is empty or all zeros")
    return finite(array.astype(np.float32), "the dictionary")


def read_lca_pytorch(source: Any) -> tuple[np.ndarray, dict[str, Any]]:
    """The dictionary of an LCAConv2D, its state dict or its weights, and the parameters that it implies."""
    is_module = hasattr(source, "lambda_")
    weights = (
        source.weights if is_module else source.get("weights") if isinstance(source, Mapping) else source
    )
    array = None if weights is None else numeric(weights, "the weights")
    if array is None or array.ndim != 4:
        raise DataError(
            "expected an LCAConv2D, its state_dict, or weights of (features, channels, height, width)"
        )
    dictionary = array.transpose(0, 2, 3, 1)
    if not is_module:
        return dictionary, {}
    return dictionary, {
        "stride": (source.strideh, source.stridew),
        "threshold": float(source.lambda_),
        "positive": bool(source.nonneg),
        "normalize": "image" if source.input_zero_mean or source.input_unit_var else None,
    }
