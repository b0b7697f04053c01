"""Expressions over neurons, made by running plain NumPy code on stand-ins for arrays.

NumPy's own rules fix the type of every node, and each cast is a node, so all back ends round alike.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from petapy.ir.fields import Shape, View

# What `Apply.function` can be: these NumPy ufuncs, "where", "rarely", "multiply_add" and "cast".
UFUNCS = frozenset(
    {"add", "subtract", "multiply", "divide", "negative", "absolute", "minimum", "maximum"}
    | {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "isnan"}
    | {"bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift", "remainder"}
    | {"sqrt", "exp", "log", "log1p", "power", "sin", "cos", "tanh", "floor", "rint"}
)
_SPELT_OUT: dict[str, Callable[..., Any]] = {
    "positive": lambda x: x,
    "fabs": np.absolute,
    "square": lambda x: x * x,
    "sign": lambda x: np.where(x > 0, 1, np.where(x < 0, -1, x)),
    "logical_and": lambda a, b: cast(a, bool) & cast(b, bool),
    "logical_or": lambda a, b: cast(a, bool) | cast(b, bool),
    "logical_not": lambda a: ~cast(a, bool),
}


class Expression(np.lib.mixins.NDArrayOperatorsMixin):
    """A node of a graph. Its shape is that of its operands, broadcast. Compare nodes by `id`."""

    dtype: np.dtype
    shape: Shape = (1, 1, 1, 1)
    operands: tuple["Expression", ...] = ()

    def __bool__(self) -> bool:
        raise TypeError("an equation cannot branch on a neuron's value: use np.where")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        options.pop("out", None)  # so `x += y` makes a new node
        if method != "__call__" or options or not (name in UFUNCS or name in _SPELT_OUT):
            known = ", ".join(sorted(UFUNCS | set(_SPELT_OUT)))
            raise TypeError(f"np.{name} cannot be used in an equation; these can: {known}, where, clip")
        if name in _SPELT_OUT:
            return _SPELT_OUT[name](*inputs)
        if name == "power" and not isinstance(inputs[1], Expression) and inputs[1] == 2:
            return inputs[0] * inputs[0]
        *types, result = ufunc.resolve_dtypes((*map(_type_for_promotion, inputs), None))
        return Apply(name, tuple(map(cast, inputs, types)), result)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.clip and len(arguments) == 3:
            return np.minimum(np.maximum(arguments[0], arguments[1]), arguments[2])
        if function is not np.where:
            raise TypeError(f"np.{function.__name__} cannot be used in an equation")
        condition, *choices = arguments
        result = np.result_type(*(getattr(choice, "dtype", choice) for choice in choices))
        if not any(hasattr(choice, "dtype") for choice in choices) and result.itemsize == 8:
            result = np.dtype(np.float32 if result.kind == "f" else np.int32)
        return Apply("where", (cast(condition, bool), *(cast(c, result) for c in choices)), result)

    def astype(self, dtype: DTypeLike) -> Any:
        return cast(self, dtype)

    def with_operands(self, operands: tuple["Expression", ...]) -> "Expression":
        return self


class ConstantNode(Expression):
    """A number. Back ends pass floats as arguments, so that a new parameter value compiles nothing."""

    def __init__(self, value: Any, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)
        with np.errstate(over="ignore"):
            self.value = self.dtype.type(value)


class Load(Expression):
    def __init__(self, view: View) -> None:
        self.view, self.dtype, self.shape = view, view.dtype, view.shape


class Take(Expression):
    """view[b, y, x, f] for int32 expressions y, x and f, which must be in range.

    b is the neuron's own batch element, or 0 if the view has only one.
    """

    def __init__(self, view: View, *position: Any) -> None:
        self.view, self.dtype = view, view.dtype
        self.operands = tuple(cast(index, np.int32) for index in position)
        self.shape = np.broadcast_shapes((view.shape[0], 1, 1, 1), *(x.shape for x in self.operands))

    def with_operands(self, operands: tuple[Expression, ...]) -> Expression:
        return Take(self.view, *operands)


class Apply(Expression):
    """A function of operands that already have the types that it needs.

    As in NumPy, `minimum` and `maximum` pass NaN on. A cast from float to integer truncates.
    """

    def __init__(self, function: str, operands: tuple[Expression, ...], dtype: DTypeLike) -> None:
        self.function, self.operands, self.dtype = function, operands, np.dtype(dtype)
        self.shape = tuple(map(max, (1, 1, 1, 1), *(operand.shape for operand in operands)))

    def with_operands(self, operands: tuple[Expression, ...]) -> Expression:
        return Apply(self.function, operands, self.dtype)


def _type_for_promotion(value: Any) -> Any:
    return np.dtype(bool) if isinstance(value, bool) else getattr(value, "dtype", type(value))


def load(view: View) -> Any:
    """The values of a view. It is typed Any, because NumPy's stubs accept only real arrays."""
    return Load(view)


def take(view: View, y: Any, x: Any, feature: Any) -> Any:
    return Take(view, y, x, feature)


def cast(value: Any, dtype: DTypeLike) -> Any:
    """An expression of the given type, from an expression, a view or a number."""
    if isinstance(value, View):
        value = Load(value)
    if not isinstance(value, Expression):
        return ConstantNode(value, dtype)
    return value if value.dtype == dtype else Apply("cast", (value,), dtype)


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """a * b + c. A back end that can do so in one instruction does not round the product."""
    plain = a * b + c
    if not isinstance(plain, Apply) or plain.dtype not in (np.float32, np.float64):
        return plain
    return Apply("multiply_add", tuple(cast(operand, plain.dtype) for operand in (a, b, c)), plain.dtype)


def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """The constant term comes first."""
    result: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result = multiply_add(x, result, coefficient)
    return result


def rarely(condition: Any, rare: Any, usual: Any) -> Any:
    """`np.where` for a condition that seldom holds. A back end may leave out `rare` until it does."""
    chosen = np.where(condition, rare, usual)
    return Apply("rarely", chosen.operands, chosen.dtype) if isinstance(chosen, Apply) else chosen


def in_order(roots: Iterable[Expression]) -> list[Expression]:
    """Every node once, operands first."""
    done: dict[int, Expression] = {}
    pending = list(roots)[::-1]
    while pending:
        for operand in pending[-1].operands:
            if id(operand) not in done:
                pending.append(operand)
                break
        else:
            node = pending.pop()
            done[id(node)] = node
    return list(done.values())


def rewrite(roots: list[Expression], change: Callable[[Expression], Expression]) -> list[Expression]:
    """Pass every node through `change`, operands first, and return the new roots."""
    changed: dict[int, Expression] = {}
    for node in in_order(roots):
        operands = tuple([changed[id(operand)] for operand in node.operands])
        same = all(map(operator.is_, operands, node.operands))
        changed[id(node)] = change(node if same else node.with_operands(operands))
    return [changed[id(root)] for root in roots]
