"""Random values from a key. Each has a number, so any part of them can be drawn alone, in any order."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from petapy.core.random import WORDS, threefry
from petapy.modelfile.form_text import DISTRIBUTIONS

_ARGUMENTS = {
    "normal": "[mean, standard deviation]",
    "uniform": "[lowest, highest]",
    "lognormal": "[mean, standard deviation] of the logarithm",
}


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


@dataclass(frozen=True)
class Distribution:
    """A draw beyond `min` or `max` becomes that bound."""

    kind: str
    arguments: tuple[float, float]
    min: float | None = None
    max: float | None = None

    @classmethod
    def parse(cls, pairs: Mapping[Any, Any]) -> Self:
        """From pairs such as {"normal": (20, 2), "min": 1}. A ValueError continues a parameter's name."""
        kind = next(key for key in pairs if key in DISTRIBUTIONS)
        arguments, bounds = pairs[kind], {key: x for key, x in pairs.items() if key != kind}
        if not (isinstance(arguments, tuple) and len(arguments) == 2):
            raise ValueError(f"needs {kind}: {_ARGUMENTS[kind]}")
        for key, bound in bounds.items():
            if key not in ("min", "max") or not is_number(bound):
                raise ValueError(
                    f"can have only numbers for min and max beside {kind}, but has {key}: {bound}"
                )
        if arguments[1] < (arguments[0] if kind == "uniform" else 0):
            fault = "the highest is below the lowest" if kind == "uniform" else "the deviation is negative"
            raise ValueError(f"needs {kind}: {_ARGUMENTS[kind]}, but {fault}")
        if bounds.get("min", -math.inf) > bounds.get("max", math.inf):
            raise ValueError("has a min above its max")
        return cls(kind, arguments, **bounds)

    @property
    def pairs(self) -> dict[str, Any]:
        bounds = {"min": self.min, "max": self.max}
        return {self.kind: self.arguments} | {key: x for key, x in bounds.items() if x is not None}

    def draw(self, key: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """The float64 draws with these numbers, for a key from `SeedCounter.key`."""
        high, low = (part.astype(np.uint32) for part in np.divmod(numbers, WORDS))
        first, second = ((word + 0.5) / WORDS for word in threefry((key[:1], key[1:]), (low, high)))
        a, b = self.arguments
        if self.kind == "uniform":
            values = a + (b - a) * first
        else:
            values = a + b * np.sqrt(-2 * np.log(first)) * np.cos(2 * math.pi * second)
        with np.errstate(over="ignore"):
            values = np.exp(values) if self.kind == "lognormal" else values
        return np.clip(
            values, -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max
        )
