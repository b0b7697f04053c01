"""Shift convolution, with the tiles of the dense convolution. See include/shifting.cuh."""

import math
from dataclasses import replace

import numpy as np

from petapy.backends.cuda.code import KernelCode, Launch
from petapy.backends.cuda.context import LoweringContext
from petapy.backends.cuda.kernels.convolution import (
    TILE_ROWS,
    TILE_THREADS,
    chosen_width,
    padded,
    sums_type,
    whole_tiles,
)
from petapy.backends.cuda.pointwise import Equation, deliver_by_point, final_map, totals
from petapy.backends.registry import kernel
from petapy.backends.sizes import ceil_divide
from petapy.ir.fields import Field
from petapy.ir.shifting import CopyShifted, DeliverShifted, ShiftedReading


def _code(name: str, op: ShiftedReading) -> KernelCode:
    code = KernelCode(name, "tile_product.cuh", "shifting.cuh")
    code.view("source", op.source)
    code.view(
        "offsets", Field("shift offsets", (1, 1, 2, op.source.shape[3]), np.int64, contents=op.offsets).view()
    )
    for variable, axis in [("along_y", op.along_y), ("along_x", op.along_x)]:
        displaced = code.indices([axis.displaced.start, axis.displaced.stop])
        code.declare(
            f"const ShiftAxis {variable}{{{code.indices([axis.stride, axis.start])}, {{{displaced}}}}};"
        )
    code.declare("const ShiftedSource shifted{source, offsets, along_y, along_x};")
    return code


@kernel(CopyShifted, "cuda")
def shifted_copy(op: CopyShifted, context: LoweringContext) -> list[Launch]:
    return deliver_by_point(_code("shifted_copy", op), op, "shifted(shifted.site(at), at.f)", context)


@kernel(DeliverShifted, "cuda")
def shift_convolution(op: DeliverShifted, context: LoweringContext) -> list[Launch]:
    if op.epilogue and totals(op.epilogue):
        # A tile may span batch elements, so it cannot sum over one.
        return [*shift_convolution(replace(op, epilogue=None), context), *context.lower(op.epilogue)]
    columns = op.target.shape[3]
    shape = whole_tiles(op.source.shape[3], columns)
    weights, packing = context.packed(
        op.weights, ("shifted",), shape, lambda: padded(op.weights.indices()[:, 0, 0], shape)
    )
    code = _code("shift_convolution", op)
    code.view("weights", weights)
    code.extent("target", op.target.shape)
    Equation(code, final_map(op), op)
    down = ceil_divide(math.prod(op.target.shape[:3]), TILE_ROWS)
    width = chosen_width(columns, down, context)
    sums = sums_type(width, context.precision)
    product = f"convolve_shifted<{sums}>(shifted, weights, target, fetch, finish);"
    return [packing, code.launch(down * ceil_divide(columns, width), TILE_THREADS, [product], heavy=True)]
