"""Normal and Poisson numbers for equations. An equation has no loops, so nothing here rejects and draws again."""

import math
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from petapy.core.functions import exprel
from petapy.core.quantities import Quantity, computed
from petapy.ir.expressions import cast, multiply_add, polynomial, rarely
from petapy.ir.taus import next_word

_SINE = [(-1) ** order / math.factorial(2 * order + 1) for order in range(7)]
# The least that `_fraction` gives.
_LEAST_FRACTION = 2.0**-32
# Means up to the same one of these share their compiled code. Beyond the last, counts follow from a normal number.
_TABLE_MEANS = (0.25, 1.0, 2.5, 6.0, 16.0)
# Counts that are less likely than this are looked for only once a neuron needs them.
_RARE = 3e-3
# Where means differ, the search goes on to each of these counts only if a neuron has come to the one before.
_SEARCH_STAGES = (3, 7, 13, 25, 48)


def _fraction(state: Any, when: Any = None) -> Any:
    """A float32 above 0 and up to 1. Without a word's last bit, its conversion is a single instruction."""
    whole = (next_word(state, when) >> 1).astype(np.int32).astype(np.float32)
    return multiply_add(whole, 2 * _LEAST_FRACTION, _LEAST_FRACTION)


def _box_muller(first: Any, second: Any) -> Any:
    angle = (second - 0.5) * math.pi
    return np.sqrt(-2 * np.log(first)) * angle * polynomial(angle * angle, _SINE)


def normal(state: Any) -> Any:
    """A float32 with mean 0 and standard deviation 1."""
    return _box_muller(_fraction(state), _fraction(state))


def poisson(state: Any, mean: Any) -> Any:
    """A count with the Poisson distribution, as a float32. A mean below 0 counts as 0."""
    fraction = _fraction(state)
    if not (isinstance(mean, int | float) or (isinstance(mean, Quantity) and mean.is_number)):
        return _count_for_any_mean(state, fraction, cast(mean, np.float32))
    for bound in _TABLE_MEANS:
        if mean <= bound:
            return _count_from_table(fraction, mean, bound)
    return _large_count(_box_muller(fraction, _fraction(state)), cast(mean, np.float32))


def _chance_above(count: int, mean: float) -> float:
    mean = max(mean, 0.0)
    beyond = range(count + 1, count + 1 + _SEARCH_STAGES[-1])
    return math.exp(-mean) * math.fsum(mean**k / math.factorial(k) for k in beyond)


@cache
def _chance_function(count: int) -> Any:
    return partial(_chance_above, count)


def _counts_until(chance: float, mean: float) -> int:
    return next(count for count in range(_SEARCH_STAGES[-1]) if _chance_above(count, mean) < chance)


def _count_from_table(fraction: Any, mean: Any, bound: float) -> Any:
    """The count is the number of tails that the fraction lies in. The host works those out."""
    usual, most = _counts_until(_RARE, bound), _counts_until(_LEAST_FRACTION, bound)
    exceeds = [fraction < computed(_chance_function(count), mean) for count in range(most)]
    first, *steps = (flag.astype(np.int32) for flag in exceeds)
    low = sum(steps[: usual - 1], first)
    return rarely(exceeds[usual], sum(steps[usual - 1 :], low), low).astype(np.float32)


def _count_for_any_mean(state: Any, fraction: Any, mean: Any) -> Any:
    is_large = ~(mean <= _TABLE_MEANS[-1])  # so that NaN is passed on
    small = np.where(is_large | (mean < 0), 0, mean)
    large = _large_count(_box_muller(fraction, _fraction(state, is_large)), mean)
    return rarely(is_large, large, _count_by_search(fraction, small))


def _count_by_search(fraction: Any, mean: Any) -> Any:
    """As from the table, but each neuron works out its own tails."""

    def searched(found: Any, chance: Any, tail: Any, counts: range) -> tuple[Any, Any, Any]:
        for count in counts:
            found = found + (fraction < tail).astype(np.int32)
            ratio = mean * (1 / (count + 1))
            chance = chance * ratio
            # A tail shrinks at least so fast. The difference alone would stop at its rounding error.
            rest, bound = tail - chance, tail * (mean * (1 / (count + 2)))
            tail = np.where(rest < bound, rest, bound)
        return found, chance, tail

    search = searched(0, np.exp(-mean), mean * exprel(-mean), range(_SEARCH_STAGES[0]))
    for first, last in pairwise(_SEARCH_STAGES):
        goes_on, further = fraction < search[2], searched(*search, range(first, last))
        search = tuple(rarely(goes_on, *pair) for pair in zip(further, search, strict=True))  # type: ignore[assignment]
    return search[0].astype(np.float32)


def _large_count(deviate: Any, mean: Any) -> Any:
    """The quantile as a series in 1 / sqrt(mean). Less than 1e-4 of the draws end on a neighbouring count."""
    root, square = np.sqrt(mean), deviate * deviate
    terms = [
        polynomial(square, [1 / 3, 1 / 6]),
        polynomial(square, [-1 / 36, -1 / 72]) * deviate,
        polynomial(square, [-8 / 405, 7 / 810, 1 / 270]),
        polynomial(square, [671 / 38880, -137 / 38880, -23 / 17280]) * deviate,
    ]
    return np.maximum(np.floor(mean + multiply_add(root, deviate, polynomial(1 / root, terms))), 0)
