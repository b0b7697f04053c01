"""Pooling, unpooling and shift ops on random data, for the cases that check the GPU's kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from petapy.gpu_check.samples import Samples, centred, holding
from petapy.ir.delivery import Delivery
from petapy.ir.pooling import BY_SOURCES, NO_WINNER, MaxPool, SumPool, Unpool
from petapy.ir.shifting import ShiftAxis, Shifts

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


def _shift(samples: Samples, weighted: bool) -> Delivery:
    source, target = (2, 15, 22, 19), (2, 15, 11, 70 if weighted else 19)
    y, x = samples.random.integers(-2, 3, (2, source[3]))
    shifts = Shifts(ShiftAxis.over(source[1], y, 5, 1), ShiftAxis.over(source[2], x, 5, 2))
    ends = {"source": samples.framed("source", source), "target": samples.framed("target", target)}
    if weighted:
        return shifts.deliver(samples.filter("weights", (source[3], 1, 1, target[3])), **ends)
    return shifts.copy(**ends)


WINDOW_OPS: dict[str, Callable[[Samples], Delivery]] = {
    "average pooling": lambda s: SumPool(**_ends(s, True), divisor=3),
    "average of cut windows": lambda s: SumPool(**_ends(s, True), divisor=BY_SOURCES),
    "max pooling": lambda s: MaxPool(**_ends(s, True), ties="last", winners=s.framed("winners", _COARSE)),
    "sparse max pooling": lambda s: MaxPool(**_ends(s, True), skips_zeros=True),
    "unpooling": lambda s: _unpool(s, False),
    "strongest unpooling": lambda s: _unpool(s, True),
    "shift convolution": lambda s: _shift(s, True),
    "shifted copy": lambda s: _shift(s, False),
}
