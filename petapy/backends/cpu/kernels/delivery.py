"""Delivery through shared weights. Each kernel turns to events for a batch element that is sparse enough."""

from functools import partial
from types import ModuleType

import numpy as np

from petapy.backends.cpu.delivery import direct, events, winograd
from petapy.backends.cpu.delivery.areas import share_out
from petapy.backends.cpu.delivery.blocks import Blocks, destination
from petapy.backends.cpu.delivery.events import SAMPLES, Sample
from petapy.backends.cpu.delivery.geometry import Shapes
from petapy.backends.cpu.stages import Loop, Packing, Receiver, Stage, once
from petapy.backends.registry import kernel
from petapy.ir.delivery import Deliver
from petapy.ir.fields import Field

USUAL_SPARSE_DENSITY = 0.02
# A copy of so many weights for events, which a dense source may never need, costs more than asking in each step.
LEAST_PACKED_ON_DEMAND = 1 << 20
_PACKING_TASKS = 4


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
    is_lazy = not op.expect_sparse and sparse.weights.size >= LEAST_PACKED_ON_DEMAND
    sparse_packers = _on_demand(pack_sparse, op, sample) if is_lazy else [pack_sparse]
    return [*[pack_dense] * (sample.limit <= SAMPLES), *sparse_packers * (sample.limit > 0), work]


def _on_demand(pack: Stage, op: Deliver, sample: Sample) -> list[Stage]:
    """The first stage notes that the weights have changed. The second packs them once a source is sparse."""
    tasks = min(pack.tasks, _PACKING_TASKS)
    is_fresh = once(
        pack.arguments["packed"], "is fresh", lambda: Field("is fresh", (1, 1, 1, tasks), np.int32)
    )
    arguments = {
        **pack.arguments,
        "source": op.source,
        "sample": sample,
        "is_fresh": is_fresh,
        "tasks": tasks,
    }
    noting = Packing(op.weights.field, is_fresh)
    return [
        Stage(Loop("delivery", "note_change"), {"is_fresh": is_fresh}, tasks=tasks, work=1, packing=noting),
        Stage(Loop("delivery", "pack_if_sparse"), arguments, tasks=tasks, work=pack.work),
    ]


@kernel(Deliver, "cpu", cost=lambda op: direct.best_blocking(Shapes.of(op)).cycles)
def direct_convolution(op: Deliver) -> list[Stage]:
    return _stages(op, direct, "direct")


@kernel(Deliver, "cpu", cost=lambda op: winograd.best_blocking(Shapes.of(op)).cycles)
def winograd_convolution(op: Deliver) -> list[Stage]:
    return _stages(op, winograd, "winograd")
