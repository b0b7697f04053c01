"""Appending spikes and values to logs, and playing spikes."""

from typing import Any

from petapy.backends.cpu.loops.calling import compiled
from petapy.backends.cpu.stages import Plane, Pointer


@compiled
def log_spikes(lists: Any, start: Plane, end: Plane, neurons: Plane, values: Plane) -> None:
    first, count = start.data[0], lists.count.data[0]
    for spike in range(count):
        neurons.data[first + spike] = lists.neurons.data[spike]
        values.data[first + spike] = lists.values.data[spike]
    end.data[0] = first + count


@compiled
def log_values(source: Plane, neurons: Pointer, row: Pointer, log: Plane) -> None:
    first, length = row[0] * log.y_stride, source.nx * source.nf
    for entry in range(log.nf if row[0] >= 0 else 0):
        neuron = neurons[entry]
        y = neuron // length if neuron >= length else 0
        log.data[first + entry] = source.data[y * source.y_stride + neuron - y * length]


@compiled
def play_spikes(bounds: Plane, places: Plane, values: Plane, target: Plane) -> None:
    if bounds.data[0] < 0:
        for place in range(target.nf):
            target.data[place] = 0
    else:
        for entry in range(bounds.data[0], bounds.data[1]):
            target.data[places.data[entry]] = 0
    for entry in range(bounds.data[2], bounds.data[3]):
        target.data[places.data[entry]] = values.data[entry]
