"""The ops of one call. Kernels see float32 in NHWC; maps convert on the way in, and epilogues on the way out."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from petapy.ir.delivery import Delivery, Filter, Gradient, TapAxis
from petapy.ir.expressions import cast, load
from petapy.ir.fields import Field, Shape, View
from petapy.ir.ops import Op, assign, reduce
from petapy.ir.pooling import SumPool, sliding
from petapy.ops.arguments import AxisOrder

AS_STORED = AxisOrder("NHWC")


def scratch(name: str, shape: Shape, dtype: DTypeLike = np.float32) -> View:
    return Field(name, shape, dtype, scratch=True).view()


def _suits_kernels(view: View) -> bool:
    return view.is_dense and view.dtype == np.float32


class Plan:
    """`arguments` and `results` are the fields that take the caller's arrays."""

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        self.arguments: dict[str, Field] = {}
        self.results: list[Field] = []
        self.ops: list[Op] = []

    def add(self, op: Op) -> None:
        if all(view.size for view in op.writes()):
            self.ops.append(op)

    def computed(self, name: str, shape: Shape, value: Any) -> View:
        view = scratch(name, shape)
        self.add(assign(view, value))
        return view

    def argument(self, name: str, sizes: Shape, layout: AxisOrder = AS_STORED) -> View:
        """An argument as kernels want it: its own memory if that will do, or else a copy."""
        field = self.arguments[name] = Field(name, layout.stored(sizes), self.dtype)
        view = field.view().transpose(*layout.order)
        if _suits_kernels(view):
            return view.reshape(*sizes)
        return self.computed(f"converted {name}", sizes, view)

    def result(self, name: str, sizes: Shape, layout: AxisOrder = AS_STORED) -> View:
        self.results.append(Field(name, layout.stored(sizes), self.dtype))
        return self.results[-1].view().transpose(*layout.order)

    def deliver(self, op: Delivery, result: View, finish: Callable[[Any], Any] = lambda value: value) -> None:
        """Store finish(what the op delivers) in a result. The op's own target is scratch of that shape."""
        delivered = load(op.target) if op.source.size else cast(0, np.float32)
        value = np.clip(np.rint(finish(delivered)), -128, 127) if self.dtype == np.int8 else finish(delivered)
        if not op.source.size:
            self.add(assign(result, value))
        elif value is delivered and _suits_kernels(result):
            self.add(replace(op, target=result.reshape(*result.shape)))
        else:
            self.add(replace(op, epilogue=assign(result, value)))

    def bias_adder(self, features: int | None) -> Callable[[Any], Any]:
        if features is None:
            return lambda value: value
        bias = load(self.argument("bias", (1, 1, 1, features)))
        return lambda value: value + bias

    def parameter_gradients(self, x: View, dy: View, weights: Filter, axes: dict[str, TapAxis]) -> None:
        """Add the results dw and dbias."""
        sums = scratch("sums", weights.field.shape, np.float64)
        self.add(assign(sums, 0))
        if x.size and dy.size:
            self.add(Gradient(source=x, target=dy, sums=replace(weights, field=sums.field), **axes))  # type: ignore[arg-type]
        self.add(assign(self.result("dw", sums.shape), sums))

        batch, height, width, features = dy.shape
        total = scratch("total", (1, 1, 1, features), np.float64)
        if dy.size:
            # Rows first, which reads dy in the order of its memory.
            rows = scratch("sums of rows", (batch, height, 1, features))
            self.add(SumPool(source=dy, target=rows, y=sliding(1, 1), x=sliding(width, width)))
            self.add(reduce("sum", total, load(rows)))
        self.add(assign(self.result("dbias", total.shape), total if dy.size else 0))
