"""One step as a list of ops, given what is due in it."""

from collections.abc import Iterator

from petapy.core.schedules import ALWAYS, START, Constant, Due
from petapy.engine.building import BuiltModel
from petapy.ir.ops import Op


def step_ops(model: BuiltModel, due: Due) -> Iterator[Op]:
    for probe in model.probes:
        yield from probe.opening_ops(due)
    for phase, layers in model.phases.items():
        updating = [layer for layer in layers if layer.schedule in due]
        for layer in updating:
            yield from layer.receive_ops()
        for layer in layers:
            if layer in updating:
                yield from layer.update_ops(due)
                yield from layer.watch_ops()
            else:
                yield from layer.published.repeat_ops()
        given = {layer: layer.coming for layer in layers if layer.coming and layer.coming in due}
        for coming in given.values():
            yield from coming.ops()
        # Before the margins, which may call the host, so that the sums can join the update.
        yield from _observation_ops(model, phase, due)
        for layer in dict.fromkeys([*updating, *given]):
            yield from layer.published.margin_ops()
        for layer in layers:
            yield from layer.spike_history.posting_ops
    yield from weight_ops(model, due)
    for probe in sorted(model.probes, key=lambda probe: probe.depth):
        yield from probe.closing_ops(due)


def weight_ops(model: BuiltModel, due: Due) -> Iterator[Op]:
    """Nothing learns at time 0, but weights are copied and normalised."""
    for connection in model.connections if START not in due else []:
        yield from connection.learn_ops(due)
    for connection in model.connections:
        yield from connection.follow_ops(due)
    for connection in model.connections:
        yield from connection.normalize_ops(due)


def start_ops(model: BuiltModel, due: Due) -> Iterator[Op]:
    """What is observed at time 0."""
    for phase, layers in model.phases.items():
        for layer in layers:
            yield from layer.watch_ops()
        yield from _observation_ops(model, phase, due)


def relisting_ops(model: BuiltModel) -> list[Op]:
    """Between steps the host may have changed any activity, so its lists of spikes are made again."""
    histories = [layer.spike_history for layer in model.layers if layer.spike_history.levels]
    ops, exchange = (
        [op for x in histories for op in x.listing_ops() + x.posting_ops],
        model.context.spike_exchange,
    )
    return [*ops, exchange.exchange_op] if exchange.layers else ops


def _observation_ops(model: BuiltModel, phase: int, due: Due) -> Iterator[Op]:
    for layer in model.phases[phase]:
        yield from layer.spike_history.listing_ops()
    names = {layer.name for layer in model.phases[phase]}
    for recorder in model.context.recorders:
        if recorder.layer in names:
            yield from recorder.ops()
    for probe in model.probes:
        yield from probe.phase_ops(phase, due)


def busiest_step(model: BuiltModel) -> list[Op]:
    """The ops of a step in which everything is due, and of the first normalisation."""
    everything = frozenset(schedule for component in model.components for schedule in component.schedules())
    # A constant one is never due, or marks a pause.
    busy = frozenset(x for x in everything if x is ALWAYS or not isinstance(x, Constant))
    with model.blaming_plugins():
        return [*weight_ops(model, frozenset([START])), *step_ops(model, busy)]
