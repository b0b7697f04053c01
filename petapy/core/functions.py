"""Functions for equations that NumPy lacks. Each takes a neuron's variable, or a parameter in any form."""

import math
from typing import Any

import numpy as np

from petapy.core.quantities import Quantity, computed
from petapy.ir.expressions import Expression, polynomial, rarely

# Up to here exprel is a series, with so many terms for each size of float.
SERIES_REACH = 0.4
_SERIES_TERMS = {4: 7, 8: 13}


def exprel_series(x: Any) -> Any:
    return polynomial(x, [1 / math.factorial(order + 1) for order in range(_SERIES_TERMS[x.dtype.itemsize])])


def sinc_series(angle: Any, terms: int) -> Any:
    """sin(angle) / angle, for up to a right angle."""
    return polynomial(angle * angle, [(-1) ** n / math.factorial(2 * n + 1) for n in range(terms)])


def _exprel(x: Any) -> Any:
    if not isinstance(x, Expression):
        return np.where(x == 0, 1, np.expm1(x) / np.where(x == 0, 1, x))
    value: Any = x if x.dtype == np.float64 else x.astype(np.float32)
    return rarely(abs(value) > SERIES_REACH, (np.exp(value) - 1) / value, exprel_series(value))


def exprel(x: Any) -> Any:
    """(exp(x) - 1) / x, which is 1 at 0, and keeps its precision near there."""
    return computed(_exprel, x) if isinstance(x, Quantity | int | float) else _exprel(x)
