"""One step as a list of ops, given what is due in it."""

from collections.abc import Iterator

from petapy.engine.building import Model
from petapy.model.schedules import NEVER, START, Due
from petapy.program.ops import Op


def step_ops(model: Model, due: Due) -> Iterator[Op]:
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
        # Before the margins, which may call the host, so that the sums can join the update.
        yield from _observation_ops(model, phase, due)
        for layer in updating:
            yield from layer.published.margin_ops()
    for stage in ("learn_ops", "follow_ops", "normalize_ops"):
        for connection in model.connections:
            yield from getattr(connection, stage)(due)
    for probe in sorted(model.probes, key=lambda probe: probe.depth):
        yield from probe.closing_ops(due)


def start_ops(model: Model, due: Due) -> Iterator[Op]:
    """What is observed at time 0."""
    for phase, layers in model.phases.items():
        for layer in layers:
            yield from layer.watch_ops()
        yield from _observation_ops(model, phase, due)


def _observation_ops(model: Model, phase: int, due: Due) -> Iterator[Op]:
    for layer in model.phases[phase]:
        yield from layer.recording.ops()
    for probe in model.probes:
        yield from probe.phase_ops(phase, due)


def busiest_step(model: Model) -> list[Op]:
    """The ops of a step in which everything is due, and of the first normalisation."""
    everything = frozenset(schedule for component in model.components for schedule in component.schedules())
    first = [op for connection in model.connections for op in connection.normalize_ops(frozenset([START]))]
    with model.blaming_plugins():
        return [*first, *step_ops(model, everything - {NEVER})]
