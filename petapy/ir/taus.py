"""L'Ecuyer's taus88 generator, whose state is three uint32 words.

The functions work on anything with attributes z1, z2 and z3: NumPy arrays, or the variables of an equation.
"""

from functools import cache
from typing import Any

import numpy as np

# For each state word: its mask, and the shifts k, q and r of the paper.
COMPONENTS = {"z1": (0xFFFFFFFE, 12, 13, 19), "z2": (0xFFFFFFF8, 4, 2, 25), "z3": (0xFFFFFFF0, 17, 3, 11)}
_BYTE_SHIFTS = (0, 8, 16, 24)
_RUN_POWER = 4


def _stepped(name: str, word: Any) -> Any:
    mask, k, q, r = COMPONENTS[name]
    return ((word & mask) << k) ^ (((word << q) ^ word) >> r)


def next_word(state: Any, when: Any = None) -> Any:
    """The next 32-bit output. Generators for which `when` is false stay as they are."""
    words = []
    for name in COMPONENTS:
        word = getattr(state, name)
        words.append(_stepped(name, word))
        setattr(state, name, words[-1] if when is None else np.where(when, words[-1], word))
    return words[0] ^ words[1] ^ words[2]


def coming_words(name: str, word: Any, draws: int) -> list[Any]:
    """One state word after each of the next draws, of generators that have been seeded.

    Those have stepped before, so the bits that the mask clears equal the feedback that would replace them.
    """
    _, k, q, r = COMPONENTS[name]
    words: list[Any] = []
    while len(words) < draws:
        # It has r + k - q new bits, which for z2 are enough for six draws.
        feedback = (word << q) ^ word
        words += [(word << k + extra) | (feedback >> r - extra) for extra in range(0, r - q + 1, k)]
        word = words[-1]
    return words[:draws]


def skipped(name: str, words: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """One state word of many generators, each after its own number of draws. The time is logarithmic."""
    for power in range(int(draws.max(initial=0)).bit_length()):
        words = np.where(draws >> power & 1, _leap(name, words, power), words)
    return words


def following(name: str, words: np.ndarray, draws: int) -> np.ndarray:
    """One state word of a row of generators after each of the next draws: (draw, generator)."""
    # Few generators would not keep NumPy busy, so each is at several places of its stream at once.
    length = min(draws, 1 << _RUN_POWER)
    starts = words[np.newaxis]
    while (missing := -(-draws // length) - len(starts)) > 0:
        ahead = _leap(name, starts[:missing], _RUN_POWER + len(starts).bit_length() - 1)
        starts = np.concatenate([starts, ahead])
    history = np.empty((len(starts), length, len(words)), np.uint32)
    for draw in range(length):
        history[:, draw] = starts = _stepped(name, starts)
    return history.reshape(len(history) * length, len(words))[:draws]


def _leap(name: str, words: np.ndarray, power: int) -> np.ndarray:
    """After 2^power draws. A step is linear in the bits, so each byte's share can be looked up."""
    shares = [
        table.take(words >> shift & 255)
        for table, shift in zip(_leaps(name, power), _BYTE_SHIFTS, strict=True)
    ]
    return shares[0] ^ shares[1] ^ shares[2] ^ shares[3]


@cache
def _leaps(name: str, power: int) -> np.ndarray:
    single_bytes = np.array([np.arange(256) << shift for shift in _BYTE_SHIFTS], np.uint32)
    if power == 0:
        return _stepped(name, single_bytes)
    return _leap(name, _leaps(name, power - 1), power - 1)
