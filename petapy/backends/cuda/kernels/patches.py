"""Delivery through a patch for each neuron."""

import math
from dataclasses import replace

from petapy.backends.cuda.code import KernelCode, Launch, c_type
from petapy.backends.cuda.context import LoweringContext, flat
from petapy.backends.cuda.kernels.gather import declare_source
from petapy.backends.cuda.pointwise import deliver_by_point
from petapy.backends.registry import kernel
from petapy.ir.delivery import DeliverPatches, Patches

# From this size on, a whole warp reads an owner's patch, because its lanes then load neighbouring weights.
LARGE_PATCH = 256


def declare_patches(code: KernelCode, patches: Patches, *, written: bool = False) -> None:
    """Declare `patches`, of the type in include/patches.cuh."""
    code.include("patches.cuh")
    (code.output if written else code.view)("all_patches", flat(patches.field))
    code.view("table", patches.table)
    code.extent("patch", (1, *patches.size))
    element = ("" if written else "const ") + c_type(patches.field.dtype)
    code.declare(
        f"const Patches<{element}> patches{{all_patches, table, patch, {code.indices([patches.offset])}}};"
    )


@kernel(DeliverPatches, "cuda", shapes="the source owns the patches", accepts=lambda op: not op.reverse)
def source_patches(op: DeliverPatches, context: LoweringContext) -> list[Launch]:
    code = KernelCode("source_patches", "gather.cuh")
    listing = declare_source(code, op, op.expect_sparse, context)
    declare_patches(code, op.weights)
    # A patch has only whole entries.
    code.axes(*(replace(axis, taps=axis.taps - axis.taps % axis.target_step) for axis in (op.y, op.x)))
    code.declare("const SourcePatches weights{patches, along_y.target_step, along_x.target_step};")
    return [*listing, *deliver_by_point(code, op, "gather(source, weights, along_y, along_x, at)", context)]


def _own_patch_code(name: str, op: DeliverPatches) -> KernelCode:
    code = KernelCode(name)
    code.view("source", op.source)
    declare_patches(code, op.weights)
    code.axes(op.y, op.x)
    return code


@kernel(
    DeliverPatches,
    "cuda",
    shapes="the target owns the patches",
    accepts=lambda op: op.reverse,
    cost=lambda op: 1,
)
def target_patches(op: DeliverPatches, context: LoweringContext) -> list[Launch]:
    delivered = "gather_own_patch(source, patches, along_y, along_x, at, 0, 1)"
    return deliver_by_point(_own_patch_code("target_patches", op), op, delivered, context)


def _has_large_own_patches(op: DeliverPatches) -> bool:
    return op.reverse and math.prod(op.weights.size) >= LARGE_PATCH


@kernel(
    DeliverPatches,
    "cuda",
    shapes=f"the target owns patches of at least {LARGE_PATCH} weights",
    accepts=_has_large_own_patches,
)
def large_target_patches(op: DeliverPatches, context: LoweringContext) -> list[Launch]:
    code = _own_patch_code("large_target_patches", op)
    code.output("target", op.target)
    statements = [
        "const Index owner = quotient(thread_number(), WARP), lane = threadIdx.x % WARP;",
        "if (owner >= target.shape.size()) return;",
        "const Point at = target.shape.point(owner);",
        "float sum = gather_own_patch(source, patches, along_y, along_x, at, lane, WARP);",
        "for (int distance = WARP / 2; distance; distance /= 2)",
        "    sum += __shfl_down_sync(ALL_LANES, sum, distance);",
        f"if (lane == 0) target(at) {'+=' if op.accumulate else '='} sum;",
    ]
    delivery = code.launch_warps(op.target.size, statements)
    return [delivery, *(context.lower(op.epilogue) if op.epilogue else [])]
