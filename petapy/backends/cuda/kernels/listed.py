"""Lists of spikes, and their delivery. See include/spike_lists.cuh and include/listed.cuh."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from petapy.backends.cuda.code import BLOCK, MULTIPROCESSORS, WARP, KernelCode, Launch
from petapy.backends.cuda.context import AddressTable, LoweringContext
from petapy.backends.registry import kernel
from petapy.backends.sizes import ceil_divide
from petapy.ir.fields import Field, View, table
from petapy.ir.listed import DeliverListed, ListSpikes, Projection

# The neurons that one block searches for spikes.
CHUNK = BLOCK * WARP
# Every block looks at all the spikes that could reach its tile, so more blocks pay only for more synapses.
SYNAPSES_PER_TILE = 50_000
SHORTEST_TILE, LONGEST_TILE = 32, 2048
# For a network that gives every multiprocessor a tile. Its spikes in flight then get a thread each.
WIDE_BLOCK = 1024


@kernel(ListSpikes, "cuda")
def list_spikes(op: ListSpikes, context: LoweringContext) -> list[Launch]:
    batch, name = op.source.shape[0], op.lists.count.field.name
    chunks = max(ceil_divide(op.source.size // batch, CHUNK), 1)
    code = KernelCode("list_spikes", "block_scan.cuh", "spike_lists.cuh")
    code.view("source", op.source)
    for variable, view in op.lists._asdict().items():
        code.output(variable, view)
    room = chunks * CHUNK if chunks > 1 else 1
    code.output("counts", context.workspace("spikes by chunk", (batch, 1, 1, chunks), np.int32, name))
    code.output("found", context.workspace("neurons by chunk", (batch, 1, 1, room), np.int32, name))
    code.output("arrivals", context.counters(f"arrivals at {name}", batch))
    statement = f"list_spikes_of<{BLOCK}>(source, {{count, neurons, values}}, {{counts, found, arrivals}});"
    return [code.launch(batch * chunks, BLOCK, [statement])]


class _Reached(NamedTuple):
    """Adjacent targets that the same projections reach. `numbers` are theirs, in order."""

    target: View
    numbers: list[int]
    synapses: float


def _cut_by_projections(projections: Sequence[Projection]) -> Iterator[_Reached]:
    by_field: dict[Field, dict[int, range]] = defaultdict(dict)
    for number, each in enumerate(projections):
        first = each.target.offset
        by_field[each.target.field][number] = range(first, first + each.target.shape[3])
    for spans in by_field.values():
        cuts = sorted({end for span in spans.values() for end in (span.start, span.stop)})
        for first, end in itertools.pairwise(cuts):
            numbers = [number for number, span in spans.items() if first in span]
            # What came before the last clearing is lost.
            cleared = max((number for number in numbers if not projections[number].accumulate), default=0)
            if numbers := [number for number in numbers if number >= cleared]:
                start = spans[numbers[0]].start
                target = projections[numbers[0]].target[:, :, :, first - start : end - start]
                each_target = sum(projections[n].rows.targets.size / len(spans[n]) for n in numbers)
                yield _Reached(target, numbers, each_target * (end - first))


def _projection_row(each: Projection) -> list[int | View]:
    """As `Projection` in include/listed.cuh."""
    spikes, (directory, runs, targets, weights) = each.spikes, each.rows
    weight_strides = [weights.strides[axis] if weights.shape[axis] > 1 else 0 for axis in (0, 3)]
    return [
        *(*spikes, spikes.count.field.slots, spikes.neurons.shape[3]),
        *(directory, directory.shape[2], runs, targets, weights),
        *weight_strides,
        each.target.offset,
    ]


def _tile_length(reached: _Reached, synapses_per_tile: float) -> int:
    targets = reached.target.shape[3]
    tiles = max(int(reached.synapses / synapses_per_tile), ceil_divide(targets, LONGEST_TILE))
    return max(ceil_divide(targets, tiles), SHORTEST_TILE)


@kernel(
    DeliverListed,
    "cuda",
    shapes="only the lists are rings",
    accepts=lambda op: all(view.field.slots == 1 for x in op.projections for view in (*x.rows, x.target)),
)
def deliver_listed(op: DeliverListed, context: LoweringContext) -> list[Launch]:
    """No sum depends on the tiles or on the size of the blocks, so those may follow the batch size."""
    projections, batch = op.projections, op.projections[0].target.shape[0]
    if not (parts := list(_cut_by_projections(projections))):
        return []
    even_share = batch * sum(part.synapses for part in parts) / MULTIPROCESSORS
    threads = WIDE_BLOCK if even_share >= SYNAPSES_PER_TILE else BLOCK
    delays: list[tuple[int, int, int]] = []
    tiles: list[list[int | View]] = []
    for part in parts:
        first_delay, accumulates = len(delays), projections[part.numbers[0]].accumulate
        delays += [
            (n, delay, projections[n].lags[delay])
            for n in part.numbers
            for delay in itertools.chain(*projections[n].stretches)
        ]
        length = _tile_length(part, max(even_share, SYNAPSES_PER_TILE))
        for first in range(0, part.target.shape[3], length):
            sums = part.target[:, :, :, first : first + length]
            tiles.append(
                [sums, sums.strides[0], sums.offset, sums.shape[3], accumulates, first_delay, len(delays)]
            )

    code = KernelCode("deliver_listed", "block_scan.cuh", "directory.cuh", "listed.cuh")
    code.view("tiles", AddressTable("tiles of listed synapses", tiles).view())
    code.view("delays", table("delays of listed synapses", np.array(delays, np.int32).reshape(-1), 3))
    code.view("projections", AddressTable("projections", list(map(_projection_row, projections))).view())
    code.reaches(op.reads(), op.writes())
    longest_list = max(each.spikes.neurons.shape[3] for each in projections)
    most_synapses = max(sum(projections[n].rows.targets.size for n in part.numbers) for part in parts)
    code.counts_up_to(max(threads * longest_list, most_synapses))
    code.sizes(batch=batch)
    statements = [
        f"deliver_to_tile<{threads}, {LONGEST_TILE}>(",
        "    reinterpret_cast<const TargetTile &>(tiles(0, 0, quotient(blockIdx.x, batch), 0)),",
        "    modulo(blockIdx.x, batch), batch, reinterpret_cast<const Delay *>(delays.data),",
        "    reinterpret_cast<const Projection *>(projections.data), *clock + steps_ahead);",
    ]
    return [code.launch(batch * len(tiles), threads, statements, heavy=True)]
