"""Delivery through a patch per neuron, in either direction.

Reading the weights from memory takes the time, so a task serves many batch elements with each patch. Every
element gets the arithmetic that it would get alone.
"""

import math
from typing import NamedTuple

import numpy as np

from petapy.backends.cpu.delivery.areas import CutGrid, share_out
from petapy.backends.cpu.delivery.events import SIFT, Canvas
from petapy.backends.cpu.delivery.geometry import Shapes, even_part, spread_stride
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Loop, Receiver, Scratch, Stage
from petapy.backends.registry import kernel
from petapy.backends.sizes import ceil_divide
from petapy.ir.delivery import DeliverPatches

# With so many elements, the arithmetic takes longer than the reading.
MOST_ELEMENTS = 16
# So many patches of one position and so many elements fit the registers together.
TILE_PATCHES, TILE_ELEMENTS = 3, 4


class ElementGroups(NamedTuple):
    """The tasks of one group of elements are numbered in a row. Each element has `stride` floats of scratch."""

    tasks: int
    elements: int
    stride: int

    @classmethod
    def of(cls, op: DeliverPatches, tasks: int, floats: int) -> "ElementGroups":
        # Sparse elements seldom need the same patch.
        most = 1 if op.expect_sparse and not op.reverse else MOST_ELEMENTS
        return cls(tasks, even_part(op.target.shape[0], most), spread_stride(floats))

    @property
    def scratch(self) -> Scratch:
        return Scratch(self.elements * self.stride)


def _cycles(op: DeliverPatches) -> float:
    """For one element."""
    return op.weights.table.size * (20 + math.prod(op.weights.size) / 2)


def _stage(op: DeliverPatches, function: str, groups: ElementGroups, **own: object) -> Stage:
    arguments = {
        "source": op.source,
        "receiver": Receiver(op.target, op.accumulate, op.epilogue),
        "stored": op.weights.field,
        "offset": op.weights.offset,
        "table": op.weights.table,
        "groups": groups,
    }
    loop, batch = Loop("patches", function), op.target.shape[0]
    if groups.elements == 1:
        return Stage(loop, arguments | own, batch, groups.tasks, _cycles(op))
    tasks = ceil_divide(batch, groups.elements) * groups.tasks
    return Stage(loop, arguments | own, tasks=tasks, work=_cycles(op) * batch)


@kernel(DeliverPatches, "cpu", shapes="from the patches' owners", accepts=lambda op: not op.reverse)
def scatter_patches(op: DeliverPatches) -> list[Stage]:
    shapes = Shapes.of(op)
    canvas = Canvas.of(shapes, shapes.target.nf)
    areas = share_out(shapes, _cycles(op), op.expect_sparse, CutGrid(), CutGrid())
    groups = ElementGroups.of(op, len(areas.tasks), areas.height * canvas.stride)
    neurons = shapes.source.nx * shapes.source.nf + max(SIFT, LANES)
    scratch = {
        "sums": groups.scratch,
        "activity": Scratch(neurons),
        "indices": Scratch(neurons, np.int32),
        "values": Scratch(neurons),
        "patches": Scratch(TILE_PATCHES, np.int64),
        "factors": Scratch((groups.elements + 1) * TILE_PATCHES),
        "canvases": Scratch(groups.elements + 1, np.int64),
    }
    geometry = {"features": shapes.target.nf, "areas": areas.table(), "canvas": canvas}
    # Forming tiles only costs time where they would hold one patch. The sums are the same.
    one_by_one = op.expect_sparse or shapes.source.nf == 1
    return [_stage(op, "scatter_area", groups, one_by_one=one_by_one, **geometry, **scratch)]


@kernel(DeliverPatches, "cpu", shapes="to the patches' owners", accepts=lambda op: op.reverse)
def gather_patches(op: DeliverPatches) -> list[Stage]:
    owners, others = Shapes.of(op).target, Shapes.of(op).source
    canvas = Canvas.of(Shapes(owners, others, op.y, op.x), others.nf)
    window = canvas.patch_rows * canvas.stride
    # An element's scratch has its window, and then its row of sums.
    groups = ElementGroups.of(op, owners.ny, window + owners.nx * owners.nf + LANES)
    scratch = {"windows": groups.scratch, "patches": Scratch(TILE_PATCHES, np.int64)}
    return [_stage(op, "gather_row", groups, canvas=canvas, **scratch)]
