"""Lists of spikes between ranks."""

import numpy as np

from petapy.backends.numpy import Arrays
from petapy.backends.registry import kernel
from petapy.ir.mail import HEAD_WORDS, PostSpikes, TakeSpikes


@kernel(PostSpikes, "numpy")
def post_spikes(op: PostSpikes, array: Arrays) -> None:
    message, numbers = array(op.message)[0, 0, 0], array(op.numbers)[0, 0, 0]
    for place, (count,), neurons, values in zip(
        *(array(x)[:, 0, 0] for x in (op.places, *op.own)), strict=True
    ):
        if count:
            letter = [op.layer, *place, count, *numbers[neurons[:count]], *values[:count].view(np.int32)]
            message[1 + message[0] :][: len(letter)] = letter
            message[0] += len(letter)
    array(op.counts)[...] = 0


@kernel(TakeSpikes, "numpy")
def take_spikes(op: TakeSpikes, array: Arrays) -> None:
    inbox = array(op.inbox)[0, 0, 0]
    counts, neurons, values = (array(view)[:, 0, 0] for view in op.lists)
    for message in inbox[1 : 1 + op.ranks * inbox[0]].reshape(op.ranks, -1):
        unread = message[1 : 1 + message[0]]
        while len(unread):
            layer, place, count = unread[:HEAD_WORDS]
            _, new_neurons, bits, unread = np.split(unread, HEAD_WORDS + count * np.arange(3))
            if layer == op.layer:
                counts[place] += count
                merged, their_values = (x[place, : counts[place, 0]] for x in (neurons, values))
                merged[-count:], their_values[-count:] = new_neurons, bits.view(np.float32)
                order = np.argsort(merged)
                merged[:], their_values[:] = merged[order], their_values[order]
