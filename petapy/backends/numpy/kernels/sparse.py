"""Listed synapses."""

import numpy as np

from petapy.backends.numpy import Arrays
from petapy.backends.registry import kernel
from petapy.ir.sparse import DeliverSparse, PairSparse


@kernel(DeliverSparse, "numpy")
def deliver_sparse(op: DeliverSparse, array: Arrays) -> None:
    starts, targets, weights = (array(view).reshape(-1) for view in op.synapses)
    for source, target in zip(array(op.source), array(op.target), strict=True):
        activity, sums = source.reshape(-1), target.reshape(-1)
        if not op.accumulate:
            sums[:] = 0
        for neuron in np.flatnonzero(activity):
            own = slice(starts[neuron], starts[neuron + 1])
            sums[targets[own]] += activity[neuron] * weights[own]


@kernel(PairSparse, "numpy")
def pair_sparse(op: PairSparse, array: Arrays) -> None:
    starts, targets, weights = (array(view).reshape(-1) for view in op.synapses)
    sources = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    targets, weights = targets[: len(sources)], weights[: len(sources)]
    change = np.zeros_like(weights)
    elements = zip(*(array(view)[:, 0, 0] for view in op.activities.values()), strict=True)
    for source, source_trace, target, target_trace in elements:
        change += source_trace[sources] * target[targets] + source[sources] * target_trace[targets]
    weights[:] = np.where(change != 0, np.clip(weights + change, op.lowest, op.highest), weights)
