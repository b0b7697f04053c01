"""What an operator would give and cost, from shapes alone."""

import inspect
from collections.abc import Callable
from typing import Any

from petapy.ops import convolution, pooling, shifting
from petapy.ops.arguments import ArgumentError, choice
from petapy.ops.running import OperatorProblem

_PROBLEMS: dict[str, Callable[..., OperatorProblem]] = {
    "conv2d": convolution.forward,
    "conv2d_backward": convolution.backward,
    "pool2d": pooling.forward,
    "pool2d_backward": pooling.backward,
    "average_unpool2d": pooling.unpooling,
    "shift_conv2d": shifting.forward,
    "shift_conv2d_backward": shifting.backward,
}


def _problem(op: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> OperatorProblem:
    name = choice("op", getattr(op, "__name__", op), list(_PROBLEMS))
    try:
        inspect.signature(_PROBLEMS[name]).bind(*arguments, **options)
    except TypeError as error:
        raise ArgumentError(f"{name}: {error}") from None
    return _PROBLEMS[name](*arguments, **options)


def output_shape(op: str | Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, ...]:
    """The shape of the result of `op`, an operator or its name, or a shape for each of several results.

    The other arguments are the operator's own. A shape can stand in for an array, and shifts may be left out.
    """
    shapes = _problem(op, arguments, options).result_shapes
    return shapes if len(shapes) > 1 else shapes[0]


def flops(op: str | Callable[..., Any], *arguments: Any, **options: Any) -> int:
    """The operations in the definition of `op`, with arguments as for `output_shape`.

    A multiply-add counts as two, and adding a bias as one. Pooling counts one for each cell of each window.
    """
    return _problem(op, arguments, options).flops
