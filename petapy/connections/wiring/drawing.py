"""The random numbers of wiring.

A checkpoint of fixed synapses may hold only their seed, so the draws must never change. NumPy promises that for
PCG64 and for the methods of RandomState, but not for those of Generator.
"""

import math
from collections.abc import Callable

import numpy as np

from petapy.core.distributions import Distribution

# Each has its own streams, so that changing the weights, say, leaves the rest as it was.
PLACES, WEIGHTS, DELAYS, COUNTS = range(4)
Random = np.random.RandomState
# Draws this many values.
Sampler = Callable[[Random, int], np.ndarray]

_KNOT_BITS = 14
# This many intervals at each end are too curved for a straight line.
_TAIL = 128


def stream(seed: int, purpose: int, block: int = 0) -> Random:
    return np.random.RandomState(np.random.PCG64([seed, purpose, block]))


def below(random: Random, limit: int | np.ndarray, count: int) -> np.ndarray:
    return (random.random_sample(count) * limit).astype(np.int64)


def each_with(random: Random, probability: float, total: int) -> np.ndarray:
    """Each number below `total` with this probability, rising. Drawing the gaps takes time only for those."""
    if probability == 0:
        return np.zeros(0, np.int64)
    log_of_absence = math.log1p(-probability) if probability < 1 else -math.inf
    expected, parts, last = total * probability, [], -1.0
    while last < total:
        draws = random.random_sample(math.ceil(expected + 4 * math.sqrt(expected)) + 1)
        with np.errstate(over="ignore"):
            parts.append(last + np.cumsum(np.floor(np.log1p(-draws) / log_of_absence) + 1))
        last = parts[-1][-1]
    numbers = np.concatenate(parts)
    return numbers[: np.searchsorted(numbers, total)].astype(np.int64)


def distinct(random: Random, counts: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each owner i, counts[i] different numbers below limits[i]. Gives the owners, rising, and the numbers."""
    stride, owners = max(1, int(limits.max(initial=0))), np.arange(len(counts))
    # Drawing again on a repeat ends quickly only if at most half are wanted.
    is_inverse = 2 * counts > limits
    wanted, keys = np.where(is_inverse, limits - counts, counts), np.zeros(0, np.int64)
    missing = wanted
    while missing.any():
        whose = np.repeat(owners, missing)
        drawn = np.sort(whose * stride + below(random, limits[whose], len(whose)))
        keys = np.sort(np.append(keys, drawn), kind="stable")
        keys = keys[np.diff(keys, prepend=-1) != 0]
        missing = wanted - np.diff(np.searchsorted(keys, np.arange(len(counts) + 1) * stride))
    if is_inverse.any():
        everything = owners[is_inverse, None] * stride + np.arange(stride)
        keys = np.setxor1d(keys, everything[np.arange(stride) < limits[is_inverse, None]], assume_unique=True)
    return np.divmod(keys, stride)


def sampler_of(distribution: Distribution) -> Sampler:
    """Lines between the quantiles of a table are five times as fast as the formula, and within 1e-5 deviations."""
    knots = distribution.unclipped_quantiles(
        (np.arange(2**_KNOT_BITS + 1) / 2**_KNOT_BITS).clip(1e-9, 1 - 1e-9)
    )
    rest = 32 - _KNOT_BITS
    with np.errstate(all="ignore"):
        heights, slopes = knots.astype(np.float32), (np.diff(knots) / 2**rest).astype(np.float32)

    def draw(random: Random, count: int) -> np.ndarray:
        words = random.randint(2**32, size=count, dtype=np.uint32)
        places = (words >> rest).astype(np.intp)
        tails = np.flatnonzero(words + np.uint32(_TAIL << rest) < 2 * _TAIL << rest)
        with np.errstate(all="ignore"):
            values = (words & 2**rest - 1).view(np.int32).astype(np.float32)
            values *= slopes.take(places, mode="wrap")
            values += heights.take(places, mode="wrap")
            values[tails] = distribution.unclipped_quantiles((words[tails] + 0.5) / 2**32)
        return values.clip(*distribution.bounds, out=values)

    return draw
