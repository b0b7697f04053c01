"""Writing lists of spikes into a message, and merging the ranks' messages into lists."""

from typing import Any

import numpy as np

from petapy.backends.cpu.loops.addresses import as_pointer_to
from petapy.backends.cpu.loops.calling import compiled, inlined
from petapy.backends.cpu.loops.vectors import at
from petapy.backends.cpu.stages import Plane, Pointer
from petapy.ir.mail import COUNT, HEAD_WORDS, LAYER, PLACE


@inlined
def _words_of(plane: Plane, element: int) -> Pointer:
    return as_pointer_to(at(plane.data, element * plane.batch_stride), np.int32)


@compiled
def post_spikes(layer: int, own: Any, numbers: Plane, places: Plane, counts: Plane, message: Plane) -> None:
    for element in range(counts.batch):
        counts.data[element], count = 0, own.count.data[element]
        if not count:
            continue
        letter = at(message.data, 1 + message.data[0])
        letter[LAYER], letter[PLACE], letter[COUNT] = layer, places.data[element], count
        neurons, values = _words_of(own.neurons, element), _words_of(own.values, element)
        for spike in range(count):
            letter[HEAD_WORDS + spike] = numbers.data[neurons[spike]]
            letter[HEAD_WORDS + count + spike] = values[spike]
        message.data[0] += HEAD_WORDS + 2 * count


@inlined
def _merge(letter: Pointer, lists: Any) -> None:
    """From the back, so that nothing moves if the ranks come in the order of their neurons."""
    place, count = np.int64(letter[PLACE]), np.int64(letter[COUNT])
    neurons, values = _words_of(lists.neurons, place), _words_of(lists.values, place)
    held = np.int64(lists.count.data[place])
    lists.count.data[place] = held + count
    for spike in range(count - 1, -1, -1):
        neuron = letter[HEAD_WORDS + spike]
        while held and neurons[held - 1] > neuron:
            neurons[held + spike], values[held + spike] = neurons[held - 1], values[held - 1]
            held -= 1
        neurons[held + spike], values[held + spike] = neuron, letter[HEAD_WORDS + count + spike]


@compiled
def take_spikes(layer: int, ranks: int, inbox: Plane, lists: Any) -> None:
    for rank in range(ranks):
        message, done = at(inbox.data, 1 + rank * inbox.data[0]), 0
        while done < message[0]:
            letter = at(message, 1 + done)
            if letter[LAYER] == layer:
                _merge(letter, lists)
            done += HEAD_WORDS + 2 * letter[COUNT]
