"""Following the listed synapses of active neurons."""

from typing import Any

import numpy as np

from petapy.backends.cpu.loops.calling import compiled, inlined
from petapy.backends.cpu.loops.events import find_active
from petapy.backends.cpu.loops.vectors import at
from petapy.backends.cpu.stages import Plane, Pointer


@inlined
def _first_reaching(targets: Pointer, first: int, end: int, wanted: int) -> int:
    """The first synapse from `first` to `end` whose target is at least `wanted`."""
    while first < end:
        middle = (first + end) >> 1
        if targets[middle] < wanted:
            first = middle + 1
        else:
            end = middle
    return first


@compiled
def scatter(
    task: int,
    source: Plane,
    target: Plane,
    synapses: Any,
    accumulate: int,
    share: int,
    chunk: int,
    active: Pointer,
    values: Pointer,
) -> None:
    """Each task delivers to its own `share` of the targets."""
    starts, targets, weights = synapses.starts.data, synapses.targets.data, synapses.weights.data
    lowest, highest = task * share, min((task + 1) * share, target.nf)
    sums, row_length = target.data, source.nx * source.nf
    if not accumulate:
        for neuron in range(lowest, highest):
            sums[neuron] = 0
    for y in range(source.ny):
        for offset in range(0, row_length, chunk):
            neurons = at(source.data, y * source.y_stride + offset)
            for entry in range(find_active(neurons, min(chunk, row_length - offset), active, values)):
                neuron, activity = y * row_length + offset + active[entry], values[entry]
                first, end = np.int64(starts[neuron]), np.int64(starts[neuron + 1])
                if share < target.nf:
                    first = _first_reaching(targets, first, end, lowest)
                    end = _first_reaching(targets, first, end, highest)
                for synapse in range(first, end):
                    sums[targets[synapse]] += activity * weights[synapse]


@inlined
def _value(neurons: Plane, element: int, neuron: int) -> Any:
    return neurons.data[element * neurons.batch_stride + neuron]


@inlined
def _is_active(neurons: Plane, neuron: int, elements: int) -> bool:
    """In one of the first few batch elements."""
    found = False
    for element in range(elements):
        found |= _value(neurons, element, neuron) != 0
    return found


@inlined
def _search(neurons: Plane, element: int, task: int, chunk: int, active: Pointer, values: Pointer) -> int:
    first = at(neurons.data, element * neurons.batch_stride + task * chunk)
    return find_active(first, min(chunk, neurons.nf - task * chunk), active, values)


@inlined
def _paired(weight: Any, pre: int, post: int, activities: tuple[Plane, ...], bounds: Any) -> Any:
    source, source_trace, target, target_trace = activities
    change = np.float32(0)
    for element in range(source.batch):
        rise = _value(source_trace, element, pre) * _value(target, element, post)
        change += rise + _value(source, element, pre) * _value(target_trace, element, post)
    return weight if change == 0 else min(max(weight + change, bounds[0]), bounds[1])


@compiled
def pair_active_sources(
    task: int,
    source: Plane,
    source_trace: Plane,
    target: Plane,
    target_trace: Plane,
    synapses: Any,
    bounds: Any,
    chunk: int,
    active: Pointer,
    values: Pointer,
) -> None:
    activities = (source, source_trace, target, target_trace)
    starts, targets, weights = synapses.starts.data, synapses.targets.data, synapses.weights.data
    for element in range(source.batch):
        for entry in range(_search(source, element, task, chunk, active, values)):
            pre = task * chunk + active[entry]
            if not _is_active(source, pre, element):
                for synapse in range(starts[pre], starts[pre + 1]):
                    weights[synapse] = _paired(weights[synapse], pre, targets[synapse], activities, bounds)


@compiled
def pair_active_targets(
    task: int,
    source: Plane,
    source_trace: Plane,
    target: Plane,
    target_trace: Plane,
    weights: Plane,
    incoming: Any,
    bounds: Any,
    chunk: int,
    active: Pointer,
    values: Pointer,
) -> None:
    """The synapses that `pair_active_sources` leaves out."""
    activities = (source, source_trace, target, target_trace)
    for element in range(target.batch):
        for entry in range(_search(target, element, task, chunk, active, values)):
            post = task * chunk + active[entry]
            if _is_active(target, post, element):
                continue
            for index in range(incoming.starts.data[post], incoming.starts.data[post + 1]):
                pre, synapse = incoming.sources.data[index], incoming.synapses.data[index]
                if not _is_active(source, pre, source.batch):
                    weights.data[synapse] = _paired(weights.data[synapse], pre, post, activities, bounds)
