"""Lists of spikes, and listed synapses."""

from collections.abc import Iterator

import numpy as np

from petapy.backends.numpy import Arrays
from petapy.backends.registry import kernel
from petapy.ir.listed import DELAYS_PER_WORD, DeliverListed, ListSpikes, Rows, SpikeLists


@kernel(ListSpikes, "numpy")
def list_spikes(op: ListSpikes, array: Arrays) -> None:
    counts, neurons, values = (array(view)[:, 0, 0] for view in op.lists)
    for element, activity in enumerate(array(op.source)):
        active = np.flatnonzero(activity)
        counts[element] = len(active)
        neurons[element, : len(active)], values[element, : len(active)] = active, activity.flat[active]


def _due_runs(
    spikes: SpikeLists, lags: range, rows: Rows, element: int, array: Arrays
) -> Iterator[tuple[np.float32, slice]]:
    """The value and the synapses of each spike that arrives in this step."""
    directory, runs = array(rows.directory)[0], array(rows.runs).reshape(-1)
    for delay, lag in enumerate(lags):
        lists, (word, bit) = spikes.at(lag), divmod(delay, DELAYS_PER_WORD)
        if not (count := array(lists.count)[element].item()):
            continue
        neurons, values = (array(view)[element, 0, 0, :count] for view in lists[1:])
        for neuron, value in zip(neurons.tolist(), values, strict=True):
            mask, first = directory[neuron, word].tolist()
            if mask >> bit & 1:
                run = first + (mask % 2**bit).bit_count()
                yield value, slice(runs[run], runs[run + 1])


@kernel(DeliverListed, "numpy")
def deliver_listed(op: DeliverListed, array: Arrays) -> None:
    for each in op.projections:
        targets = array(each.rows.targets).reshape(-1)
        all_weights = np.broadcast_to(array(each.rows.weights)[:, 0, 0], (each.target.shape[0], len(targets)))
        for element, (sums, weights) in enumerate(zip(array(each.target)[:, 0, 0], all_weights, strict=True)):
            if not each.accumulate:
                sums[:] = 0
            for value, synapses in _due_runs(each.spikes, each.lags, each.rows, element, array):
                np.add.at(sums, targets[synapses], value * weights[synapses])
