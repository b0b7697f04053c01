"""Delivery through a patch per neuron, in either direction, and its gradient."""

import math

import numpy as np

from petapy.backends.cpu.delivery.areas import CutGrid, share_out
from petapy.backends.cpu.delivery.events import SIFT, Canvas
from petapy.backends.cpu.delivery.geometry import Reach, Shapes
from petapy.backends.cpu.delivery.gradients import scaling
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Loop, Receiver, Scratch, Stage
from petapy.backends.registry import kernel
from petapy.ir.delivery import DeliverPatches, Patches, PatchGradient


def _cycles(patches: Patches) -> float:
    """Reading the weights from memory takes the time."""
    return patches.table.size * (20 + math.prod(patches.size) / 2)


def _stored(patches: Patches) -> dict[str, object]:
    return {"stored": patches.field, "offset": patches.offset, "table": patches.table}


def _active_lists(shapes: Shapes) -> dict[str, Scratch]:
    neurons = shapes.source.nx * shapes.source.nf + SIFT
    return {"indices": Scratch(neurons, np.int32), "values": Scratch(neurons)}


@kernel(DeliverPatches, "cpu", shapes="from the patches' owners", accepts=lambda op: not op.reverse)
def scatter_patches(op: DeliverPatches) -> list[Stage]:
    shapes, cycles = Shapes.of(op), _cycles(op.weights)
    canvas = Canvas.of(shapes, shapes.target.nf)
    areas = share_out(shapes, cycles, op.expect_sparse, CutGrid(), CutGrid())
    arguments = {
        **_stored(op.weights),
        **_active_lists(shapes),
        "source": op.source,
        "features": shapes.target.nf,
        "receiver": Receiver(op.target, op.accumulate, op.epilogue),
        "areas": areas.table(),
        "canvas": canvas,
        "sums": Scratch(areas.height * canvas.stride),
    }
    return [Stage(Loop("patches", "scatter_area"), arguments, op.target.shape[0], len(areas.tasks), cycles)]


@kernel(DeliverPatches, "cpu", shapes="to the patches' owners", accepts=lambda op: op.reverse)
def gather_patches(op: DeliverPatches) -> list[Stage]:
    owners, others = Shapes.of(op).target, Shapes.of(op).source
    canvas = Canvas.of(Shapes(owners, others, op.y, op.x), others.nf)
    arguments = {
        **_stored(op.weights),
        "source": op.source,
        "receiver": Receiver(op.target, op.accumulate, op.epilogue),
        "canvas": canvas,
        "window": Scratch(canvas.patch_rows * canvas.stride),
        "sums": Scratch(owners.nx * owners.nf + LANES),
    }
    return [
        Stage(Loop("patches", "gather_row"), arguments, op.target.shape[0], owners.ny, _cycles(op.weights))
    ]


@kernel(PatchGradient, "cpu")
def patch_gradient(op: PatchGradient) -> list[Stage]:
    shapes = Shapes.of(op)
    arguments = {
        **_stored(op.sums),
        **_active_lists(shapes),
        "source": op.source,
        "target": op.target,
        "y": Reach.of(op.y, shapes.source.ny),
        "x": Reach.of(op.x, shapes.source.nx),
        **scaling(op),
    }
    work = 2 * op.source.shape[0] * _cycles(op.sums)
    return [Stage(Loop("patches", "correlate_row"), arguments, tasks=shapes.source.ny, work=work)]
