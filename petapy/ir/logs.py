"""Ops that append to a log on the back end, which the host reads many steps later, and one that plays a log."""

from dataclasses import dataclass

from petapy.ir.fields import View
from petapy.ir.listed import SpikeLists
from petapy.ir.ops import Op


@dataclass(frozen=True, eq=False, kw_only=True)
class LogSpikes(Op):
    """Copy each batch element's list to its `neurons` and `values`, from entry `start` on. They must have room.

    `end` becomes the entry after the last. It and `start` are int32 and (batch, 1, 1, 1), and are not one view.
    """

    lists: SpikeLists
    start: View
    end: View
    neurons: View
    values: View

    def reads(self) -> list[View]:
        return [*self.lists, self.start]

    def writes(self) -> list[View]:
        return [self.end, self.neurons, self.values]


@dataclass(frozen=True, eq=False, kw_only=True)
class LogValues(Op):
    """log[b, row, 0, n] = the value of neuron number neurons[n] of source[b], unless the row is negative.

    `row` is one int32, and `neurons` a table of them. A row of the source (x and feature) is dense.
    """

    source: View
    neurons: View
    row: View
    log: View

    def reads(self) -> list[View]:
        return [self.source, self.neurons, self.row]

    def writes(self) -> list[View]:
        return [self.log]


@dataclass(frozen=True, eq=False, kw_only=True)
class PlaySpikes(Op):
    """Clear the old spikes from the target, and then set the new ones. It takes time for those alone.

    The target is (1, 1, 1, size) and dense. Entry n of the tables `places` and `values` is a spike. `bounds`
    is four int32: the first and the end of the old entries, and those of the new, which name no place twice.
    If the first is negative, the whole target is cleared.
    """

    bounds: View
    places: View
    values: View
    target: View

    def reads(self) -> list[View]:
        return [self.bounds, self.places, self.values, self.target]

    def writes(self) -> list[View]:
        return [self.target]
