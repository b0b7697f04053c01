"""Lists of spikes, and their delivery through listed synapses. It takes time per spike, not per synapse.

Neurons are numbered as in a PVP frame: feature fastest, then x, then y. A spike is any activity but 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from petapy.ir.fields import Field, View
from petapy.ir.ops import Op

# So that a target is a uint16.
MOST_TARGETS = 2**16
DELAYS_PER_WORD = 32
# A kernel may write this far past the end of a list.
_SPARE_ENTRIES = 16


class SpikeLists(NamedTuple):
    """One slot of three rings. A batch element has `count` spikes, with their neurons in rising order.

    The entries after those hold anything.
    """

    count: View  # type: ignore[assignment]
    neurons: View
    values: View

    @classmethod
    def new(cls, name: str, batch: int, neurons: int, slots: int) -> "SpikeLists":
        shape = (batch, 1, 1, neurons + _SPARE_ENTRIES)
        return cls(
            Field(f"{name} spike count", (batch, 1, 1, 1), np.int32, slots=slots).view(),
            Field(f"{name} spiking neurons", shape, np.int32, slots=slots).view(),
            Field(f"{name} spike values", shape, slots=slots).view(),
        )

    def at(self, lag: int) -> "SpikeLists":
        return SpikeLists(*(view.field.view(lag) for view in self))


@dataclass(frozen=True, eq=False, kw_only=True)
class ListSpikes(Op):
    """List the neurons of the source that are not zero. A row of the source (x and feature) is dense."""

    source: View
    lists: SpikeLists

    def reads(self) -> list[View]:
        return [self.source]

    def writes(self) -> list[View]:
        return list(self.lists)


class Rows(NamedTuple):
    """Synapses onto at most MOST_TARGETS neurons, sorted by source, then delay, then target. A pair may repeat.

    The synapses of one source with one delay are a run. No run is empty, and run r is from runs[r] up to
    runs[r + 1]. `directory` is uint32, (1, sources, words, 2). For delay number d, look at word d // 32: the
    source has a run if bit d % 32 of the first value is set, and its number is the second value plus the count
    of set bits below that one.
    """

    directory: View
    # int32.
    runs: View
    # uint16.
    targets: View
    # float32: one for each synapse, or one for all. Each batch element may have its own.
    weights: View

    @classmethod
    def new(cls, name: str, sources: int, delays: int, runs: int, synapses: int, equal: bool) -> "Rows":
        """Of zeros, which is no synapses. No field is empty, so a list of nothing holds one value."""
        return cls(
            Field(f"{name} directory", (1, sources, -(-delays // DELAYS_PER_WORD), 2), np.uint32).view(),
            Field(f"{name} runs", (1, 1, 1, runs + 1), np.int32).view(),
            Field(f"{name} targets", (1, 1, 1, max(1, synapses)), np.uint16).view(),
            Field(f"{name} weights", (1, 1, 1, 1 if equal else max(1, synapses))).view(),
        )


class Projection(NamedTuple):
    """Delay number d of the rows takes the spikes of lag lags[d]. A lag may equal the number of slots.

    `target` is (batch, 1, 1, neurons), and those neurons are adjacent. It is cleared first, unless `accumulate`.
    """

    spikes: SpikeLists
    lags: range
    rows: Rows
    target: View
    accumulate: bool = False
    # If given, no run has a delay number outside these ranges, so a kernel need not look there.
    occupied: tuple[range, ...] = ()

    @property
    def stretches(self) -> tuple[range, ...]:
        return self.occupied or (range(len(self.lags)),)


@dataclass(frozen=True, eq=False, kw_only=True)
class DeliverListed(Op):
    """For each projection in turn, add value * weight to the target of every synapse that a spike reaches now.

    On the host, a target adds its inputs in the order of projection, delay, source and synapse. A GPU may keep
    another order, which must not depend on how the targets are cut into projections either.
    """

    projections: tuple[Projection, ...]

    def _read(self) -> Iterator[View]:
        for each in self.projections:
            # Only lag 0 is written within a step, so it stands for the whole ring.
            yield from (*each.spikes.at(0), *each.rows, *([each.target] if each.accumulate else []))

    def reads(self) -> list[View]:
        return list(dict.fromkeys(self._read()))

    def writes(self) -> list[View]:
        return list(dict.fromkeys(each.target for each in self.projections))


def join_deliveries(ops: list[Op]) -> list[Op]:
    """Neighbouring deliveries become one op, so that many small projections cost what one large one does."""
    result: list[Op] = []
    for op in ops:
        if result and isinstance(op, DeliverListed) and isinstance(last := result[-1], DeliverListed):
            result[-1] = DeliverListed(projections=last.projections + op.projections)
        else:
            result.append(op)
    return result
