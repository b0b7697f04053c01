"""Random values from a key. Each has a number, so any part of them can be drawn alone, in any order."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from petapy.core.random import WORDS, threefry
from petapy.modelfile.form_text import DISTRIBUTIONS

_LEAST_KEPT = 1e-6
_ARGUMENTS = {
    "normal": "[mean, standard deviation]",
    "uniform": "[lowest, highest]",
    "lognormal": "[mean, standard deviation] of the logarithm",
}


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


@dataclass(frozen=True)
class Distribution:
    """A draw beyond `min` or `max` becomes that bound, or with `redraw` is made again."""

    kind: str
    arguments: tuple[float, float]
    min: float | None = None
    max: float | None = None
    redraw: bool = False

    @classmethod
    def parse(cls, pairs: Mapping[Any, Any]) -> Self:
        """From pairs such as {"normal": (20, 2), "min": 1}. A ValueError continues a parameter's name."""
        kind = next(key for key in pairs if key in DISTRIBUTIONS)
        arguments, bounds = pairs[kind], {key: x for key, x in pairs.items() if key != kind}
        if not isinstance(redraw := bounds.pop("redraw", False), bool):
            raise ValueError(f"needs true or false for redraw, not {redraw}")
        if not (isinstance(arguments, tuple) and len(arguments) == 2):
            raise ValueError(f"needs {kind}: {_ARGUMENTS[kind]}")
        for key, bound in bounds.items():
            if key not in ("min", "max") or not is_number(bound):
                raise ValueError(
                    f"can have only numbers for min and max, and redraw, beside {kind}, but has {key}: {bound}"
                )
        if arguments[1] < (arguments[0] if kind == "uniform" else 0):
            fault = "the highest is below the lowest" if kind == "uniform" else "the deviation is negative"
            raise ValueError(f"needs {kind}: {_ARGUMENTS[kind]}, but {fault}")
        if bounds.get("min", -math.inf) > bounds.get("max", math.inf):
            raise ValueError("has a min above its max")
        distribution = cls(kind, arguments, **bounds, redraw=redraw)
        if redraw and distribution._kept_share[1] < _LEAST_KEPT:
            raise ValueError("would redraw for ever, since hardly any draw lies between its min and its max")
        return distribution

    @property
    def pairs(self) -> dict[str, Any]:
        bounds = {"min": self.min, "max": self.max, "redraw": self.redraw or None}
        return {self.kind: self.arguments} | {key: x for key, x in bounds.items() if x is not None}

    @property
    def bounds(self) -> tuple[float, float]:
        return -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max

    def _share_below(self, value: float) -> float:
        a, b = self.arguments
        if self.kind == "lognormal":
            value = math.log(value) if value > 0 else -math.inf
        if self.kind == "uniform":
            return min(1, max(0, (value - a) / (b - a))) if b > a else float(value >= a)
        return math.erfc((a - value) / b / math.sqrt(2)) / 2 if b else float(value >= a)

    @property
    def _kept_share(self) -> tuple[float, float]:
        """Of all draws, those that are redrawn for being too low, and those that stay."""
        lowest, highest = self.bounds
        if not self.redraw:
            return 0, 1
        too_low = self._share_below(math.nextafter(lowest, -math.inf))
        return too_low, self._share_below(highest) - too_low

    def unclipped_quantiles(self, shares: np.ndarray) -> np.ndarray:
        # SciPy is imported only for the models that need it.
        from scipy.special import ndtri

        (a, b), (too_low, kept) = self.arguments, self._kept_share
        shares = np.minimum(too_low + kept * shares, math.nextafter(1, 0))
        if self.kind == "uniform":
            return a + (b - a) * shares
        with np.errstate(over="ignore"):
            return np.exp(a + b * ndtri(shares)) if self.kind == "lognormal" else a + b * ndtri(shares)

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        """The values below which these shares of the draws lie."""
        return np.clip(self.unclipped_quantiles(shares), *self.bounds)

    def draw(self, key: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """The float64 draws with these numbers, for a key from `SeedCounter.key`."""
        high, low = (part.astype(np.uint32) for part in np.divmod(numbers, WORDS))
        first, second = ((word + 0.5) / WORDS for word in threefry((key[:1], key[1:]), (low, high)))
        if self.redraw:
            return self.quantiles(first)
        a, b = self.arguments
        if self.kind == "uniform":
            values = a + (b - a) * first
        else:
            values = a + b * np.sqrt(-2 * np.log(first)) * np.cos(2 * math.pi * second)
        with np.errstate(over="ignore"):
            values = np.exp(values) if self.kind == "lognormal" else values
        return np.clip(values, *self.bounds)
