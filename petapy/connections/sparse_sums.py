"""The ops that sum pre times post on each listed synapse."""

from functools import cached_property
from typing import Any

from petapy.connections.base import Connection
from petapy.connections.pairing import Arrivals, for_whole_batch
from petapy.ir.expressions import load
from petapy.ir.fields import Field, View
from petapy.ir.ops import Op, Output, assign
from petapy.ir.visiting import Visited, VisitSynapses, spike_value


class ListedSums:
    """For a SparseConn, what PatchSums are for patches."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection
        self.shortest_lags = range(0)

    def add_teacher(self, teacher: Connection) -> None:
        """Only the connection itself teaches, and it has claimed its delays already."""
        self.shortest_lags = self.connection.attributes.step_range[:1]

    def reserve_for(self, teacher: Connection) -> None:
        """Nor does it need anything later."""

    @cached_property
    def _arrivals(self) -> Arrivals:
        return Arrivals(self.connection, self.connection.attributes.step_range)

    def terms(self) -> tuple[list[Op], list[tuple[View, Any]]]:
        """The ops, and each shard's weights with an expression for their sums."""
        connection, spikes, terms = self.connection, self._arrivals.lists, []
        ops = self._arrivals.ops()
        post = for_whole_batch(connection, connection.post.published.interior(0), ops).in_a_row()
        for shard in (shard for shard in connection.store.shards if shard.count):
            sums = Field(f"{connection.name} sums", shard.rows.targets.shape, scratch=True).view()
            lags = self._arrivals.at(shard.delays)
            product = spike_value(spikes, lags) * Visited(shard.part_of(post), "other")
            adding = (Output(sums, Visited(sums, "synapse") + product),)
            ops += [
                assign(sums, 0),
                VisitSynapses(spikes=spikes, lags=lags, fan=shard.outgoing, outputs=adding),
            ]
            terms.append((shard.rows.weights, load(sums)))
        return ops, terms
