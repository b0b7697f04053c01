"""Declarations in words."""

import inspect
from typing import Any

from petapy.params.document import INFINITY
from petapy.params.schema import Derived, Param


def description(cls: type) -> str:
    """The class's own docstring, on one line."""
    return " ".join(inspect.cleandoc(vars(cls).get("__doc__") or "").split())


def value_text(value: Any) -> str:
    """As a YAML model would have it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        return f"[{', '.join(map(value_text, value))}]"
    if isinstance(value, int | float):
        return f"{value:.10g}" if abs(value) < INFINITY else "-" * (value < 0) + "infinity"
    return "" if value is None else str(value)


def default_text(parameter: Param[Any]) -> str:
    default = parameter.default
    return default.text if isinstance(default, Derived) else value_text(default)


def meaning(parameter: Param[Any]) -> str:
    return parameter.help + (f" Read only if {parameter.when.text}." if parameter.when else "")
