"""petapy: a fast neural simulator that runs PetaVision's models.

Besides the names below, every keyword of a model file is a class here, such as `petapy.HyPerLCALayer`.
A name is imported when it is first used, so that importing petapy costs nearly nothing.
"""

import importlib

from petapy.version import __version__

# As typing.TYPE_CHECKING, without importing typing.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from petapy import ops, plugin
    from petapy.analysis import open_run
    from petapy.analysis.spikes import read_spikes
    from petapy.api.coding.coder import SparseCoder
    from petapy.api.coding.estimator import NotFittedError
    from petapy.api.column import HyPerCol
    from petapy.api.loading import load
    from petapy.api.model import Model
    from petapy.errors import DataError, ModelError, PetapyError
    from petapy.io.hdf5.codes import open_codes
    from petapy.io.pvp import read_pvp, write_pvp
    from petapy.weights.geometry import PatchGeometry
    from petapy.weights.weights import Weights

__all__ = [
    "DataError",
    "HyPerCol",
    "Model",
    "ModelError",
    "NotFittedError",
    "PatchGeometry",
    "PetapyError",
    "SparseCoder",
    "Weights",
    "__version__",
    "load",
    "open_codes",
    "open_run",
    "ops",
    "plugin",
    "read_pvp",
    "read_spikes",
    "write_pvp",
]

_NAMES_BY_MODULE = {
    "analysis": ["open_run"],
    "io.hdf5.codes": ["open_codes"],
    "analysis.spikes": ["read_spikes"],
    "api.coding.coder": ["SparseCoder"],
    "api.coding.estimator": ["NotFittedError"],
    "api.column": ["HyPerCol"],
    "api.loading": ["load"],
    "api.model": ["Model"],
    "errors": ["DataError", "ModelError", "PetapyError"],
    "io.pvp": ["read_pvp", "write_pvp"],
    "weights.geometry": ["PatchGeometry"],
    "weights.weights": ["Weights"],
}


def _keywords() -> "dict[str, Any]":
    return importlib.import_module("petapy.engine.keywords").built_in_keywords()


def __getattr__(name: str) -> "Any":
    if name in ("ops", "plugin", "torch"):
        return importlib.import_module(f"petapy.{name}")
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(f"petapy.{module}"), name)
    if name[:1].isupper() and name in _keywords():
        return _keywords()[name]
    raise AttributeError(f"module 'petapy' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_keywords()]
