"""Lists of spikes, and listed synapses."""

from collections.abc import Iterator

import numpy as np

from petapy.backends.cpu.delivery.listed import RUN_WORDS, RUNS_AT_ONCE, Flight, flights_of, gathering
from petapy.backends.cpu.stages import Loop, Records, Scratch, Stage
from petapy.backends.registry import kernel
from petapy.ir.fields import Field, View
from petapy.ir.listed import DeliverListed, ListSpikes, Projection, SpikeLists
from petapy.ir.spans import overlapping

# The cycles of a step, for each synapse, if neurons fire at some hertz.
_WORK_PER_SYNAPSE = 0.004


@kernel(ListSpikes, "cpu")
def list_spikes(op: ListSpikes) -> list[Stage]:
    batch, source = op.source.shape[0], op.source
    neurons = source.size // batch
    arguments = {"source": source.in_a_row() if source.is_dense else source, "lists": op.lists}
    return [Stage(Loop("listed", "list_spikes"), arguments, elements=batch, work=neurons / 8)]


def _target_span(projection: Projection) -> tuple[Field, range]:
    target = projection.target
    return target.field, range(target.offset, target.offset + target.shape[3])


def _lags(projection: Projection, delays: range) -> tuple[SpikeLists, range]:
    return projection.spikes, projection.lags[delays.start : delays.stop]


def _records(
    each: Projection, flights: dict[tuple[SpikeLists, range], Flight]
) -> Iterator[tuple[int | View, ...]]:
    """One for each stretch of delays."""
    weights, cleared = each.rows.weights, 0 if each.accumulate else each.target.shape[3]
    for delays in each.stretches:
        yield (
            *flights[_lags(each, delays)].window(_lags(each, delays)[1]),
            *each.rows,
            each.rows.directory.shape[2],
            weights.shape[3] > 1,
            weights.strides[0] * (weights.shape[0] > 1),
            delays.start,
            each.target,
            each.target.strides[0],
            cleared,
        )
        cleared = 0


@kernel(DeliverListed, "cpu")
def deliver_listed(op: DeliverListed) -> list[Stage]:
    """A task has all the projections onto some neurons."""
    flights = flights_of([_lags(each, delays) for each in op.projections for delays in each.stretches])
    tasks = [
        [record for each in together for record in _records(each, flights)]
        for together in overlapping(op.projections, _target_span)
    ]
    arguments = {
        "projections": Records([record for task in tasks for record in task]),
        "firsts": np.cumsum([0, *map(len, tasks)]),
        "due": Scratch(RUNS_AT_ONCE * RUN_WORDS, np.int64),
    }
    work = sum(_WORK_PER_SYNAPSE * x.rows.targets.size + x.target.shape[3] / 8 for x in op.projections)
    batch = op.projections[0].target.shape[0]
    return [
        gathering(flights.values()),
        Stage(Loop("listed", "deliver_due"), arguments, elements=batch, tasks=len(tasks), work=work),
    ]
