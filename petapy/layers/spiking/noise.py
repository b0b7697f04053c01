"""LIF's noise. For each of three channels a number decides on an event, and if so the next one gives its size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from petapy.core.quantities import computed, possibly
from petapy.core.random import WORDS
from petapy.ir.expressions import cast, multiply_add, rarely
from petapy.ir.taus import COMPONENTS, coming_words


def _words_below(probability: Any) -> Any:
    """How many outputs of a generator make a uniform number below this one, once they are rounded to float32."""
    exact = probability * WORDS
    nearest = exact.astype(np.float32)
    below = np.where(nearest < exact, nearest, np.nextafter(nearest, np.float32(-np.inf)))
    midway = np.ceil((below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2)
    return np.clip(midway + (midway.astype(np.float32) < exact), 0, WORDS - 1)


def _limit(probability: Any) -> Any:
    """Comparing words saves a conversion. It comes as a float, so that a new rate compiles nothing."""
    return cast(computed(_words_below, probability), np.float64).astype(np.uint32)


def draw_events(s: Any, probabilities: Sequence[float]) -> list[Any]:
    """For each channel the word that is its event's size, or 0. This takes three to six numbers.

    A neuron seldom has all three events in one step, so only then is the sixth worked out.
    """
    words = {name: coming_words(name, getattr(s, name), 6) for name in COMPONENTS}
    first, second, third, fourth, fifth, _ = (a ^ b ^ c for a, b, c in zip(*words.values(), strict=True))
    limit_e, limit_i, limit_ib = map(_limit, probabilities)
    on_e = first < limit_e
    on_i = np.where(on_e, third, second) < limit_i
    on_either, on_both = on_e | on_i, on_e & on_i
    on_ib = np.where(on_both, fifth, np.where(on_either, fourth, third)) < limit_ib
    on_one, on_two, on_three = on_either | on_ib, on_both | (on_either & on_ib), on_both & on_ib

    def last(values: Sequence[Any]) -> Any:
        return rarely(
            on_three, values[5], np.where(on_two, values[4], np.where(on_one, values[3], values[2]))
        )

    for name, values in words.items():
        setattr(s, name, last(values))
    return [second * on_e, np.where(on_e, fourth, third) * on_i, (s.z1 ^ s.z2 ^ s.z3) * on_ib]


def with_noise(received: Any, size: Any, amplitude: float) -> Any:
    if not possibly(amplitude):
        return received
    # A float32 has no room for the last bit, and without it the conversion is a single instruction.
    return multiply_add((size >> 1).astype(np.int32).astype(np.float32), 2 * amplitude / WORDS, received)
