"""Dictionaries as arrays and as weight files."""

import os
from typing import Any

import numpy as np

from petapy.analysis.folders import Output, arrays_of_file
from petapy.api.coding import planes
from petapy.api.coding.items import MOST_COLOURS, finite, numeric
from petapy.api.coding.tiling import Shape, shape_text
from petapy.errors import DataError
from petapy.io.pvp import write_pvp
from petapy.paths import user_path


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def weights_in_file(place: str | os.PathLike[str]) -> tuple[str, Output]:
    """The shared weights in a PVP or HDF5 file, and their name."""
    arrays = arrays_of_file(os.fspath(place))
    found = {name: x for name, x in arrays.items() if x.kind == "shared weights" and len(x.times)}
    if len(found) > 1:
        raise DataError(
            f"{place} holds the weights of {', '.join(found)}: name one, as in {place}:{min(found)}"
        )
    if not found:
        held = ", ".join(f"{len(x.times)} frames of {x.kind}" for x in arrays.values()) or "nothing"
        raise DataError(f"{place} holds {held}, but shared weights are needed")
    return next(iter(found.items()))


def last_features(weights: Output, patch: Shape | None = None) -> np.ndarray:
    """A `patch` of one or three axes says how to read the planes that a file holds."""
    arbors = weights.values[-1]
    if len(arbors) != 1:
        raise DataError(f"{weights.path} holds {len(arbors)} arbors, but a dictionary has one")
    if (
        patch
        and planes.solid(patch)[1:] == arbors.shape[2:4]
        and not arbors.shape[4] % planes.solid(patch)[0]
    ):
        return planes.unstacked(arbors[0], patch)
    return arbors[0]


def as_dictionary(source: Any, axes: int | None = None) -> np.ndarray:
    """A float32 (feature, *patch, channel) copy of an array. Without `axes`, an image's are preferred."""
    array = numeric(source, "the dictionary")
    # A connection's weights begin with an axis of arbors.
    array = array[0] if array.ndim == 5 and len(array) == 1 and axes != 3 else array
    axes = axes or {2: 1, 5: 3}.get(array.ndim, 2)
    if array.ndim not in (axes + 1, axes + 2):
        raise DataError(f"the dictionary must be {shape_text('n_features', axes)}, not {array.shape}")
    if not array.any():
        raise DataError("the dictionary is empty or all zeros")
    return finite(array.astype(np.float32).reshape(*array.shape[: axes + 1], -1), "the dictionary")


def refuse_other_orders(features: np.ndarray) -> None:
    """PyTorch puts the channels second, and SPORCO and Keras put the features last."""
    shape, axes = features.shape, features.ndim - 2
    has_channels_first = axes > 1 and shape[1] <= MOST_COLOURS < shape[-1] == shape[-2]
    has_features_last = (
        axes == 2
        and shape[0] == shape[1] > MOST_COLOURS
        and (shape[2] <= MOST_COLOURS < shape[3] or (shape[3] == 1 and shape[2] > 2 * shape[1]))
    )
    if has_channels_first or has_features_last:
        raise DataError(
            f"a dictionary of {shape} seems to have its {'channels first' if has_channels_first else 'features last'}"
            f", but must be {shape_text('n_features', axes)}. Transpose it, or if it is right, give patch={shape[1:-1]}"
        )


def write_dictionary(path: str | os.PathLike[str], features: np.ndarray) -> None:
    if user_path(path).suffix.lower() != ".pvp":
        raise DataError(f"{path}: a dictionary is saved as a .pvp file. To keep the whole coder, pickle it")
    write_pvp(path, planes.stacked(features)[np.newaxis, np.newaxis], kind="shared weights")
