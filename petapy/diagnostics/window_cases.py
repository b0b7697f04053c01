"""Pooling, unpooling and shift ops on random data, for the cases that check the GPU's kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from petapy.diagnostics.samples import Samples, centred, holding
from petapy.program.delivery import Delivery
from petapy.program.pooling import NO_WINNER, MaxPool, SumPool, Unpool

_FINE, _COARSE = (2, 10, 14, 5), (2, 5, 7, 5)
_TAPS = 4


def _ends(samples: Samples, upwards: bool) -> dict[str, Any]:
    source, target = (_FINE, _COARSE) if upwards else (_COARSE, _FINE)
    return {
        "source": samples.framed("source", source, active=0.6),
        "target": samples.framed("target", target),
        "y": centred(source[1], target[1], _TAPS),
        "x": centred(source[2], target[2], _TAPS),
    }


def _unpool(samples: Samples, keeps_strongest: bool) -> Unpool:
    winners = holding("winners", samples.random.integers(NO_WINNER, _TAPS**2, _COARSE).astype(np.float32))
    return Unpool(**_ends(samples, False), winners=winners, keeps_strongest=keeps_strongest)


WINDOW_OPS: dict[str, Callable[[Samples], Delivery]] = {
    "sum pooling": lambda s: SumPool(**_ends(s, True)),
    "max pooling": lambda s: MaxPool(**_ends(s, True), ties="last", winners=s.framed("winners", _COARSE)),
    "sparse max pooling": lambda s: MaxPool(**_ends(s, True), skips_zeros=True),
    "unpooling": lambda s: _unpool(s, False),
    "strongest unpooling": lambda s: _unpool(s, True),
}
