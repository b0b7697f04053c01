"""Each function of an expression, as NumPy defines it. In registers a float16 is held as a float32."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from petapy.backends.cpu.codegen import elementary
from petapy.backends.cpu.codegen.assembly import Value
from petapy.ir.expressions import Apply, ConstantNode


def cast(x: Value, dtype: np.dtype) -> Value:
    is_float, is_signed = x.dtype.kind == "f", x.dtype.kind == "i"
    if x.dtype == dtype:
        return x
    if dtype == np.float16:
        return elementary.round_to_half(x if is_float else cast(x, np.dtype(np.float32)))
    if dtype.kind == "b":
        return x.differs(0)
    if dtype.kind == "f" and x.dtype.kind == "b":
        return x.code.where(x, x.code.constant(1, dtype), 0)
    widens = dtype.itemsize >= x.dtype.itemsize
    if dtype.kind == "f":
        between_floats = "fpext" if widens else "fptrunc"
        return x.convert(between_floats if is_float else "sitofp" if is_signed else "uitofp", dtype)
    if is_float:
        through = dtype if dtype.itemsize >= 4 else np.dtype(np.int32)
        whole = x.convert("fptosi" if through.kind == "i" else "fptoui", through)
        # Out of range the result is any number, but must not be undefined.
        return cast(x.code.emit(f"freeze {whole}", through, x.lanes), dtype)
    return x.convert(("sext" if is_signed else "zext") if widens else "trunc", dtype)


def smaller(a: Value, b: Value) -> Value:
    """`b` if either is NaN. So defined, it is one instruction."""
    return a.code.where(a < b, a, b)


def larger(a: Value, b: Value) -> Value:
    return a.code.where(a > b, a, b)


def _extreme(node: Apply, a: Value, b: Value) -> Value:
    choose = smaller if node.function == "minimum" else larger
    for operand, number, other in zip(node.operands, (a, b), (b, a), strict=True):
        if isinstance(operand, ConstantNode) and not np.isnan(operand.value):
            return choose(number, other)
    return a.code.where(a.differs(a), a, choose(a, b))


def _left_shift(x: Value, count: Value) -> Value:
    return x.code.where(count.view(f"u{x.dtype.itemsize}") < 8 * x.dtype.itemsize, x << count, 0)


def _right_shift(x: Value, count: Value) -> Value:
    width = 8 * x.dtype.itemsize
    beyond = x >> width - 1 if x.dtype.kind == "i" else 0
    return x.code.where(count.view(f"u{x.dtype.itemsize}") < width, x >> count, beyond)


def _remainder(x: Value, divisor: Value) -> Value:
    """It has the divisor's sign, where the processor's has the number's."""
    code = x.code
    if x.dtype.kind != "f":
        # These would trap, and leave no remainder.
        traps = divisor.equals(0) | divisor.equals(-1) if x.dtype.kind == "i" else divisor.equals(0)
        divisor = code.where(traps, 1, divisor)
        if x.dtype.itemsize <= 4:
            # Vectors divide only floats, and float64 holds all of this exactly.
            number, step = (cast(value, np.dtype(np.float64)) for value in (x, divisor))
            return cast(number - code.intrinsic("floor", number / step) * step, x.dtype)
    rest = x % divisor
    return code.where(rest.differs(0) & ((rest > 0) ^ (divisor > 0)), rest + divisor, rest)


def _integer_power(base: Value, exponent: Value) -> Value:
    wide = np.dtype(np.float64)
    return cast(base.code.intrinsic("pow", cast(base, wide), cast(exponent, wide)), base.dtype)


def _intrinsic(name: str) -> Callable[..., Value]:
    return lambda *operands: operands[0].code.intrinsic(name, *operands)


_FOR_ALL: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": Value.equals,
    "not_equal": Value.differs,
    "isnan": lambda x: x.differs(x),
}
_FOR_INTEGERS: dict[str, Callable[..., Any]] = _FOR_ALL | {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": lambda x: x ^ -1,
    "left_shift": _left_shift,
    "right_shift": _right_shift,
    "remainder": _remainder,
    "negative": lambda x: 0 - x,
    "absolute": lambda x: x.code.where(x < 0, 0 - x, x),
    "power": _integer_power,
    "floor": lambda x: x,
}
_FOR_BOOLEANS = _FOR_INTEGERS | {"add": operator.or_, "multiply": operator.and_, "invert": lambda x: x ^ 1}
_FOR_FLOAT64: dict[str, Callable[..., Any]] = _FOR_ALL | {
    "negative": lambda x: x.code.emit(f"fneg {x}", x.dtype, x.lanes),
    "absolute": _intrinsic("fabs"),
    "power": _intrinsic("pow"),
    "remainder": _remainder,
    **{name: getattr(elementary, name) for name in ("exp", "log", "log1p", "tanh")},
    "multiply_add": elementary.multiply_add,
    **{name: _intrinsic(name) for name in ("sqrt", "sin", "cos", "floor", "rint")},
}
_FOR_FLOAT32 = _FOR_FLOAT64 | {"sin": elementary.sin, "cos": elementary.cos}
_FUNCTIONS: dict[str, Any] = {"bool": _FOR_BOOLEANS, "float32": _FOR_FLOAT32, "float64": _FOR_FLOAT64}


def apply(node: Apply, operands: list[Value]) -> Value:
    first = operands[0]
    if node.function == "cast":
        return cast(first, node.dtype)
    if node.function in ("where", "rarely"):
        return first.code.where(*operands)
    if node.function in ("minimum", "maximum"):
        return _extreme(node, *operands)
    result = _FUNCTIONS.get(first.dtype.name, _FOR_INTEGERS)[node.function](*operands)
    return elementary.round_to_half(result) if node.dtype == np.float16 else result
