"""PetaVision's random streams: L'Ecuyer's taus88, one generator per neuron or patch.

The drawing functions work on anything with uint32 attributes z1, z2 and z3: on `Generators`, which holds
NumPy arrays, and on the variables of an equation.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from petapy.program.fields import Field, Shape, View
from petapy.program.taus import COMPONENTS, following, next_word

LEAST_SEED = 10_000_000
WORDS = 2**32


class SeedCounter:
    """Hands out blocks of seeds. Every rank takes the same blocks, sized for the whole layer and batch."""

    def __init__(self, first: Callable[[], int]) -> None:
        self._first = first
        self._next: int | None = None

    def take(self, count: int) -> int:
        """The first seed of the block."""
        start = self._first() if self._next is None else self._next
        self._next = (start + count) % WORDS
        if self._next < LEAST_SEED:
            self._next += LEAST_SEED
        return start


def uniform(state: Any, when: Any = None) -> Any:
    """A float32 from 0 to 1, both included."""
    return next_word(state, when).astype(np.float32) * (1 / WORDS)


class Generators:
    """An array of generators on the host, for initial values."""

    def __init__(self, seeds: np.ndarray) -> None:
        wrapped = (seeds % WORDS).astype(np.uint32)
        self.z1 = np.maximum(wrapped, 1) * np.uint32(69069)
        self.z2 = self.z1 * np.uint32(69069)
        self.z3 = self.z2 * np.uint32(69069)
        for _ in range(6):
            next_word(self)

    def words(self, draws: int) -> np.ndarray:
        """The next outputs of a row of generators: (draw, generator)."""
        outputs = np.zeros((draws, len(self.z1)), np.uint32)
        for name in COMPONENTS:
            history = following(name, getattr(self, name), draws)
            setattr(self, name, history[-1])
            outputs ^= history
        return outputs

    def gaussian(self) -> np.ndarray:
        """The polar method, without its second value."""
        result = np.zeros(self.z1.shape, np.float32)
        waiting = np.ones(self.z1.shape, bool)
        while waiting.any():
            x, y = 2 * uniform(self, waiting) - 1, 2 * uniform(self, waiting) - 1
            square = x * x + y * y
            accepted = waiting & (square < 1)
            result[accepted] = x[accepted] * np.sqrt(-2 * np.log(square[accepted]) / square[accepted])
            waiting &= ~accepted
        return result

    def level(self, levels: int) -> np.ndarray:
        """One of 0 to levels - 1."""
        return np.floor(levels * next_word(self).astype(float) / WORDS)


class Streams:
    """Generators that draw during the run. `seeds` gives this rank's, in the shape given."""

    def __init__(self, name: str, shape: Shape, seeds: Callable[[], np.ndarray]) -> None:
        seeded = cache(lambda: vars(Generators(seeds().reshape(shape))))

        def words(word: str) -> View:
            return Field(f"{name} {word}", shape, np.uint32, contents=lambda: seeded()[word]).view()

        # Pass these to an equation, which can then call `uniform(s)`.
        self.operands = {word: words(word) for word in COMPONENTS}
