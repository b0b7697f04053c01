"""The ops that sum pre times post on each listed synapse."""

from typing import Any

from petapy.connections.base import Connection
from petapy.connections.pairing import for_whole_batch, pairing
from petapy.ir.expressions import load
from petapy.ir.fields import Field, View
from petapy.ir.ops import Op, assign
from petapy.modelfile.document import INFINITY


class ListedSums:
    """For a SparseConn, what PatchSums are for patches."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection

    def add_teacher(self, teacher: Connection) -> None:
        """Only the connection itself teaches, and it has claimed its delays already."""

    def reserve_for(self, teacher: Connection) -> None:
        """Nor does it need anything later."""

    def terms(self) -> tuple[list[Op], list[tuple[View, Any]]]:
        """The ops, and each arbor's weights with an expression for their sums."""
        connection, ops, terms = self.connection, list[Op](), []
        post = for_whole_batch(connection, connection.post.published.interior(0), ops)
        no_trace = Field("zeros", post.shape).view()
        for delay, synapses, incoming in zip(connection.delays, *connection.store.lists, strict=True):
            pre = for_whole_batch(connection, connection.whole_pre(delay), ops)
            sums = Field(f"{connection.name} sums", synapses.weights.shape, scratch=True).view()
            adding = pairing(
                [pre, pre, post, no_trace], synapses._replace(weights=sums), incoming, -INFINITY, INFINITY
            )
            ops += [assign(sums, 0), adding]
            terms.append((synapses.weights, load(sums)))
        return ops, terms
