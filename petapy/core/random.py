"""Seeds and random streams: L'Ecuyer's taus88, one generator per neuron or patch.

PetaVision's keywords seed them as it does, with consecutive numbers. petapy's own start from a hash.

The drawing functions work on anything with uint32 attributes z1, z2 and z3: on `Generators`, which holds
NumPy arrays, and on the variables of an equation.
"""

import zlib
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any

import numpy as np

from petapy.backends.base import Backend
from petapy.ir.fields import Field, Shape, View
from petapy.ir.taus import COMPONENTS, draw_words, next_word, points_of
from petapy.modelfile.seeds import LEAST_SEED

WORDS = 2**32
# Near the golden section of the seeds that PetaVision takes, and prime to their number. So no two small seeds
# meet, and any n in a row lie about 2^31 / n apart or more, which is the room for their blocks. taus88's first
# draws correlate at some distances between seeds: of the steps nearby, this one's multiples show that least.
_SMALL_SEED_STEP = 2_648_252_957
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
# A state word of taus88 must have a bit outside those that its mask clears.
_LEAST_STATE_WORD = 16
DRAWS_AT_ONCE = 1 << 18


def effective_seed(given: int) -> int:
    """The 32-bit seed that a randomSeed stands for. One that PetaVision refuses becomes one that it takes."""
    if given >= LEAST_SEED:
        return given % WORDS
    return LEAST_SEED + (given + 1) * _SMALL_SEED_STEP % (WORDS - LEAST_SEED)


class SeedCounter:
    """Hands out blocks of seeds. Every rank takes the same blocks, sized for the whole layer and batch."""

    def __init__(self, given: Callable[[], int]) -> None:
        self._given = given
        self._next: int | None = None

    @cached_property
    def column_seed(self) -> int:
        """What every random stream follows from. Nothing else reads the column's randomSeed."""
        return effective_seed(self._given())

    def key(self, name: str) -> np.ndarray:
        """Two words for `threefry`, which no other object or seed has. It takes no block."""
        return np.array([self.column_seed, zlib.crc32(name.encode())], np.uint32)

    def take(self, count: int) -> int:
        """The first seed of the block."""
        start = self.column_seed if self._next is None else self._next
        self._next = (start + count) % WORDS
        if self._next < LEAST_SEED:
            self._next += LEAST_SEED
        return start


def uniform(state: Any, when: Any = None) -> Any:
    """A float32 from 0 to 1, both included."""
    return next_word(state, when).astype(np.float32) * (1 / WORDS)


def threefry(key: tuple[Any, Any], counter: tuple[Any, Any]) -> tuple[Any, Any]:
    """Two random words from four uint32: Threefry-2x32 with 20 rounds (Salmon and others, SC11)."""
    keys = (*key, key[0] ^ key[1] ^ 0x1BD11BDA)
    left, right = counter[0] + keys[0], counter[1] + keys[1]
    for group in range(1, 6):
        for bits in _ROTATIONS[(group - 1) % 2]:
            left = left + right
            right = ((right << bits) | (right >> (32 - bits))) ^ left
        left, right = left + keys[group % 3], right + keys[(group + 1) % 3] + group
    return left, right


class Generators:
    """An array of generators on the host, for initial values."""

    def __init__(self, seeds: np.ndarray, draw: Callable[..., np.ndarray] = draw_words) -> None:
        self._draw = draw
        self.z1, self.z2, self.z3 = self._first_words(seeds)
        for _ in range(6):
            next_word(self)

    def _first_words(self, seeds: np.ndarray) -> list[np.ndarray]:
        wrapped = np.maximum((seeds % WORDS).astype(np.uint32), 1)
        return [wrapped * np.uint32(69069**power % WORDS) for power in (1, 2, 3)]

    def words(self, draws: int) -> np.ndarray:
        """The next outputs of a row of generators. This and the next three give (generator, draw)."""
        return self._draw(self, draws)

    def uniforms(self, draws: int) -> np.ndarray:
        """Like `uniform`."""
        return self.words(draws).astype(np.float32, order="C") * (1 / WORDS)

    def levels(self, count: int, draws: int) -> np.ndarray:
        """Each is one of 0 to count - 1."""
        return np.floor(count * self.words(draws).astype(float) / WORDS)

    def gaussians(self, draws: int) -> np.ndarray:
        """The polar method, without its second value."""
        x, square = points_of(self._draw(self, 2 * draws, in_circle=True))
        return x * np.sqrt(-2 * np.log(square) / square)


def in_groups(seeds: np.ndarray, draws: int, backend: Backend) -> Iterator[tuple[slice, Generators]]:
    """Generators that will each draw about so often, few enough at a time for their numbers to stay in the cache."""
    draw = backend.word_drawer(len(seeds) * draws)
    for first in range(0, len(seeds), count := max(1, DRAWS_AT_ONCE // draws)):
        yield slice(first, first + count), Generators(seeds[first : first + count], draw)


class IndependentGenerators(Generators):
    """All of a generator's state is a hash of the key and its number, so even the first draws are unrelated."""

    def __init__(self, key: np.ndarray, numbers: np.ndarray) -> None:
        self._key = key
        super().__init__(numbers)

    def _first_words(self, seeds: np.ndarray) -> list[np.ndarray]:
        high, low = (part.astype(np.uint32) for part in np.divmod(seeds, WORDS))
        key = self._key[:1], self._key[1:]
        words = [*threefry(key, (low, 2 * high)), threefry(key, (low, 2 * high + 1))[0]]
        return [np.maximum(word, _LEAST_STATE_WORD) for word in words]


class Streams:
    """Generators that draw during the run. `seeds` gives this rank's, in the shape given."""

    def __init__(
        self,
        name: str,
        shape: Shape,
        seeds: Callable[[], np.ndarray],
        generators: Callable[[np.ndarray], Generators] = Generators,
    ) -> None:
        seeded = cache(lambda: vars(generators(seeds().reshape(shape))))

        def words(word: str) -> View:
            return Field(f"{name} {word}", shape, np.uint32, contents=lambda: seeded()[word]).view()

        # Pass these to an equation, which can then call `uniform(s)`.
        self.operands = {word: words(word) for word in COMPONENTS}
