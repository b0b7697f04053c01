"""Many words from each of a row of taus88 generators."""

from typing import Any

import numpy as np

from petapy.backends.cpu.loops.calling import compiled, inlined
from petapy.backends.cpu.loops.vectors import at
from petapy.backends.cpu.stages import Plane
from petapy.ir.taus import COMPONENTS, TO_DIAMETER

_FIRST, _SECOND, _THIRD = COMPONENTS.values()


@inlined
def _stepped(word: int, component: tuple[int, int, int, int]) -> int:
    """Numba shifts in 64 bits."""
    mask, k, q, r = component
    return (((word & mask) << k) ^ (((word << q) & 0xFFFFFFFF ^ word) >> r)) & 0xFFFFFFFF


@inlined
def _advanced(words: tuple[int, int, int]) -> tuple[int, int, int]:
    return _stepped(words[0], _FIRST), _stepped(words[1], _SECOND), _stepped(words[2], _THIRD)


@inlined
def _squared(word: int) -> np.float32:
    coordinate = np.float32(word) * np.float32(TO_DIAMETER) - np.float32(1)
    return coordinate * coordinate


@compiled
def draw_words(task: int, state: Plane, target: Plane, in_circle: bool, each: int) -> None:
    for generator in range(task * each, min((task + 1) * each, target.ny)):
        own, out, count = at(state.data, generator), at(target.data, generator * target.y_stride), 0
        words: Any = np.int64(own[0]), np.int64(own[state.y_stride]), np.int64(own[2 * state.y_stride])
        while count < target.nf:
            words = _advanced(words)
            out[count] = x = words[0] ^ words[1] ^ words[2]
            if in_circle:
                words = _advanced(words)
                out[count + 1] = y = words[0] ^ words[1] ^ words[2]
                count += 2 * int(_squared(x) + _squared(y) < 1)
            else:
                count += 1
        own[0], own[state.y_stride], own[2 * state.y_stride] = words
