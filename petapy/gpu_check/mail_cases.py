"""Spikes that pass between ranks, all of which one program plays in turn."""

from collections.abc import Sequence

import numpy as np

from petapy.gpu_check.samples import Samples, holding
from petapy.ir.fields import Field, table
from petapy.ir.listed import SpikeLists
from petapy.ir.mail import HEAD_WORDS, PostSpikes, TakeSpikes
from petapy.ir.ops import Op, assign


def listed(activity: np.ndarray) -> SpikeLists:
    """Of activity (batch, neurons)."""
    order = np.argsort(activity == 0, kind="stable")
    parts = (
        np.count_nonzero(activity, axis=1).astype(np.int32),
        order.astype(np.int32),
        np.take_along_axis(activity, order, 1),
    )
    return SpikeLists(*(holding("own", part.reshape(len(activity), 1, 1, -1)) for part in parts))


def passed_round(activities: np.ndarray, shares: Sequence[np.ndarray]) -> tuple[list[Op], list[SpikeLists]]:
    """For activities (layer, batch, neurons) and each rank's neurons: the ops, and the lists that they fill."""
    layers, batch, neurons = activities.shape
    room, ranks = 1 + layers * batch * (HEAD_WORDS + 2 * neurons), len(shares)
    inbox = Field("inbox", (1, 1, 1, 1 + ranks * room), np.int32).view()
    wholes = [SpikeLists.new("whole", batch, neurons, 1) for _ in range(layers)]
    places = table("places", np.arange(batch, dtype=np.int32), 0)
    ops: list[Op] = [assign(inbox, 0), assign(inbox[:, :, :, :1], room)]
    for rank, share in enumerate(shares):
        message, numbers = inbox[:, :, :, 1 + rank * room :], table("numbers", share.astype(np.int32), 3)
        ops += [
            PostSpikes(
                layer=layer,
                own=listed(activity[:, share]),
                numbers=numbers,
                places=places,
                counts=whole.count,
                message=message,
            )
            for layer, (activity, whole) in enumerate(zip(activities, wholes, strict=True))
        ]
    ops += [TakeSpikes(layer=layer, ranks=ranks, inbox=inbox, lists=x) for layer, x in enumerate(wholes)]
    return ops, wholes


def spikes_between_ranks(samples: Samples) -> list[Op]:
    """The second rank's neurons follow the first's, and the third's lie among both."""
    activities = samples.random.standard_normal((2, 3, 300), np.float32)
    activities[samples.random.random(activities.shape) > np.reshape([0.5, 0, 0.02], (3, 1))] = 0
    others = np.flatnonzero(np.arange(300) % 3)
    return passed_round(activities, [others[:90], others[90:], np.arange(0, 300, 3)])[0]
