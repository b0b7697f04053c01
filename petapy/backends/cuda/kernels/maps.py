"""Equations over neurons, and their reductions."""

from petapy.backends.cuda.code import KernelCode, Launch
from petapy.backends.cuda.context import LoweringContext
from petapy.backends.cuda.pointwise import launch_map
from petapy.backends.registry import kernel
from petapy.ir.ops import Map


@kernel(Map, "cuda", types=("any",), layouts=("any",))
def evaluate(op: Map, context: LoweringContext) -> list[Launch]:
    return [launch_map(KernelCode("evaluate"), op, context)] if op.outputs else []
