"""Listed synapses."""

from collections.abc import Mapping

import numpy as np

from petapy.backends.cuda.code import BLOCK, WARP, KernelCode, Launch
from petapy.backends.cuda.context import LoweringContext
from petapy.backends.registry import kernel
from petapy.backends.sizes import ceil_divide
from petapy.ir.fields import View
from petapy.ir.sparse import DeliverSparse, PairSparse

# The sources that one warp searches for spikes, and the targets that one warp adds to.
CHUNK = 512
TILE = 512


def _code(name: str, read: Mapping[str, View], written: Mapping[str, View]) -> KernelCode:
    code = KernelCode(name, "active_lists.cuh", "sparse.cuh")
    for variable, view in read.items():
        code.view(variable, view)
    for variable, view in written.items():
        code.output(variable, view)
    return code


@kernel(DeliverSparse, "cuda")
def deliver_sparse(op: DeliverSparse, context: LoweringContext) -> list[Launch]:
    batch = op.source.shape[0]
    sources, targets = op.source.size // batch, op.target.size // batch
    counts = context.workspace("spikes per chunk", (batch, 1, 1, ceil_divide(sources, CHUNK)), np.int32)
    lists = {
        "spikes": context.workspace("spikes", (batch, 1, 1, sources), np.int32),
        "values": context.workspace("spike values", (batch, 1, 1, sources)),
        "totals": context.workspace("spike totals", (batch, 1, 1, 1), np.int32),
    }

    def search(name: str, makes_lists: str) -> Launch:
        code = _code(name, {"source": op.source}, {"counts": counts, **lists})
        statement = f"find_spikes<{makes_lists}>(source, {CHUNK}, counts, spikes, values, totals);"
        return code.launch_warps(counts.size, [statement])

    tiles = (batch, 1, 1, ceil_divide(targets, TILE))
    target = op.target.reshape(batch, 1, 1, targets)
    code = _code("scatter_listed", lists | op.synapses._asdict(), {"target": target})
    code.extent("tiles", tiles)
    code.sizes(accumulate=op.accumulate)
    arguments = "spikes, values, totals, {starts, targets, weights}, target, tiles, accumulate"
    return [
        *([search("count_spikes", "false")] if sources > CHUNK else []),
        search("list_sources", "true"),
        code.launch_warps(
            batch * tiles[3], [f"scatter_spikes<{BLOCK // WARP}, {TILE}>({arguments});"], heavy=True
        ),
    ]


@kernel(PairSparse, "cuda")
def pair_sparse(op: PairSparse, context: LoweringContext) -> list[Launch]:
    starts, targets, weights = op.synapses
    incoming = {f"incoming_{name}": view for name, view in op.incoming._asdict().items()}
    read = {**op.activities, **incoming, "starts": starts, "targets": targets}
    code = _code("pair_listed", read, {"weights": weights})
    code.number("lowest", np.float32(op.lowest))
    code.number("highest", np.float32(op.highest))
    code.declare("const Pairing pairing{source, source_trace, target, target_trace, lowest, highest};")
    code.declare("const Incoming incoming{incoming_starts, incoming_sources, incoming_synapses};")
    statement = "pair_spikes(pairing, {starts, targets, weights}, incoming);"
    return [code.launch_warps(op.source.shape[3] + op.target.shape[3], [statement])]
