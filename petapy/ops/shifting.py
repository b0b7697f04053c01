"""Shift convolution and its gradients."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from petapy.ir.delivery import Deliver, Filter
from petapy.ir.ops import assign
from petapy.ir.pooling import sliding
from petapy.ir.shifting import ShiftAxis, Shifts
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
    shape_of,
    whole_numbers,
)
from petapy.ops.convolution import Weighted
from petapy.ops.plans import Plan, scratch
from petapy.ops.running import run

# The default of a problem's shifts: shapes and operation counts do not depend on them.
_ANY_SHIFTS: Any = object()


def shift_conv2d(
    x: Array,
    w: Array,
    shift_y: Any,
    shift_x: Any,
    bias: Array | None = None,
    window: IntOrPair = 3,
    stride: IntOrPair = 1,
    layout: str = "NHWC",
) -> Array:
    """A 1 x 1 convolution, `w` (C, K), that reads channel c displaced by (shift_y[c], shift_x[c]).

    No shift may exceed window // 2, and within that distance of an edge nothing is displaced.
    The result is H // stride by W // stride.
    """
    arrays = checked_arrays(FLOAT_TYPES, x=x, w=w, bias=bias)
    return run(
        forward, arrays, shift_y=shift_y, shift_x=shift_x, window=window, stride=stride, layout=layout
    )[0]


def shift_conv2d_backward(
    x: Array,
    w: Array,
    shift_y: Any,
    shift_x: Any,
    dy: Array,
    window: IntOrPair = 3,
    stride: IntOrPair = 1,
    layout: str = "NHWC",
) -> tuple[Array, ...]:
    """The gradients (dx, dw, dbias) of `shift_conv2d`, given the gradient `dy` of its result."""
    arrays = checked_arrays(FLOAT_TYPES, x=x, w=w, dy=dy)
    return tuple(
        run(backward, arrays, shift_y=shift_y, shift_x=shift_x, window=window, stride=stride, layout=layout)
    )


@dataclass(frozen=True)
class ShiftConvolution(Weighted):
    window: Pair
    shifts: tuple[tuple[int, ...], ...]

    def fill(self, plan: Plan) -> None:
        channels, filters = self.w
        x, w = plan.argument("x", self.x, self.layout), plan.argument("w", (1, 1, channels, filters))
        only_tap = np.zeros(1, int)
        weights = Filter(w.field, np.arange(channels) * filters, only_tap, only_tap, np.arange(filters))
        shifts = Shifts(*map(ShiftAxis.over, self.x[1:3], self.shifts, self.window, self.stride))
        if not self.is_backward:
            add_bias = plan.bias_adder(filters if self.has_bias else None)
            op = shifts.deliver(weights, source=x, target=scratch("sums", self.y))
            plan.deliver(op, plan.result("y", self.y, self.layout), add_bias)
            return
        dy = plan.argument("dy", self.y, self.layout)
        # First the gradient of the shifted x, then the shifted x itself.
        shifted = scratch("shifted", (*self.y[:3], channels))
        axes: dict[str, Any] = {"y": sliding(1, 1), "x": sliding(1, 1)}
        plan.add(
            Deliver(source=dy, target=shifted, weights=weights.reversed(), **axes)
            if filters
            else assign(shifted, 0)
        )
        plan.deliver(
            shifts.send_back(shifted, target=scratch("sums", self.x)), plan.result("dx", self.x, self.layout)
        )
        plan.add(shifts.copy(source=x, target=shifted))
        plan.parameter_gradients(shifted, dy, weights, axes)


def _shifts(name: str, given: Any, channels: int, window: int) -> tuple[int, ...]:
    if given is _ANY_SHIFTS:
        return ()
    shifts = whole_numbers(name, given, channels)
    if abs(largest := max(shifts, key=abs, default=0)) > window // 2:
        raise ArgumentError(
            f"{name}[{shifts.index(largest)}] is {largest}, "
            f"but a window of {window} allows at most {window // 2} either way"
        )
    return shifts


def _problem(
    x: Array,
    w: Array,
    shifts: Any,
    bias: Any,
    dy: Any,
    window: Any,
    stride: Any,
    layout: str,
    is_backward: bool,
) -> ShiftConvolution:
    axes, windows, strides = AxisOrder.named(layout), pair("window", window), pair("stride", stride)
    sizes, weights = axes.sizes("x", x), shape_of("w", w, "CK")
    positions("window", sizes, windows, strides, (0, 0))
    shifts = tuple(map(_shifts, ("shift_y", "shift_x"), shifts, sizes[3:] * 2, windows))
    y = (sizes[0], sizes[1] // strides[0], sizes[2] // strides[1], weights[1])
    problem = ShiftConvolution(
        axes, sizes, weights, y, bias is not None, strides, is_backward, windows, shifts
    )
    problem.check(weights[0], bias, dy)
    return problem


def forward(
    x: Array,
    w: Array,
    shift_y: Any = _ANY_SHIFTS,
    shift_x: Any = _ANY_SHIFTS,
    bias: Any = None,
    window: IntOrPair = 3,
    stride: IntOrPair = 1,
    layout: str = "NHWC",
) -> ShiftConvolution:
    return _problem(x, w, (shift_y, shift_x), bias, None, window, stride, layout, False)


def backward(
    x: Array,
    w: Array,
    shift_y: Any = _ANY_SHIFTS,
    shift_x: Any = _ANY_SHIFTS,
    dy: Any = None,
    window: IntOrPair = 3,
    stride: IntOrPair = 1,
    layout: str = "NHWC",
) -> ShiftConvolution:
    return _problem(x, w, (shift_y, shift_x), None, dy, window, stride, layout, True)
