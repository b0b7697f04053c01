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

    from petapy import ops
    from petapy.api.coding.coder import SparseCoder
    from petapy.api.coding.estimator import NotFittedError
    from petapy.api.column import HyPerCol
    from petapy.api.loading import load
    from petapy.api.model import Model
    from petapy.errors import DataError, ModelError, PetapyError
    from petapy.io.pvp import read_pvp, write_pvp
    from petapy.params.schema import Choice, Flag, Integer, Real
    from petapy.weights.geometry import PatchGeometry
    from petapy.weights.weights import Weights

__all__ = [
    "Choice",
    "DataError",
    "Flag",
    "HyPerCol",
    "Integer",
    "Model",
    "ModelError",
    "NotFittedError",
    "PatchGeometry",
    "PetapyError",
    "Real",
    "SparseCoder",
    "Weights",
    "__version__",
    "load",
    "ops",
    "read_pvp",
    "write_pvp",
]

_NAMES_BY_MODULE = {
    "analysis": ["open_run"],
    "api.coding.coder": ["SparseCoder"],
    "api.coding.estimator": ["NotFittedError"],
    "api.column": ["HyPerCol"],
    "api.loading": ["load"],
    "api.model": ["Model"],
    "errors": ["DataError", "ModelError", "PetapyError"],
    "io.pvp": ["read_pvp", "write_pvp"],
    "params.schema": ["Choice", "Flag", "Integer", "Real"],
    "weights.geometry": ["PatchGeometry"],
    "weights.weights": ["Weights"],
}


def _keywords() -> "dict[str, Any]":
    return importlib.import_module("petapy.engine.keywords").built_in_keywords()


def __getattr__(name: str) -> "Any":
    if name == "ops":
        return importlib.import_module("petapy.ops")
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(f"petapy.{module}"), name)
    if name[:1].isupper() and name in _keywords():
        return _keywords()[name]
    raise AttributeError(f"module 'petapy' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_keywords()]
