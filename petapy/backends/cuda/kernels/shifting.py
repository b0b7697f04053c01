"""Shift convolution, with the tiles of the dense convolution. See include/shifting.cuh."""

import math
from dataclasses import replace

import numpy as np

from petapy.backends.cuda.code import KernelCode, Launch, ceil_div
from petapy.backends.cuda.context import Context
from petapy.backends.cuda.kernels.convolution import TILE_DEPTH, TILE_ROWS, TILE_THREADS, tile_width
from petapy.backends.cuda.pointwise import Equation, deliver_by_point, plain_store, totals
from petapy.backends.registry import kernel
from petapy.program.fields import Field
from petapy.program.shifting import CopyShifted, DeliverShifted, ShiftedReading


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
def shifted_copy(op: CopyShifted, context: Context) -> list[Launch]:
    return deliver_by_point(_code("shifted_copy", op), op, "shifted(shifted.site(at), at.f)", context)


@kernel(DeliverShifted, "cuda")
def shift_convolution(op: DeliverShifted, context: Context) -> list[Launch]:
    if op.epilogue and totals(op.epilogue):
        # A tile may span batch elements, so it cannot sum over one.
        return [*shift_convolution(replace(op, epilogue=None), context), *context.lower(op.epilogue)]
    depth, columns = op.source.shape[3], op.target.shape[3]
    width = tile_width(columns)
    padding = ((0, -depth % TILE_DEPTH), (0, -columns % width))
    weights, packing = context.packed(
        op.weights,
        ("shifted",),
        (1, 1, depth + padding[0][1], columns + padding[1][1]),
        lambda: np.pad(op.weights.indices()[:, 0, 0], padding, constant_values=-1),
    )
    code = _code("shift_convolution", op)
    code.view("weights", weights)
    code.extent("target", op.target.shape)
    Equation(code, op.epilogue or plain_store(op), op)
    sums = "TensorSums" if context.precision == "tf32" else "FloatSums"
    product = f"convolve_shifted<{sums}<{width}>>(shifted, weights, target, fetch, finish);"
    blocks = ceil_div(math.prod(op.target.shape[:3]), TILE_ROWS) * ceil_div(columns, width)
    return [packing, code.launch(blocks, TILE_THREADS, [product])]
