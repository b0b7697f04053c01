"""Delivery through shared weights. Each kernel turns to events for a batch element that is sparse enough."""

from functools import partial
from types import ModuleType

from petapy.backends.cpu.delivery import direct, events, winograd
from petapy.backends.cpu.delivery.areas import share_out
from petapy.backends.cpu.delivery.blocks import Blocks, destination
from petapy.backends.cpu.delivery.events import SAMPLES, Sample
from petapy.backends.cpu.delivery.geometry import Shapes
from petapy.backends.cpu.stages import Loop, Receiver, Stage
from petapy.backends.registry import kernel
from petapy.ir.delivery import Deliver

USUAL_SPARSE_DENSITY = 0.02


def _stages(op: Deliver, method: ModuleType, name: str) -> list[Stage]:
    shapes = Shapes.of(op)
    blocking = method.best_blocking(shapes)
    cycles = blocking.cycles
    if op.expect_sparse:
        cycles = min(cycles, events.cycles(shapes, USUAL_SPARSE_DENSITY))
    areas = share_out(shapes, cycles, op.expect_sparse, *blocking.grids, panel_width=blocking.tile.width)
    blocks = Blocks.of(blocking, op, areas.features, reads_past_rows=method is winograd)
    sample = Sample.of(op.source, partial(events.cycles, shapes), blocking.cycles)
    dense, pack_dense = method.plan(op.weights, shapes, blocks, areas.features)
    sparse, pack_sparse = events.plan(op.weights, shapes, areas)
    arguments = {
        "source": op.source,
        "target": destination(op),
        "in_place": events.can_add_in_place(op, areas),
        "receiver": Receiver(op.target, op.accumulate, op.epilogue),
        "areas": areas.table(),
        "pixel": areas.features,
        "sample": sample,
        "events": sparse,
        "blocks": blocks,
        "dense": dense,
    }
    work = Stage(
        Loop("delivery", "deliver", (name,)), arguments, op.target.shape[0], len(areas.tasks), cycles
    )
    needed = [(pack_dense, sample.limit <= SAMPLES), (pack_sparse, sample.limit > 0), (work, True)]
    return [stage for stage, is_needed in needed if is_needed]


@kernel(Deliver, "cpu", cost=lambda op: direct.best_blocking(Shapes.of(op)).cycles)
def direct_convolution(op: Deliver) -> list[Stage]:
    return _stages(op, direct, "direct")


@kernel(Deliver, "cpu", cost=lambda op: winograd.best_blocking(Shapes.of(op)).cycles)
def winograd_convolution(op: Deliver) -> list[Stage]:
    return _stages(op, winograd, "winograd")
