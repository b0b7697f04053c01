"""Delivery with one thread for each target neuron. It suits few features, and sparse sheets."""

from dataclasses import replace
from functools import partial

import numpy as np

from petapy.backends.cuda.code import KernelCode, Launch
from petapy.backends.cuda.context import LoweringContext, owner_of
from petapy.backends.cuda.pointwise import deliver_by_point
from petapy.backends.registry import kernel
from petapy.ir.delivery import Deliver, Delivery
from petapy.ir.fields import View


def as_rows(view: View) -> View:
    """(batch, y, 1, x and feature)"""
    batch, height, width, features = view.shape
    return replace(view, shape=(batch, height, 1, width * features), strides=(*view.strides[:2], 0, 1))


def declare_source(code: KernelCode, op: Delivery, sparse: bool, context: LoweringContext) -> list[Launch]:
    """Declare `source` for `gather`: the view, or lists of its active neurons, which a launch makes."""
    source, workspace = op.source, partial(context.workspace, owner=owner_of(op))
    if not sparse:
        code.view("source", source)
        return []
    rows = as_rows(source)
    batch, height, width, features = source.shape
    lists = {
        "places": workspace("active neurons", rows.shape, np.int32),
        "values": workspace("active values", rows.shape),
        "starts": workspace("starts of active lists", (batch, height, 1, width + 1), np.int32),
    }
    listing = KernelCode("list_active", "active_lists.cuh")
    listing.view("rows", rows)
    listing.sizes(features=features)
    for name, view in lists.items():
        listing.output(name, view)
        code.view(name, view)
    code.declare(f"const ActiveRows source{{places, values, starts, {code.indices([features])}}};")
    statement = "list_active_rows(rows, features, places, values, starts);"
    return [listing.launch_warps(batch * height, [statement])]


def _gather(op: Deliver, sparse: bool, context: LoweringContext) -> list[Launch]:
    shape = (op.y.taps, op.x.taps, op.source.shape[3], op.target.shape[3])
    weights, packing = context.packed(
        op.weights, ("by tap",), shape, lambda: op.weights.indices().transpose(1, 2, 0, 3)
    )
    code = KernelCode("gather_active" if sparse else "gather_all", "gather.cuh")
    listing = declare_source(code, op, sparse, context)
    code.view("weights", weights)
    code.axes(op.y, op.x)
    delivered = "gather(source, SharedWeights{weights}, along_y, along_x, at)"
    return [packing, *listing, *deliver_by_point(code, op, delivered, context)]


# The costs of the kernels for `Deliver` only rank them.
@kernel(Deliver, "cuda", cost=lambda op: 5)
def gather_all(op: Deliver, context: LoweringContext) -> list[Launch]:
    return _gather(op, False, context)


@kernel(Deliver, "cuda", shapes="a sparse source", accepts=lambda op: op.expect_sparse, cost=lambda op: 2)
def gather_active(op: Deliver, context: LoweringContext) -> list[Launch]:
    return _gather(op, True, context)
