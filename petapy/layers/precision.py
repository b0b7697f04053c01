"""Equations in float64, for variables that change too slowly for float32."""

from typing import Any

import numpy as np

from petapy.core.exact_state import most_exact
from petapy.ir.expressions import cast

# With a time constant of this many steps, a V of -65 mV in float32 comes to a halt 0.01 mV short of its goal.
LONGEST_IN_FLOAT32 = 2500


def twin_name(variable: str) -> str:
    """Its operand in an equation."""
    return f"_{variable} in float64"


class InFloat64:
    """An equation's variables. Left in float32, `1 - s.A * 1e-9` would be 1, and a slow change would be lost."""

    def __init__(self, variables: Any, twinned: list[str]) -> None:
        vars(self).update(_variables=variables, _twinned=twinned)
        for name in twinned:
            vars(self)[name] = most_exact(getattr(variables, name), getattr(variables, twin_name(name)))

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._variables, name)
        return cast(value, np.float64) if getattr(value, "dtype", None) == np.float32 else value

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._twinned:
            value = vars(self)[name] = cast(value, np.float64)
            setattr(self._variables, twin_name(name), value)
        setattr(self._variables, name, value)


def as_stored(s: Any) -> Any:
    """The variables in their own types, for an equation of PetaVision's that a plugin calls."""
    return s._variables if isinstance(s, InFloat64) else s
