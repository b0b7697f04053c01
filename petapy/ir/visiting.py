"""Equations that run only on the synapses of neurons that spike."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np

from petapy.ir.expressions import Expression, Load
from petapy.ir.fields import Field, View
from petapy.ir.listed import SpikeLists
from petapy.ir.ops import Map, Op, Output
from petapy.ir.rows import RowIndex

# An entry of the list of spikes, the neuron that spiked, the synapse's other neuron, and the synapse.
Place = Literal["spike", "neuron", "other", "synapse"]


class Visited(Expression):
    """An item of a view, (1 or batch, 1, 1, items) with adjacent items, at one of the places of a visit.

    If it is `delayed`, the view is of a ring, and the synapse's delay number is added to its lag.
    """

    def __init__(self, view: View, place: Place, delayed: bool = False) -> None:
        self.view, self.dtype, self.place, self.delayed = view, view.dtype, place, delayed


class Fan(NamedTuple):
    """The synapses of each neuron, as a list of entries. What is left out has its simplest form."""

    # Run r has the entries from runs[r] up to runs[r + 1]. Otherwise it has only entry r.
    runs: View | None = None
    # As in `Rows`, it finds the run of a neuron and a delay number. Otherwise a neuron's run has its number.
    directory: View | None = None
    # The neuron at each entry's other end.
    others: View | None = None
    # The number of each entry's synapse. Otherwise that of the entry.
    synapses: View | None = None
    # Each entry's delay number. Otherwise that with which its run was found.
    delays: View | None = None

    def given(self) -> dict[str, View]:
        return {name: view for name, view in self._asdict().items() if view is not None}


@dataclass(frozen=True, eq=False, kw_only=True)
class VisitSynapses(Op):
    """Evaluate the outputs at every synapse that a spike reaches now, for one batch element after another.

    Delay number d takes the spikes of lag lags[d]. All values are read before any is written. A target has an
    item for each synapse, and the elements share it if it has no batch axis. The only reduction is "any", into one
    flag. The leaves are constants, `Visited`, and loads of one value for all elements or for each.
    """

    spikes: SpikeLists
    lags: range = range(1)
    fan: Fan
    outputs: tuple[Output, ...]
    # A hint: if any neuron is in the list, most may be.
    expect_all: bool = False

    @cached_property
    def equation(self) -> Map:
        """The work at one synapse."""
        return Map((1, 1, 1, 1), self.outputs)

    @property
    def batch(self) -> int:
        return self.spikes.count.shape[0]

    def reads(self) -> list[View]:
        leaves = [node for node in self.equation.nodes if isinstance(node, Load | Visited)]
        # Only lag 0 is written within a step, so it stands for the whole ring.
        rings = [node.view.field.view() for node in leaves if isinstance(node, Visited) and node.delayed]
        views = [*self.spikes.at(0), *self.fan.given().values(), *(node.view for node in leaves), *rings]
        return list(dict.fromkeys(views))

    def writes(self) -> list[View]:
        return self.equation.writes()


def spike_value(spikes: SpikeLists, lags: range) -> Visited:
    return Visited(spikes.at(lags.start).values, "spike", delayed=len(lags) > 1)


class Ends(NamedTuple):
    """For each synapse in turn: its two neurons, and its delay number."""

    sources: np.ndarray
    targets: np.ndarray
    delays: np.ndarray | None = None


def incoming_fan(
    name: str, ends: Callable[[], Ends], shape: tuple[int, int], count: int, delays: int = 1
) -> Fan:
    """The synapses onto each target, where `shape` is (sources, targets). They are sorted when first used."""
    waiting: dict[str, np.ndarray] = {}

    def contents(part: str) -> np.ndarray:
        if part not in waiting:
            sources, targets, numbers = ends()
            order = np.argsort(targets, kind="stable").astype(np.int32)
            runs = np.append(0, np.cumsum(np.bincount(targets, minlength=shape[1])))
            waiting.update(runs=runs, others=sources[order], synapses=order)
            waiting.update({"delays": numbers[order]} if numbers is not None and delays > 1 else {})
        values = waiting.pop(part)
        return values if len(values) else np.zeros(1)

    def listed(part: str, length: int, dtype: type) -> View:
        shape = (1, 1, 1, max(1, length))
        return Field(f"{name} incoming {part}", shape, dtype, contents=partial(contents, part)).view()

    return Fan(
        runs=listed("runs", shape[1] + 1, np.int32),
        others=listed("others", count, np.uint16 if shape[0] <= 2**16 else np.int32),
        synapses=listed("synapses", count, np.int32),
        delays=listed("delays", count, np.uint16) if delays > 1 else None,
    )


def ends_of(index: RowIndex, targets: np.ndarray) -> Ends:
    place, sources, delays = index.synapses(range(len(index.directory)))
    return Ends(sources, targets[place], delays)
