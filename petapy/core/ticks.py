"""Evenly spaced times: those of steps, of output frames and of checkpoints."""

import math
from fractions import Fraction

import numpy as np

_LARGEST_DENOMINATOR = 10**9
# A time counts as a tick if it is within this fraction of the interval.
_NEAR = 0.01


class Ticks:
    """If they are `exact`, each is the float nearest to `first` plus a number of intervals, so that 3 x 0.1 is 0.3.

    Otherwise the interval is added again and again, as in PetaVision, and the rounding errors mount up.
    """

    def __init__(self, first: float, interval: float, exact: bool) -> None:
        self.first, self.interval, self.is_exact = first, interval, exact and interval > 0
        fractions = [Fraction(x).limit_denominator(_LARGEST_DENOMINATOR) for x in (first, interval)]
        if list(map(float, fractions)) == [first, interval]:
            self._scale = math.lcm(*(x.denominator for x in fractions))
            self._scaled = [float(x * self._scale) for x in fractions]
        else:
            self._scale, self._scaled = 1, [first, interval]

    def _number(self, now: float) -> int | None:
        """None between ticks, where a run may be after a restart with another interval."""
        if not self.is_exact:
            return None
        position = (now - self.first) / self.interval
        return round(position) if abs(position) < 2**52 and abs(position - round(position)) < _NEAR else None

    def next(self, now: float) -> float:
        if (number := self._number(now)) is None:
            return now + self.interval
        return (self._scaled[0] + (number + 1) * self._scaled[1]) / float(self._scale)

    def after(self, now: float, count: int) -> np.ndarray:
        """What `next` gives, so many times over."""
        if (number := self._number(now)) is None:
            increments = np.full(count + 1, self.interval, np.float64)
            increments[0] = now
            return np.cumsum(increments)[1:]
        numbers = np.arange(number + 1, number + 1 + count, dtype=np.float64)
        return (self._scaled[0] + numbers * self._scaled[1]) / float(self._scale)
