"""Pooling, its gradient, and average unpooling. Channels stay apart, so no layout needs transposing."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from petapy.ir.expressions import load
from petapy.ir.fields import Shape
from petapy.ir.pooling import (
    BY_SOURCES,
    MOST_WINDOW_CELLS,
    MaxPool,
    SumPool,
    Unpool,
    cells_inside,
    sliding,
)
from petapy.ops.arguments import (
    POOLING_TYPES,
    ArgumentError,
    Array,
    AxisOrder,
    IntOrPair,
    Pair,
    checked_arrays,
    choice,
    pair,
    positions,
    require_shape,
)
from petapy.ops.plans import Plan, scratch
from petapy.ops.running import run

MODES = ("max", "sum", "avg", "avg_inside")


def pool2d(
    x: Array, size: IntOrPair, stride: IntOrPair, pad: IntOrPair = 0, mode: str = "max", layout: str = "NHWC"
) -> Array:
    """Combine each window. Padding never wins "max"; "avg" counts it, and "avg_inside" does not."""
    arrays = checked_arrays(POOLING_TYPES, x=x)
    return run(forward, arrays, size=size, stride=stride, pad=pad, mode=mode, layout=layout)[0]


def pool2d_backward(
    x: Array,
    dy: Array,
    size: IntOrPair,
    stride: IntOrPair,
    pad: IntOrPair = 0,
    mode: str = "max",
    layout: str = "NHWC",
) -> Array:
    """The gradient dx of `pool2d`. With "max", each dy goes to the first maximum of its window."""
    arrays = checked_arrays(POOLING_TYPES, x=x, dy=dy)
    return run(backward, arrays, size=size, stride=stride, pad=pad, mode=mode, layout=layout)[0]


def average_unpool2d(
    x: Array, size: IntOrPair, stride: IntOrPair, output_size: IntOrPair | None = None, layout: str = "NHWC"
) -> Array:
    """Spread cell (y, x) evenly over the window from (y * stride, x * stride) on. Overlaps add.

    `output_size` crops the result. A cropped window divides by the cells that remain, so the sum is kept.
    """
    arrays = checked_arrays(POOLING_TYPES, x=x)
    return run(unpooling, arrays, size=size, stride=stride, output_size=output_size, layout=layout)[0]


@dataclass(frozen=True)
class Pooling:
    """`fine` and `coarse` are the (N, H, W, C) of the side that has the windows' cells, and of the other."""

    layout: AxisOrder
    fine: Shape
    coarse: Shape
    size: Pair
    stride: Pair
    pad: Pair
    mode: str
    # The argument that is spread over the windows, if any.
    spreads: Literal["", "x", "dy"] = ""

    @cached_property
    def result_shapes(self) -> tuple[Shape, ...]:
        return (self.layout.stored(self.fine if self.spreads else self.coarse),)

    @property
    def flops(self) -> int:
        return math.prod(self.coarse) * math.prod(self.size)

    @property
    def _has_cut_windows(self) -> bool:
        axes = zip(self.coarse[1:3], self.stride, self.size, self.fine[1:3], strict=True)
        return any(self.pad) or any((count - 1) * stride + size > end for count, stride, size, end in axes)

    def fill(self, plan: Plan) -> None:
        fine, coarse = self.layout.planes(self.fine), self.layout.planes(self.coarse)
        y, x = map(sliding, self.size, self.stride, self.pad)
        is_uneven = self.mode == "avg_inside" and self._has_cut_windows
        divisor = 1 if self.mode == "sum" else math.prod(self.size)
        down: dict[str, Any] = {"y": y, "x": x, "target": scratch("pooled", coarse)}
        up: dict[str, Any] = {"y": y.reversed(), "x": x.reversed(), "target": scratch("spread", fine)}
        result = plan.result("result", fine if self.spreads else coarse)
        if self.mode == "max" and self.spreads:
            winners = scratch("winners", coarse)
            plan.add(MaxPool(source=plan.argument("x", fine), winners=winners, **down))
            plan.deliver(Unpool(source=plan.argument("dy", coarse), winners=winners, **up), result)
        elif self.mode == "max":
            plan.deliver(MaxPool(source=plan.argument("x", fine), **down), result)
        elif self.spreads:
            values = plan.argument(self.spreads, coarse)
            if is_uneven:
                values = plan.computed("shares", coarse, load(values) / cells_inside(y, x, fine, coarse))
            plan.deliver(SumPool(source=values, divisor=1 if is_uneven else divisor, **up), result)
        else:
            divisor = BY_SOURCES if is_uneven else divisor
            plan.deliver(SumPool(source=plan.argument("x", fine), divisor=divisor, **down), result)


def forward(
    x: Array, size: IntOrPair, stride: IntOrPair, pad: IntOrPair = 0, mode: str = "max", layout: str = "NHWC"
) -> Pooling:
    axes, mode = AxisOrder.named(layout), choice("mode", mode, MODES)
    window, strides, pads = pair("size", size), pair("stride", stride), pair("pad", pad, least=0)
    if pads[0] >= window[0] or pads[1] >= window[1]:
        raise ArgumentError(f"pad must be less than size, {size!r}, or a window would hold only padding")
    if mode == "max" and math.prod(window) > MOST_WINDOW_CELLS:
        raise ArgumentError(f"size must have at most {MOST_WINDOW_CELLS} cells, not {size!r}")
    fine = axes.sizes("x", x)
    coarse = (fine[0], *positions("size", fine, window, strides, pads), fine[3])
    return Pooling(axes, fine, coarse, window, strides, pads, mode)


def backward(
    x: Array,
    dy: Array | None,
    size: IntOrPair,
    stride: IntOrPair,
    pad: IntOrPair = 0,
    mode: str = "max",
    layout: str = "NHWC",
) -> Pooling:
    problem = forward(x, size, stride, pad, mode, layout)
    require_shape("dy", dy, problem.layout.axes, problem.result_shapes[0])
    return replace(problem, spreads="dy")


def unpooling(
    x: Array, size: IntOrPair, stride: IntOrPair, output_size: IntOrPair | None = None, layout: str = "NHWC"
) -> Pooling:
    axes, window, strides = AxisOrder.named(layout), pair("size", size), pair("stride", stride)
    coarse = axes.sizes("x", x)
    # From the first cell of the last window to its last.
    least = tuple(max(0, (count - 1) * step + 1) for count, step in zip(coarse[1:3], strides, strict=True))
    most = tuple(
        count and first + cells - 1 for count, first, cells in zip(coarse[1:3], least, window, strict=True)
    )
    wanted = most if output_size is None else pair("output_size", output_size, least=0)
    if not all(low <= length <= high for low, length, high in zip(least, wanted, most, strict=True)):
        raise ArgumentError(
            f"output_size must be from {least}, which keeps a cell of each window, to {most}, not {output_size!r}"
        )
    return Pooling(axes, (coarse[0], *wanted, coarse[3]), coarse, window, strides, (0, 0), "avg_inside", "x")
