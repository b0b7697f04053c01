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


def large_network(samples: Samples) -> DeliverListed:
    """Two layers of 10,000 neurons, each joined to both by 2 million synapses with 40 delays."""
    layers = [earlier_spikes(samples, 1, 10_000, 41) for _ in range(2)]
    targets = [samples.view("target", (1, 1, 1, 10_000)) for _ in layers]
    return DeliverListed(
        projections=tuple(
            projection(spikes, target, 1, random_rows(samples, 10_000, 10_000, 40, 2_000_000), number > 0)
            for target in targets
            for number, spikes in enumerate(layers)
        )
    )


def _many_synapses(samples: Samples, batch: int = 28) -> list[Op]:
    """Enough for the widest blocks."""
    samples.activity = 0.01
    spikes, target = earlier_spikes(samples, batch, 40, 3), samples.view("target", (batch, 1, 1, 900))
    return [
        DeliverListed(projections=(projection(spikes, target, 1, random_rows(samples, 40, 900, 2, 240_000)),))
    ]


LISTED_OPS: dict[str, Callable[[Samples], list[Op]]] = {
    "lists of spikes": lambda s: listing(s, (2, 5, 9, 25)),
    "lists of a large layer": lambda s: listing(s, (2, 9, 100, 20)),
    "many listed synapses": _many_synapses,
    "listed synapses with delays": lambda s: [network(s, 1)],
    "listed synapses of a batch": lambda s: [network(s, 3)],
}
