"""L'Ecuyer's taus88 generator, whose state is three uint32 words.

The functions work on anything with attributes z1, z2 and z3: NumPy arrays, or the variables of an equation.
"""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from types import SimpleNamespace
from typing import Any

import numpy as np

# For each state word: its mask, and the shifts k, q and r of the paper.
COMPONENTS = {"z1": (0xFFFFFFFE, 12, 13, 19), "z2": (0xFFFFFFF8, 4, 2, 25), "z3": (0xFFFFFFF0, 17, 3, 11)}
TO_DIAMETER = 2 / 2**32
_BYTE_SHIFTS = (0, 8, 16, 24)
_RUN_POWER = 5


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


def _stream(name: str, word: Any) -> Iterator[Any]:
    """One state word after each further draw, of generators that have been seeded.

    Those have stepped before, so the bits that the mask clears equal the feedback that would replace them.
    """
    _, k, q, r = COMPONENTS[name]
    while True:
        # It has r + k - q new bits, which for z2 are enough for six draws.
        start, feedback = word, (word << q) ^ word
        for extra in range(0, r - q + 1, k):
            yield (word := (start << k + extra) | (feedback >> r - extra))


def coming_words(name: str, word: Any, draws: int) -> list[Any]:
    return list(islice(_stream(name, word), draws))


def skipped(name: str, words: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """One state word of many generators, each after its own number of draws. The time is logarithmic."""
    for power in range(int(draws.max(initial=0)).bit_length()):
        words = np.where(draws >> power & 1, _leap(name, words, power), words)
    return words


def draw_words(state: Any, draws: int, in_circle: bool = False) -> np.ndarray:
    """The next outputs of a row of generators that have been seeded: (generator, draw).

    With `in_circle`, they are drawn in pairs, and a pair counts only if it is a point inside the unit circle.
    """
    if not in_circle:
        return _next_words(state, draws).T
    pairs = np.empty((len(state.z1), draws // 2), np.uint64)
    waiting, missing = np.arange(len(pairs)), np.full(len(pairs), draws // 2)
    while len(waiting):
        some = SimpleNamespace(**{name: getattr(state, name)[waiting] for name in COMPONENTS})
        tries = int(missing.min())  # so that no generator takes a pair that it may not need
        words = _next_words(some, 2 * tries).T.copy()
        accepted = np.flatnonzero(points_of(words)[1] < 1)
        ends = np.searchsorted(accepted, np.arange(len(waiting) + 1) * tries)
        counts = np.diff(ends)
        places = np.repeat((waiting + 1) * (draws // 2) - missing - ends[:-1], counts)
        pairs.reshape(-1)[places + np.arange(len(accepted))] = words.view(np.uint64).take(accepted)
        for name in COMPONENTS:
            getattr(state, name)[waiting] = getattr(some, name)
        waiting, missing = waiting[missing > counts], (missing - counts)[missing > counts]
    return pairs.view(np.uint32)


def points_of(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of words is a point from (-1, -1) to (1, 1). Gives its x, and its squared distance from 0."""
    coordinates = words.astype(np.float32) * TO_DIAMETER - 1
    squares = coordinates * coordinates
    return coordinates[:, ::2], squares[:, ::2] + squares[:, 1::2]


def _next_words(state: Any, draws: int) -> np.ndarray:
    """As (draw, generator)."""
    # Few generators would not keep NumPy busy, so each is at several places of its stream at once.
    length = min(draws, 1 << _RUN_POWER)
    runs = -(-draws // length)
    streams = [_stream(name, _run_starts(name, getattr(state, name), runs)) for name in COMPONENTS]
    outputs = np.empty((runs, length, len(state.z1)), np.uint32)
    for draw, (first, second, third) in zip(range(length), zip(*streams, strict=True), strict=False):
        np.bitwise_xor(first ^ second, third, out=outputs[:, draw])
        if draw == (draws - 1) % length:
            state.z1, state.z2, state.z3 = first[-1], second[-1], third[-1]
    return outputs.reshape(runs * length, len(state.z1))[:draws]


def _run_starts(name: str, words: np.ndarray, runs: int) -> np.ndarray:
    starts = words[np.newaxis]
    while (missing := runs - len(starts)) > 0:
        ahead = _leap(name, starts[:missing], _RUN_POWER + len(starts).bit_length() - 1)
        starts = np.concatenate([starts, ahead])
    return starts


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
