"""Equations on the synapses of neurons that spike. One batch element's synapses of one lag are one array."""

from dataclasses import replace
from typing import Any

import numpy as np

from petapy.backends.numpy import Arrays
from petapy.backends.numpy.kernels.equations import value_of
from petapy.backends.registry import kernel
from petapy.ir.expressions import Load
from petapy.ir.fields import View
from petapy.ir.listed import DELAYS_PER_WORD
from petapy.ir.visiting import Visited, VisitSynapses


@kernel(VisitSynapses, "numpy", types=("any",))
def visit_synapses(op: VisitSynapses, array: Arrays) -> None:
    fan = {name: array(view) for name, view in op.fan.given().items()}
    for element in range(op.batch):
        for delay, lag in enumerate(op.lags):
            lists = op.spikes.at(lag)
            if count := array(lists.count)[element].item():
                places = _places(fan, array(lists.neurons)[element, 0, 0, :count], delay)
                _evaluate(op, element, places, array)


def _places(fan: dict[str, np.ndarray], neurons: np.ndarray, delay: int) -> dict[str, np.ndarray]:
    """For each synapse that these spikes reach: its places, and its delay number."""
    spikes, runs = np.arange(len(neurons)), neurons
    if "directory" in fan:
        word, bit = divmod(delay, DELAYS_PER_WORD)
        masks, firsts = fan["directory"][0, neurons, word].astype(np.int64).T
        spikes = np.flatnonzero(masks >> bit & 1)
        runs = (firsts + np.bitwise_count(masks % 2**bit))[spikes]
    entries = runs
    if "runs" in fan:
        starts, lengths = fan["runs"].flat[runs], fan["runs"].flat[runs + 1] - fan["runs"].flat[runs]
        entries = np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        spikes = np.repeat(spikes, lengths)
    plain = {"others": entries, "synapses": entries, "delays": np.full(len(entries), delay)}
    other, synapse, delays = (fan[name].flat[entries] if name in fan else plain[name] for name in plain)
    return {"spike": spikes, "neuron": neurons[spikes], "other": other, "synapse": synapse, "delay": delays}


def _evaluate(op: VisitSynapses, element: int, places: dict[str, np.ndarray], array: Arrays) -> None:
    def items(view: View) -> np.ndarray:
        return array(view)[element % view.shape[0], 0, 0]

    def visited(node: Visited) -> np.ndarray:
        view, indices = node.view, places[node.place]
        if not node.delayed:
            return items(view)[indices]
        found = np.empty(len(indices), node.dtype)
        for delay in np.unique(places["delay"]).tolist():
            chosen = places["delay"] == delay
            found[chosen] = items(replace(view, lag=view.lag + delay))[indices[chosen]]
        return found

    values: dict[int, Any] = {}
    for node in op.equation.nodes:
        if isinstance(node, Load | Visited):
            values[id(node)] = visited(node) if isinstance(node, Visited) else items(node.view)[0]
        else:
            values[id(node)] = value_of(node, [values[id(operand)] for operand in node.operands], array)
    for output in op.outputs:
        result = np.broadcast_to(values[id(output.value)], places["synapse"].shape)
        if not output.reduction:
            items(output.target)[places["synapse"]] = result
        elif result.any():
            items(output.target)[0] = 1
