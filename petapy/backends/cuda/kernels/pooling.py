"""Pooling and unpooling. All three gather, so no two threads write one neuron."""

import numpy as np

from petapy.backends.cuda.code import KernelCode, Launch
from petapy.backends.cuda.context import LoweringContext
from petapy.backends.cuda.pointwise import broadcast, deliver_by_point
from petapy.backends.registry import kernel
from petapy.ir.delivery import Delivery
from petapy.ir.pooling import BY_SOURCES, MaxPool, SumPool, Unpool


def _code(name: str, op: Delivery) -> KernelCode:
    code = KernelCode(name, "pooling.cuh")
    code.view("source", op.source)
    code.axes(op.y, op.x)
    return code


@kernel(SumPool, "cuda")
def sum_pool(op: SumPool, context: LoweringContext) -> list[Launch]:
    code = _code("sum_pool", op)
    code.number("divisor", np.float32(op.divisor))
    delivered = f"window_mean<{op.divisor == BY_SOURCES:d}>(source, along_y, along_x, at, divisor)"
    return deliver_by_point(code, op, delivered, context)


@kernel(MaxPool, "cuda")
def max_pool(op: MaxPool, context: LoweringContext) -> list[Launch]:
    code = _code("max_pool", op)
    if op.winners:
        code.output("winners", op.winners)
    rules = f"{op.ties == 'last':d}, {op.skips_zeros:d}"
    winner = "&winners(at)" if op.winners else "nullptr"
    return deliver_by_point(
        code, op, f"window_maximum<{rules}>(source, along_y, along_x, at, {winner})", context
    )


@kernel(Unpool, "cuda")
def unpool(op: Unpool, context: LoweringContext) -> list[Launch]:
    code = _code("unpool", op)
    code.view("winners", broadcast(op.winners, op.source.shape))
    delivered = f"unpooled<{op.keeps_strongest:d}>(source, winners, along_y, along_x, at)"
    return deliver_by_point(code, op, delivered, context)
