"""Products of pre and post values on listed synapses, summed over the batch in one order on any ranks."""

from petapy.connections.base import Connection
from petapy.ir.fields import Field, Shape, View
from petapy.ir.ops import Op, assign
from petapy.ir.sparse import Incoming, Outgoing, PairSparse


def for_whole_batch(
    connection: Connection,
    values: View,
    ops: list[Op],
    size: Shape | None = None,
    corner: tuple[int, ...] = (0, 0),
) -> View:
    """Dense values of all ranks' batch elements, placed at `corner` among zeros of `size`. Adds to `ops`."""
    context = connection.context
    team, elements, size = context.ranks.batch, context.elements, size or values.shape[1:]
    if team.is_alone and values.is_dense and size == values.shape[1:]:
        return values
    whole = Field(f"{connection.name} pairing", (context.settings.nbatch, *size)).view()
    (y, x), (_, ny, nx, _) = corner, values.shape
    ops += [] if team.is_alone else [assign(whole, 0)]
    ops.append(assign(whole[elements.start : elements.stop, y : y + ny, x : x + nx], values))
    ops += context.combine_ops(whole, "sum", team)
    return whole


def pairing(
    activities: list[View], synapses: Outgoing, incoming: Incoming, lowest: float, highest: float
) -> PairSparse:
    """With `activities` pre, pre trace, post and post trace, add pre trace * post + pre * post trace to each weight."""
    pre, pre_trace, post, post_trace = (x.reshape(x.shape[0], 1, 1, x.size // x.shape[0]) for x in activities)
    return PairSparse(
        source=pre,
        source_trace=pre_trace,
        target=post,
        target_trace=post_trace,
        synapses=synapses,
        incoming=incoming,
        lowest=lowest,
        highest=highest,
    )
