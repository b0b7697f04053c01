"""Maps: each node of an expression is one NumPy call."""

from typing import Any

import numpy as np

from petapy.backends.numpy import Arrays
from petapy.backends.registry import kernel
from petapy.ir.expressions import Apply, ConstantNode, Expression, Load, Take
from petapy.ir.ops import Map, Output

_OWN_FUNCTIONS: dict[str, Any] = {"rarely": np.where, "multiply_add": lambda a, b, c: a * b + c}


@kernel(Map, "numpy", types=("any",), layouts=("any",))
def evaluate(op: Map, array: Arrays) -> None:
    values: dict[int, Any] = {}
    for node in op.nodes:
        values[id(node)] = value_of(node, [values[id(operand)] for operand in node.operands], array)
    results = [
        np.array(np.broadcast_to(values[id(output.value)], op.shape), order="C") for output in op.outputs
    ]
    for output, result in zip(op.outputs, results, strict=True):
        _store(output, result, array(output.target))


def value_of(node: Expression, operands: list[Any], array: Arrays) -> Any:
    if isinstance(node, ConstantNode):
        return node.value
    if isinstance(node, Load):
        return array(node.view)
    if isinstance(node, Take):
        return array(node.view)[(np.arange(node.view.shape[0]).reshape(-1, 1, 1, 1), *operands)]
    assert isinstance(node, Apply)
    if node.function == "cast":
        return operands[0].astype(node.dtype)
    return (_OWN_FUNCTIONS.get(node.function) or getattr(np, node.function))(*operands)


def _store(output: Output, result: np.ndarray, target: np.ndarray) -> None:
    axes = tuple(axis for axis, length in enumerate(target.shape) if length == 1)
    if output.reduction is None:
        target[...] = result
    elif output.reduction == "any":
        target[result.any(axes, keepdims=True)] = 1
    else:
        combine = {"sum": np.add, "min": np.fmin, "max": np.fmax}[output.reduction]
        target[...] = combine.reduce(result, axes, keepdims=True)
