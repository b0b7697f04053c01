"""Declarations in words."""

import inspect
from typing import Any

from petapy.core.schema import Derived, Param, TwoDefaults
from petapy.modelfile.text import value_text


def description(cls: type) -> str:
    """The class's own docstring, on one line."""
    return " ".join(inspect.cleandoc(vars(cls).get("__doc__") or "").split())


def default_text(parameter: Param[Any]) -> str:
    """For YAML and Python models."""
    default = parameter.default.petapy if isinstance(parameter.default, TwoDefaults) else parameter.default
    if isinstance(default, Derived):
        return default.text
    return (default or "") if isinstance(default, str | None) else value_text(default)


def meaning(parameter: Param[Any]) -> str:
    return parameter.help + (f" Read only if {parameter.when.text}." if parameter.when else "")


def variation_text(parameter: Param[Any]) -> str:
    """How a real parameter may vary."""
    variation = parameter.variation
    ways = {"when set": variation.when_set, "in time": variation.in_time, "by neuron": variation.by_neuron}
    allowed = [way for way, is_allowed in ways.items() if is_allowed]
    return f"varies {', '.join(allowed)}" if allowed else "fixed"
