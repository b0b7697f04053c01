"""Normal and Poisson numbers for equations. An equation has no loops, so nothing here rejects and draws again."""

import math
from functools import lru_cache
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from petapy.core.functions import exprel, sinc_series
from petapy.core.quantities import Quantity, computed
from petapy.ir.expressions import cast, multiply_add, polynomial, rarely
from petapy.ir.taus import next_word

# How many values `_whole` has.
_WHOLES = 2**31
# Means up to the same one of these share their compiled code. Beyond the last, counts follow from a normal number.
_TABLE_MEANS = (0.25, 1.0, 2.5, 6.0, 16.0)
# Counts that are less likely than this are looked for only once a neuron needs them.
_RARE = 3e-3
# Where means differ, the search goes on to each of these counts only if a neuron has come to the one before.
_SEARCH_STAGES = (3, 7, 13, 25, 48)


def _whole(state: Any, when: Any = None) -> Any:
    """An int32 that is not negative. Without a word's last bit, comparing and converting take one instruction."""
    return (next_word(state, when) >> 1).astype(np.int32)


def _fraction(whole: Any) -> Any:
    """A float32 above 0 and up to 1."""
    return multiply_add(whole.astype(np.float32), 1 / _WHOLES, 0.5 / _WHOLES)


def _box_muller(first: Any, second: Any) -> Any:
    angle = (_fraction(second) - 0.5) * math.pi
    return np.sqrt(-2 * np.log(_fraction(first))) * angle * sinc_series(angle, 7)


def normal(state: Any) -> Any:
    """A float32 with mean 0 and standard deviation 1."""
    return _box_muller(_whole(state), _whole(state))


def _is_one_number(value: Any) -> bool:
    return value.is_number if isinstance(value, Quantity) else isinstance(value, Real)


def poisson(state: Any, mean: Any) -> Any:
    """A count with the Poisson distribution, as a float32. A mean below 0 counts as 0."""
    whole = _whole(state)
    if not _is_one_number(mean):
        return _count_for_any_mean(state, whole, cast(mean, np.float32))
    for bound in _TABLE_MEANS:
        if mean <= bound:
            return _count_from_table(whole, mean, bound)
    return _large_count(_box_muller(whole, _whole(state)), cast(mean, np.float32))


@lru_cache(maxsize=64)
def _tails(mean: float) -> np.ndarray:
    """For each count, how many of the whole numbers stand for a higher one."""
    ratios = max(mean, 0) / np.arange(1, 2 * _SEARCH_STAGES[-1])
    chances = math.exp(-max(mean, 0)) * np.cumprod(ratios)
    return np.rint(np.cumsum(chances[::-1])[::-1] * _WHOLES)


def _tail(mean: Any, count: Any) -> Any:
    return _tails(float(mean))[int(count)]


def _count_from_table(whole: Any, mean: Any, bound: float) -> Any:
    """The count is the number of tails that the draw lies in. The host works those out."""
    usual, most = (np.count_nonzero(_tails(bound) > chance * _WHOLES) for chance in (_RARE, 0))
    # They come as floats, so that a new mean compiles nothing.
    limits = (cast(computed(_tail, mean, count), np.float64).astype(np.int32) for count in range(most))
    exceeds = [whole < limit for limit in limits]
    first, *steps = (flag.astype(np.int32) for flag in exceeds)
    low = sum(steps[: usual - 1], first)
    return rarely(exceeds[usual], sum(steps[usual - 1 :], low), low).astype(np.float32)


def _count_for_any_mean(state: Any, whole: Any, mean: Any) -> Any:
    is_large = ~(mean <= _TABLE_MEANS[-1])  # so that NaN is passed on
    small = np.where(is_large | (mean < 0), 0, mean)
    large = _large_count(_box_muller(whole, _whole(state, is_large)), mean)
    return rarely(is_large, large, _count_by_search(_fraction(whole), small))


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
        search = tuple(rarely(goes_on, *pair) for pair in zip(further, search, strict=True))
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
