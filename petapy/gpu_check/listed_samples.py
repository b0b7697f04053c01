"""Ops on random lists of spikes and synapses."""

import math
from collections.abc import Callable

import numpy as np

from petapy.gpu_check.samples import Samples, holding
from petapy.ir.expressions import load
from petapy.ir.fields import Shape, View
from petapy.ir.listed import DeliverListed, ListSpikes, Projection, Rows, SpikeLists
from petapy.ir.ops import Op, assign
from petapy.ir.rows import RowContents, RowSorter


def random_rows(
    samples: Samples, sources: int, targets: int, delays: int, synapses: int, *, equal: bool = False
) -> RowContents:
    random, sorter = samples.random, RowSorter(sources, delays - 1, synapses)
    sorter.add(
        random.integers(sources, size=synapses),
        np.sort(random.integers(targets, size=synapses)),
        np.asarray(random.standard_normal(None if equal else synapses)),
        random.integers(delays, size=synapses),
    )
    return sorter.sorted()


def holding_rows(contents: RowContents) -> Rows:
    directory, *lists = *contents.row_index, contents.targets, contents.weights
    lists = [(x if len(x) else np.zeros(1, x.dtype)).reshape(1, 1, 1, -1) for x in lists]
    return Rows(*map(holding, Rows._fields, [directory[None], *lists]))


def earlier_spikes(samples: Samples, batch: int, sources: int, slots: int) -> SpikeLists:
    """A ring in which every slot holds some spikes."""
    lists = SpikeLists.new("listed", batch, sources, slots)
    counts, neurons, values = arrays = [np.zeros((slots, *view.shape), view.dtype) for view in lists]
    for place in np.ndindex(slots, batch, 1, 1):
        active = np.flatnonzero(samples.random.random(sources) < samples.activity)
        counts[place], neurons[place][: len(active)] = len(active), active
        values[place][: len(active)] = samples.random.standard_normal(len(active))
    return SpikeLists(*(holding(view.field.name, x, slots) for view, x in zip(lists, arrays, strict=True)))


def projection(
    spikes: SpikeLists, target: View, lag: int, contents: RowContents, accumulate: bool = False
) -> Projection:
    lags = range(lag + contents.delays.start, lag + contents.delays.stop)
    return Projection(spikes, lags, holding_rows(contents), target, accumulate)


def listing(samples: Samples, source: Shape, targets: int = 70) -> list[Op]:
    """The lists show through a delivery, since what follows their ends may differ."""
    batch, sources = source[0], math.prod(source[1:])
    lists = SpikeLists.new("listed", batch, sources, 1)
    rows = random_rows(samples, sources, targets, 1, 5 * sources)
    target = samples.view("target", (batch, 1, 1, targets))
    return [
        ListSpikes(source=samples.framed("source", source, active=0.1), lists=lists),
        DeliverListed(projections=(projection(lists, target, 0, rows),)),
        assign(samples.view("counts", lists.count.shape), load(lists.count)),
    ]


def network(samples: Samples, batch: int) -> DeliverListed:
    """Two layers onto two targets. One target is cut up in two ways, and the other is added to."""
    first, second = earlier_spikes(samples, batch, 90, 40), earlier_spikes(samples, batch, 300, 4)
    cut, added = samples.view("cut", (batch, 1, 1, 700)), samples.view("added", (batch, 1, 1, 33))
    return DeliverListed(
        projections=(
            projection(first, cut[:, :, :, :300], 1, random_rows(samples, 90, 300, 40, 9000)),
            projection(first, cut[:, :, :, 300:], 3, random_rows(samples, 90, 400, 35, 500)),
            projection(second, cut, 0, random_rows(samples, 300, 700, 1, 20000, equal=True), True),
            projection(second, added, 2, random_rows(samples, 300, 33, 2, 4000), True),
            projection(first, added, 0, random_rows(samples, 90, 33, 1, 0), True),
        )
    )


LISTED_OPS: dict[str, Callable[[Samples], list[Op]]] = {
    "lists of spikes": lambda s: listing(s, (2, 5, 9, 25)),
    "listed synapses with delays": lambda s: [network(s, 1)],
    "listed synapses of a batch": lambda s: [network(s, 3)],
}
