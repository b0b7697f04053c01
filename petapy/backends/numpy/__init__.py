"""The oracle: every op in plain NumPy, short and slow. The other back ends are tested against it."""

from collections.abc import Callable, Sequence

import numpy as np

from petapy.backends.base import Program
from petapy.backends.host import HostBackend
from petapy.backends.registry import select
from petapy.ir.fields import View
from petapy.ir.ops import Op

# A kernel is called as kernel(op, array), where array(view) gives the view's memory in the present step.
Arrays = Callable[[View], np.ndarray]


class NumpyBackend(HostBackend):
    name = "numpy"

    def compile(self, ops: Sequence[Op]) -> Program:
        work = [(select(op, self.name).lower, op) for op in ops]

        def run_step(step: int) -> None:
            for kernel, op in work:
                kernel(op, lambda view: self.array(view, step))

        def run(first_step: int, count: int) -> None:
            with np.errstate(all="ignore"):
                for step in range(first_step, first_step + count):
                    run_step(step)

        return run
