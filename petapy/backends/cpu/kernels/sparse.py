"""Listed synapses."""

import math
from typing import Any

import numpy as np

from petapy.backends.cpu.stages import Loop, Scratch, Stage
from petapy.backends.registry import kernel
from petapy.ir.fields import View
from petapy.ir.sparse import DeliverSparse, PairSparse

# Active neurons are looked for among this many at a time. The search writes a little past those it finds.
_CHUNK = 4096
_SEARCH = {"chunk": _CHUNK, "active": Scratch(_CHUNK + 16, np.int32), "values": Scratch(_CHUNK + 16)}
# A task with a range of the targets must find that range among each source's synapses.
_LEAST_FAN_OUT_PER_TASK = 256
_LEAST_SYNAPSES_PER_TASK = 2**20
_MOST_TASKS = 16
_LIKELY_ACTIVE = 0.003


@kernel(DeliverSparse, "cpu")
def deliver_sparse(op: DeliverSparse) -> list[Stage]:
    batch, synapses = op.source.shape[0], op.synapses.weights.size
    sources, targets = op.source.size // batch, op.target.size // batch
    worthwhile = min(synapses // sources // _LEAST_FAN_OUT_PER_TASK, synapses // _LEAST_SYNAPSES_PER_TASK)
    tasks = max(1, min(worthwhile, _MOST_TASKS))
    arguments = {
        "source": op.source.reshape(batch, 1, 1, sources) if op.source.is_dense else op.source,
        "target": op.target.reshape(batch, 1, 1, targets),
        "synapses": op.synapses,
        "accumulate": op.accumulate,
        "share": math.ceil(targets / tasks),
        **_SEARCH,
    }
    work = (sources * tasks + targets) / 8 + 3 * _LIKELY_ACTIVE * synapses
    return [Stage(Loop("sparse", "scatter"), arguments, elements=batch, tasks=tasks, work=work)]


@kernel(PairSparse, "cpu")
def pair_sparse(op: PairSparse) -> list[Stage]:
    common = {**op.activities, **_SEARCH, "bounds": (float(op.lowest), float(op.highest))}
    halves: list[tuple[str, View, dict[str, Any]]] = [
        ("pair_active_sources", op.source, {"synapses": op.synapses}),
        ("pair_active_targets", op.target, {"weights": op.synapses.weights, "incoming": op.incoming}),
    ]
    return [
        Stage(
            Loop("sparse", name),
            common | lists,
            tasks=math.ceil(neurons.shape[3] / _CHUNK),
            work=neurons.size / 8 + 10 * _LIKELY_ACTIVE * op.synapses.weights.size * neurons.shape[0] ** 2,
        )
        for name, neurons, lists in halves
    ]
