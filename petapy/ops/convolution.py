"""Convolution and its gradients."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from petapy.ir.delivery import Deliver, Filter
from petapy.ir.fields import Shape
from petapy.ir.pooling import sliding
from petapy.ops.arguments import (
    FLOAT_TYPES,
    ArgumentError,
    Array,
    AxisOrder,
    IntOrPair,
    Pair,
    checked_arrays,
    pair,
    positions,
    require_shape,
    shape_of,
)
from petapy.ops.plans import Plan, scratch
from petapy.ops.running import run


def conv2d(
    x: Array,
    w: Array,
    bias: Array | None = None,
    stride: IntOrPair = 1,
    pad: IntOrPair = 0,
    layout: str = "NHWC",
) -> Array:
    """Cross-correlation with zero padding. `w` is (K, R, S, C) in every layout, and `bias` is (K,)."""
    arrays = checked_arrays(FLOAT_TYPES, x=x, w=w, bias=bias)
    return run(forward, arrays, stride=stride, pad=pad, layout=layout)[0]


def conv2d_backward(
    x: Array, w: Array, dy: Array, stride: IntOrPair = 1, pad: IntOrPair = 0, layout: str = "NHWC"
) -> tuple[Array, ...]:
    """The gradients (dx, dw, dbias) of `conv2d`, given the gradient `dy` of its result."""
    arrays = checked_arrays(FLOAT_TYPES, x=x, w=w, dy=dy)
    return tuple(run(backward, arrays, stride=stride, pad=pad, layout=layout))


@dataclass(frozen=True)
class Weighted:
    """What plain and shift convolution share. `x` and `y` are (N, H, W, C), and `w` is the weights' shape."""

    layout: AxisOrder
    x: Shape
    w: Shape
    y: Shape
    has_bias: bool
    stride: Pair
    is_backward: bool

    @cached_property
    def result_shapes(self) -> tuple[Shape, ...]:
        if self.is_backward:
            return self.layout.stored(self.x), self.w, self.y[3:]
        return (self.layout.stored(self.y),)

    @property
    def flops(self) -> int:
        products = 2 * math.prod(self.y[:3]) * math.prod(self.w)
        if self.is_backward:
            return 2 * products + math.prod(self.y)
        return products + self.has_bias * math.prod(self.y)

    def check(self, channels: int, bias: Array | None, dy: Array | None) -> None:
        if channels != self.x[3]:
            raise ArgumentError(
                f"w has the shape {self.w}, which is for {channels} channels, "
                f"but x has {self.x[3]} in the layout {self.layout.axes}"
            )
        require_shape("bias", bias, "K", self.y[3:])
        require_shape("dy", dy, self.layout.axes, self.layout.stored(self.y))


@dataclass(frozen=True)
class Convolution(Weighted):
    pad: Pair

    def fill(self, plan: Plan) -> None:
        x, w = plan.argument("x", self.x, self.layout), plan.argument("w", self.w)
        targets, rows, columns, sources = (
            np.arange(n) * step for n, step in zip(w.shape, w.strides, strict=True)
        )
        weights = Filter(w.field, sources, rows[::-1], columns[::-1], targets)
        axes: dict[str, Any] = dict(zip("yx", map(sliding, self.w[1:3], self.stride, self.pad), strict=True))
        if not self.is_backward:
            add_bias = plan.bias_adder(self.y[3] if self.has_bias else None)
            op = Deliver(source=x, target=scratch("sums", self.y), weights=weights, **axes)
            plan.deliver(op, plan.result("y", self.y, self.layout), add_bias)
            return
        dy = plan.argument("dy", self.y, self.layout)
        back: dict[str, Any] = {name: axis.reversed() for name, axis in axes.items()}
        op = Deliver(source=dy, target=scratch("sums", self.x), weights=weights.reversed(), **back)
        plan.deliver(op, plan.result("dx", self.x, self.layout))
        plan.parameter_gradients(x, dy, weights, axes)


def _problem(
    x: Array, w: Array, bias: Any, dy: Any, stride: IntOrPair, pad: IntOrPair, layout: str, is_backward: bool
) -> Convolution:
    axes, strides, pads = AxisOrder.named(layout), pair("stride", stride), pair("pad", pad, least=0)
    sizes, (filters, rows, columns, channels) = axes.sizes("x", x), shape_of("w", w, "KRSC")
    if not rows or not columns:
        raise ArgumentError(f"w must have at least one row and column, but has {rows} x {columns}")
    y = (sizes[0], *positions("w", sizes, (rows, columns), strides, pads), filters)
    problem = Convolution(
        axes, sizes, (filters, rows, columns, channels), y, bias is not None, strides, is_backward, pads
    )
    problem.check(channels, bias, dy)
    return problem


def forward(
    x: Array, w: Array, bias: Any = None, stride: IntOrPair = 1, pad: IntOrPair = 0, layout: str = "NHWC"
) -> Convolution:
    return _problem(x, w, bias, None, stride, pad, layout, False)


def backward(
    x: Array, w: Array, dy: Any = None, stride: IntOrPair = 1, pad: IntOrPair = 0, layout: str = "NHWC"
) -> Convolution:
    return _problem(x, w, None, dy, stride, pad, layout, True)
