"""Ops that log random spikes and values, and play them."""

from collections.abc import Callable

import numpy as np

from petapy.gpu_check.listed_samples import earlier_spikes
from petapy.gpu_check.samples import Samples, holding
from petapy.ir.fields import Field, table
from petapy.ir.logs import LogSpikes, LogValues, PlaySpikes
from petapy.ir.ops import Op

LOG_STEPS = 3


def _logged_spikes(samples: Samples, batch: int, neurons: int) -> list[Op]:
    ends = Field("ends", (batch, 1, 1, 1), np.int32, slots=LOG_STEPS + 1)
    shape = (batch, 1, 1, LOG_STEPS * neurons)
    log = {"neurons": Field("neurons", shape, np.int32).view(), "values": Field("values", shape).view()}
    lists = earlier_spikes(samples, batch, neurons, LOG_STEPS)
    return [LogSpikes(lists=lists, start=ends.view(1), end=ends.view(), **log)]


def _logged_values(samples: Samples) -> list[Op]:
    row = holding("row", np.array([2, -1, 0], np.int32).reshape(-1, 1, 1, 1, 1), LOG_STEPS)
    neurons = table("neurons", samples.random.integers(5 * 9 * 7, size=300, dtype=np.int32), 3)
    sources = samples.framed("source", (2, 5, 9, 7)), samples.view("wide", (2, 5, 9, 7), np.float64)
    return [
        LogValues(source=x, neurons=neurons, row=row, log=Field("log", (2, 4, 1, 300), x.dtype).view())
        for x in sources
    ]


def _played_spikes(samples: Samples) -> list[Op]:
    bounds = np.array([[-1, 0, 0, 400], [100, 400, 400, 900], [0, 0, 900, 901]], np.int32)
    places = np.concatenate([samples.random.permutation(700)[:count] for count in (400, 500, 1)])
    return [
        PlaySpikes(
            bounds=holding("bounds", bounds.reshape(-1, 1, 1, 1, 4), LOG_STEPS),
            places=table("places", places.astype(np.int32), 3),
            values=samples.view("values", (1, 1, 1, len(places))),
            target=samples.view("target", (1, 1, 1, 700)),
        )
    ]


LOG_OPS: dict[str, Callable[[Samples], list[Op]]] = {
    "logged spikes": lambda s: _logged_spikes(s, 2, 3100),
    "logged values": _logged_values,
    "played spikes": _played_spikes,
}
