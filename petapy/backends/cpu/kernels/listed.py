"""Lists of spikes, and listed synapses."""

import numpy as np

from petapy.backends.cpu.delivery.listed import RUN_WORDS, RUNS_AT_ONCE, flights_of, gathering, overlapping
from petapy.backends.cpu.stages import Loop, Records, Scratch, Stage
from petapy.backends.registry import kernel
from petapy.ir.fields import Field
from petapy.ir.listed import DeliverListed, ListSpikes, Projection

# The cycles of a step, for each synapse, if neurons fire at some hertz.
_WORK_PER_SYNAPSE = 0.004


@kernel(ListSpikes, "cpu")
def list_spikes(op: ListSpikes) -> list[Stage]:
    batch, source = op.source.shape[0], op.source
    neurons = source.size // batch
    arguments = {
        "source": source.reshape(batch, 1, 1, neurons) if source.is_dense else source,
        "lists": op.lists,
    }
    return [Stage(Loop("listed", "list_spikes"), arguments, elements=batch, work=neurons / 8)]


def _target_span(projection: Projection) -> tuple[Field, range]:
    target = projection.target
    return target.field, range(target.offset, target.offset + target.shape[3])


@kernel(DeliverListed, "cpu")
def deliver_listed(op: DeliverListed) -> list[Stage]:
    """A task has all the projections onto some neurons."""
    flights = flights_of([(each.spikes, each.lags) for each in op.projections])
    tasks = overlapping(op.projections, _target_span)
    records = [
        (
            *flights[each.spikes, each.lags].window(each.lags),
            *each.rows,
            each.rows.directory.shape[2],
            each.rows.weights.shape[3] > 1,
            each.rows.weights.strides[0] * (each.rows.weights.shape[0] > 1),
            each.target,
            each.target.strides[0],
            0 if each.accumulate else each.target.shape[3],
        )
        for task in tasks
        for each in task
    ]
    arguments = {
        "projections": Records(records),
        "firsts": np.cumsum([0, *map(len, tasks)]),
        "due": Scratch((RUNS_AT_ONCE + 1) * RUN_WORDS, np.int64),
    }
    work = sum(_WORK_PER_SYNAPSE * x.rows.targets.size + x.target.shape[3] / 8 for x in op.projections)
    batch = op.projections[0].target.shape[0]
    return [
        gathering(flights.values()),
        Stage(Loop("listed", "deliver_due"), arguments, elements=batch, tasks=len(tasks), work=work),
    ]
