"""Checks and conversions for what a program passes in."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from petapy.errors import DataError

_DLPACK_CPU = 1


def whole_number(name: str, value: Any, at_least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < at_least:
        raise ValueError(f"{name} must be at least {at_least}, not {value}")
    return int(value)


def positive_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 < float(value) < np.inf:
        raise ValueError(f"{name} must be finite and above 0, not {value}")
    return float(value)


def require_dictionary(name: str, value: Any, example: str) -> None:
    if not (isinstance(value, Mapping) and all(isinstance(key, str) for key in value)):
        raise TypeError(f"{name} must be a dictionary, such as {{{example}}}")


def parameter_changes(changes: Any) -> dict[str, Any]:
    require_dictionary("set", changes, '"V1.VThresh": 0.4')
    return {target: on_host(value) for target, value in changes.items()}


def on_host(data: Any) -> Any:
    """Another library's array as a NumPy array, through DLPack. Anything else stays as it is."""
    if isinstance(data, np.ndarray) or not hasattr(data, "__dlpack__"):
        return data
    if hasattr(data, "detach"):
        # PyTorch exports no tensor that has a gradient, and NumPy has no bfloat16.
        data = data.detach().cpu()
        data = data.float() if "bfloat16" in str(data.dtype) else data
    try:
        is_here = data.__dlpack_device__()[0] == _DLPACK_CPU
        return np.from_dlpack(data) if is_here else np.from_dlpack(data, device="cpu")
    except (BufferError, RuntimeError, TypeError) as error:
        raise DataError(f"this {type(data).__name__} cannot be read through DLPack: {error}") from None


def unwrapped(batch: Any) -> Any:
    """PyTorch's loaders put a batch of tensors in a list, also when there are no labels."""
    is_single = isinstance(batch, list | tuple) and len(batch) == 1
    is_tensor = is_single and hasattr(batch[0], "__dlpack__") and not isinstance(batch[0], np.ndarray)
    return batch[0] if is_tensor else batch
