"""Small fixed projections from one layer are delivered as one.

A spike is looked up once in each step of its flight for each projection, and with few synapses in each, that is
most of the work. So such projections get a second copy of their synapses, in common rows. Those deliver into an
inbox, which has a place for each channel that they reach. What is bundled depends on the model alone, never on
ranks or threads, since it sets the order of addition.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import Any

from petapy.connections.sparse_filling import LEAST_SHARED_SYNAPSES
from petapy.connections.sparse_store import Shard, even_cuts
from petapy.connections.wiring import SynapseList
from petapy.core.schedules import ALWAYS
from petapy.ir.fields import Field, View, dense_strides
from petapy.ir.listed import DeliverListed
from petapy.ir.ops import Op, assign
from petapy.ir.rows import RowSorter, sorting
from petapy.ir.spans import overlapping

_MOST_SYNAPSES = 2**21


def _may_be_bundled(connection: Any) -> bool:
    return connection.is_plain and connection.channelCode >= 0 and connection.post.schedule is ALWAYS


def _channel(connection: Any) -> tuple[int, int]:
    return connection.post.index, connection.channelCode


class Inbox:
    """For the bundles that deliver in one phase."""

    def __init__(self, bundles: list[list[Any]]) -> None:
        self._bundles, self._context = bundles, bundles[0][0].context
        self.members = sorted(
            (x for bundle in bundles for x in bundle), key=lambda x: (x.post.index, x.index)
        )
        # For each channel, where it begins, and the connection that hands it over.
        self._places: dict[tuple[int, int], tuple[int, Any]] = {}
        size = 0
        for channel, (first, *_) in groupby(sorted(self.members, key=_channel), _channel):
            self._places[channel] = size, first
            size += first.store.own_count
        self._sums = Field("inbox", (self._context.local_batch, 1, 1, size), scratch=True).view()

    def deliver_ops(self, member: Any, target: View, accumulate: bool) -> list[Op]:
        """The first member delivers for all."""
        offset, first = self._places[_channel(member)]
        strides = (self._sums.strides[0], *dense_strides(target.shape)[1:])
        own = replace(self._sums, offset=offset, shape=target.shape, strides=strides)
        ops: list[Op] = [self._delivery] if member is self.members[0] else []
        return [*ops, assign(target, own, add=accumulate)] if member is first else []

    @cached_property
    def _delivery(self) -> DeliverListed:
        synapses = sum(member.store.expected for member in self.members)
        threads = getattr(getattr(self._context, "backend", None), "threads", 1)
        cuts = even_cuts(self._sums.shape[3], min(threads, synapses / LEAST_SHARED_SYNAPSES))
        projections, started = [], set()
        for bundle in self._bundles:
            for shard in self._shards(bundle, cuts):
                spikes, lags = bundle[0].pre.spike_history.lists, bundle[0].lags(shard.delays)
                projections.append(shard.projection(spikes, lags, self._sums, shard.neurons in started))
                started.add(shard.neurons)
        return DeliverListed(projections=tuple(projections))

    def _shards(self, bundle: list[Any], cuts: list[range]) -> Iterator[Shard]:
        """For each cut of the inbox that the bundle reaches. Before the wiring, one of about the size of all."""
        name, sources = f"bundle from {bundle[0].pre.name}", bundle[0].matrix_shape[0]
        ranges = [member.attributes.step_range for member in bundle]
        delays = range(min(x.start for x in ranges), max(x.stop for x in ranges))
        expected = round(sum(member.store.expected for member in bundle))
        if not bundle[0].store.is_wired:
            yield Shard.foreseen(name, range(self._sums.shape[3]), sources, delays, expected, equal=False)
            return
        sorters: dict[range, RowSorter] = defaultdict(lambda: RowSorter(sources, delays[-1], expected))
        for cut, synapses in self._synapses(bundle, cuts):
            sorters[cut].add(*synapses)
        for cut, sorter in sorters.items():
            shard, contents = Shard.holding(name, cut, sorter.sorted())
            for view, values in contents.items():
                self._context.write(view, values)
            yield shard

    def _synapses(self, bundle: list[Any], cuts: list[range]) -> Iterator[tuple[range, SynapseList]]:
        """Their targets count from the start of the cut, and rise for each source."""
        for channel, together in groupby(sorted(bundle, key=_channel), _channel):
            stores, offset = [member.store for member in together], self._places[channel][0]
            synapses = SynapseList.joined(store.own_synapses() for store in stores)
            synapses = synapses.where(sorting(synapses.targets)) if stores[1:] else synapses
            places = offset + stores[0].local_numbers[synapses.targets]
            for cut in (x for x in cuts if x.start < offset + stores[0].own_count and offset < x.stop):
                yield (
                    cut,
                    synapses._replace(targets=places - cut.start).where(
                        (cut.start <= places) & (places < cut.stop)
                    ),
                )

    def release(self) -> None:
        if "_delivery" in vars(self) and self.members[0].store.is_wired:
            for view in (view for projection in self._delivery.projections for view in projection.rows):
                self._context.backend.release(view.field)


class Bundling:
    """Of all the SparseConns of a model."""

    def __init__(self, connections: list[Any]) -> None:
        self._connections = connections

    @cached_property
    def inboxes(self) -> dict[Any, Inbox]:
        """For each connection that is bundled. Those whose delays lie apart would gain nothing.

        Nor would those onto a layer that also has a large one, since the inbox would not replace its channel.
        """
        crowded = {x.post for x in self._connections if x.choice.expected > _MOST_SYNAPSES}
        candidates = (x for x in self._connections if x.post not in crowded and _may_be_bundled(x))
        by_phase = defaultdict(list)
        for bundle in overlapping(candidates, lambda x: ((x.pre, x.post.phase), x.attributes.step_range)):
            if len(bundle) > 1:
                by_phase[bundle[0].post.phase].append(bundle)
        return {member: inbox for inbox in map(Inbox, by_phase.values()) for member in inbox.members}

    def forget(self) -> None:
        """Synapses have changed, or may do so from now on. Steps must be planned anew."""
        for inbox in set(vars(self).pop("inboxes", {}).values()):
            inbox.release()
