"""The way to solve for a code that suits every problem. A kernel of SolveCode gives ops, not stages."""

import math

from petapy.backends.registry import kernel
from petapy.ir.ops import Op
from petapy.ir.solving import SolveCode


@kernel(SolveCode, "cpu", cost=lambda op: math.inf)
def descend(op: SolveCode) -> list[Op]:
    return op.generic_ops()
