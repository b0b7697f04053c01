"""lca-pytorch's layers, read through their public attributes."""

import logging
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from petapy.api.coding.items import numeric
from petapy.errors import DataError

log = logging.getLogger("petapy")

_STRIDES = {1: ("stridet",), 2: ("strideh", "stridew"), 3: ("stridet", "strideh", "stridew")}
_TRANSFERS = {"soft_threshold": "soft", "hard_threshold": "hard"}
# By input_zero_mean and input_unit_var.
_NORMALIZATIONS = {
    (True, True): "image",
    (True, False): "mean",
    (False, True): "deviation",
    (False, False): None,
}
_NORM_TOLERANCE = 0.01
# How long a code with a hard threshold may take to settle.
_LEAST_STEPS, _TIME_CONSTANTS = 5000, 50


def read_lca_pytorch(source: Any, given: Collection[str]) -> tuple[np.ndarray, dict[str, Any]]:
    """The dictionary of a layer, its state dict or its weights, and the parameters that it implies.

    A setting whose counterpart the caller has `given` is not refused.
    """
    is_module = hasattr(source, "lambda_")
    weights = (
        source.weights if is_module else source.get("weights") if isinstance(source, Mapping) else source
    )
    array = None if weights is None else numeric(weights, "the weights")
    if array is None or array.ndim - 2 not in _STRIDES:
        raise DataError(
            "expected an LCAConv1D, LCAConv2D or LCAConv3D, its state_dict, or weights of (features, channels, *patch)"
        )
    dictionary, patch = np.moveaxis(array, 1, -1), array.shape[2:]
    if not is_module:
        return dictionary, {"patch": patch}
    if getattr(source, "return_all_ts", False):
        raise DataError(
            "return_all_ts cannot be taken over, since only the finished code is kept: set it to False"
        )
    if np.abs(np.linalg.norm(array.reshape(len(array), -1), axis=1) - 1).max() > _NORM_TOLERANCE:
        log.warning(
            "the layer's weights do not have the norm 1, so its codes differ: call its normalize_weights()"
        )
    stride = tuple(getattr(source, name) for name in _STRIDES[len(patch)])
    return dictionary, {
        "patch": patch,
        "stride": stride,
        "pad": _pad(source, patch, stride),
        "threshold": float(source.lambda_),
        "positive": bool(source.nonneg),
        "normalize": _NORMALIZATIONS[bool(source.input_zero_mean), bool(source.input_unit_var)],
        **_transfer(source, given),
    }


def _pad(layer: Any, patch: tuple[int, ...], stride: tuple[int, ...]) -> Any:
    if getattr(layer, "pad", "same") == "valid":
        return "valid"
    # Under a long stride, petapy's "same" would move the patches so as to cover the last pixels.
    pads = [
        "same" if length >= 2 * step - 1 else length // 2 for length, step in zip(patch, stride, strict=True)
    ]
    if len(patch) == 3 and getattr(layer, "no_time_pad", False):
        pads[0] = "valid"
    return "same" if set(pads) == {"same"} else tuple(pads)


def _transfer(layer: Any, given: Collection[str]) -> dict[str, Any]:
    function = getattr(layer, "transfer_func", "soft_threshold")
    if "transfer" in given:
        return {}
    if not isinstance(function, str) or function not in _TRANSFERS:
        raise DataError(
            f'the layer\'s transfer_func is {function!r}, but only "soft_threshold" and "hard_threshold" can be '
            'taken over. To use one of those instead, give transfer="soft" or "hard"'
        )
    if _TRANSFERS[function] == "soft":
        return {}
    tau = float(getattr(layer, "tau", 100))
    return {"transfer": "hard", "tau": tau, "max_steps": max(_LEAST_STEPS, round(_TIME_CONSTANTS * tau))}
