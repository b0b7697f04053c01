"""CUDA C++ for each function of an expression, with NumPy's results at the edges too."""

from collections.abc import Sequence

import numpy as np

from petapy.backends.cuda.code import KernelCode, c_type
from petapy.ir.expressions import AdjustableConstant, Apply, ConstantNode

_FOR_ALL_TYPES = {
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}",
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "isnan": "{0} != {0}",
    "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
    "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",
    **dict.fromkeys(("where", "rarely"), "{0} ? {1} : {2}"),
}
# {f} is the ending of the C library's names for float32.
_FOR_FLOATS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "negative": "-{0}",
    "absolute": "fabs{f}({0})",
    "power": "pow{f}({0}, {1})",
    "remainder": "floor_remainder(fmod{f}({0}, {1}), {1})",
    "multiply_add": "fma{f}({0}, {1}, {2})",
    **{
        name: name + "{f}({0})"
        for name in ("sqrt", "exp", "log", "log1p", "sin", "cos", "tanh", "floor", "rint")
    },
}
# {unsigned} makes arithmetic wrap around, which C++ does not promise for signed types.
_FOR_INTEGERS = {
    "add": "{unsigned}{0} + {unsigned}{1}",
    "subtract": "{unsigned}{0} - {unsigned}{1}",
    "multiply": "{unsigned}{0} * {unsigned}{1}",
    "negative": "0 - {unsigned}{0}",
    "absolute": "{0} > 0 ? {unsigned}{0} : 0 - {unsigned}{0}",
    "power": "whole_power({unsigned}{0}, {unsigned}{1})",
    "floor": "{0}",
    "remainder": "{1} == 0 ? 0 : floor_remainder({0} % {1}, {1})",
    "bitwise_and": "{0} & {1}",
    "bitwise_or": "{0} | {1}",
    "bitwise_xor": "{0} ^ {1}",
    "invert": "~{0}",
    "left_shift": "{unsigned}{1} < {bits} ? {unsigned}{0} << {1} : 0",
    "right_shift": "{unsigned}{1} < {bits} ? {0} >> {1} : {0} >> ({bits} - 1) >> 1",
}
# The lowest number over -1 would overflow.
_FOR_SIGNED = {**_FOR_INTEGERS, "remainder": "{1} == -1 ? 0 : " + _FOR_INTEGERS["remainder"]}
_FOR_BOOLEANS = {**_FOR_INTEGERS, "invert": "!{0}"}
_BY_KIND = {"f": _FOR_FLOATS, "i": _FOR_SIGNED, "u": _FOR_INTEGERS, "b": _FOR_BOOLEANS}


def constant_text(code: KernelCode, name: str, node: ConstantNode) -> str:
    """A float becomes an argument with this name."""
    if node.dtype.kind != "f":
        return f"({c_type(node.dtype)}){code.fixed(int(node.value.astype(np.int64)))}"
    present = node.value.astype(np.promote_types(node.dtype, np.float32))
    code.number(name, node if isinstance(node, AdjustableConstant) else present)
    return f"{c_type(node.dtype)}({name})"


def apply_text(node: Apply, operands: Sequence[str]) -> str:
    """The value of `node`, given the names of its operands."""
    # As in NumPy, float16 computes in float32 and rounds the result.
    operands = [
        f"float({name})" if operand.dtype == np.float16 else name
        for name, operand in zip(operands, node.operands, strict=True)
    ]
    given = node.operands[-1].dtype
    if node.function == "cast":
        return _cast_text(operands[0], given, node.dtype)
    templates = _FOR_ALL_TYPES | _BY_KIND[given.kind]
    wide = given.itemsize == 8
    value = templates[node.function].format(
        *operands,
        f="" if wide else "f",
        unsigned="(unsigned long long)" if wide else "(unsigned)",
        bits=8 * given.itemsize,
    )
    return f"({c_type(node.dtype)})({value})"


def _cast_text(value: str, given: np.dtype, wanted: np.dtype) -> str:
    if wanted == np.float16 and given.kind != "f":
        value = f"(double){value}"
    elif given.kind == "f" and wanted.kind in "iu" and wanted not in (np.int32, np.uint64):
        # A GPU's own conversion would stop at the type's limits, where a CPU's wraps around.
        value = f"(long long){value}"
    return f"({c_type(wanted)}){value}"
