"""Equations on the synapses that random spikes reach."""

from collections.abc import Callable

import numpy as np

from petapy.gpu_check.listed_samples import earlier_spikes, holding_rows, random_rows
from petapy.gpu_check.samples import Samples, holding
from petapy.ir.expressions import cast, load
from petapy.ir.fields import Field
from petapy.ir.ops import Op, Output
from petapy.ir.visiting import Fan, Visited, VisitSynapses, ends_of, incoming_fan, spike_value


def visits(samples: Samples, batch: int, delays: int, sources: int = 90, targets: int = 50) -> list[Op]:
    """Spikes of both sides change weights that the batch shares, and a variable of each batch element."""
    contents = random_rows(samples, sources, targets, delays, 4000)
    rows, slots = holding_rows(contents), delays + 2
    own = samples.view("own", (batch, 1, 1, rows.targets.size), np.float64)
    traces = holding("traces", samples.random.random((slots, batch, 1, 1, sources)), slots).field.view(1)
    potentials, rate = samples.view("V", (batch, 1, 1, targets)), samples.view("rate", (batch, 1, 1, 1))
    flag = Field("flag", (1, 1, 1, 1), np.int32).view()
    ends = ends_of(contents.row_index, contents.targets)
    outgoing = Fan(rows.runs, rows.directory, rows.targets)
    incoming = incoming_fan("listed", lambda: ends, (sources, targets), rows.targets.size, delays)
    ops: list[Op] = []
    for fan, lags, neurons, pre, post in [
        (outgoing, range(1, 1 + delays), sources, "neuron", "other"),
        (incoming, range(1), targets, "other", "neuron"),
    ]:
        spikes = earlier_spikes(samples, batch, neurons, lags.stop)
        weight, state = Visited(rows.weights, "synapse"), Visited(own, "synapse")
        met = Visited(traces, pre, delayed=True) * Visited(potentials, post) * spike_value(spikes, lags)  # type: ignore[arg-type]
        outputs = (
            Output(rows.weights, cast(np.tanh(weight + load(rate) * state), np.float32)),
            Output(own, state * np.exp(-abs(weight)) + met),
            Output(flag, weight > 2, "any"),
        )
        ops.append(VisitSynapses(spikes=spikes, lags=lags, fan=fan, outputs=outputs))
    return ops


def neuron_visits(samples: Samples) -> list[Op]:
    spikes, state = earlier_spikes(samples, 2, 700, 1), samples.view("state", (2, 1, 1, 700))
    added = Visited(state, "synapse") + spike_value(spikes, range(1))
    return [VisitSynapses(spikes=spikes, fan=Fan(), outputs=(Output(state, added),))]


VISITING_OPS: dict[str, Callable[[Samples], list[Op]]] = {
    "synapses of spikes": lambda s: visits(s, 1, 1),
    "synapses of a batch, with delays": lambda s: visits(s, 3, 40),
    "neurons that spike": neuron_visits,
}
