"""Expressions over neurons, made by running plain NumPy code on stand-ins for arrays.

NumPy's own rules fix the type of every node, and each cast is a node, so all back ends round alike.
"""

import copy
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from petapy.ir.fields import Field, Shape, View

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
_plain_float: ContextVar[DTypeLike] = ContextVar("plain_float", default=np.float32)


@contextmanager
def choosing_in(dtype: DTypeLike) -> Iterator[None]:
    """Gives the type of `np.where` between two Python floats, which have none of their own."""
    token = _plain_float.set(dtype)
    try:
        yield
    finally:
        _plain_float.reset(token)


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
        if name == "power" and _is_two(inputs[1]):
            return inputs[0] * inputs[0]
        *types, result = ufunc.resolve_dtypes((*map(_type_for_promotion, inputs), None))
        return Apply(name, tuple(map(cast, inputs, types)), result)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.clip and len(arguments) == 3:
            return np.minimum(np.maximum(arguments[0], arguments[1]), arguments[2])
        if function is not np.where:
            raise TypeError(f"np.{function.__name__} cannot be used in an equation")
        condition, *choices = arguments
        examples = list(map(_example, choices))
        result = np.result_type(*(getattr(example, "dtype", example) for example in examples))
        if not any(hasattr(example, "dtype") for example in examples) and result.itemsize == 8:
            result = np.dtype(_plain_float.get() if result.kind == "f" else np.int32)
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


class AdjustableConstant(ConstantNode):
    """A float that may change between steps. Then raise the back end's `adjustments`."""

    def __init__(self, value: Any, dtype: DTypeLike) -> None:
        self.dtype, self._shared = np.dtype(dtype), [ConstantNode(value, dtype).value]

    @property
    def value(self) -> Any:  # type: ignore[override]
        return self._shared[0]

    def twin(self) -> "AdjustableConstant":
        """Another node, which always has the same value. With one for each use, a graph is that of plain floats."""
        return copy.copy(self)

    def adjust(self, value: Any) -> bool:
        """False if code that was compiled for the old value does not serve the new."""
        was_nan, self._shared[0] = np.isnan(self.value), ConstantNode(value, self.dtype).value
        return bool(was_nan == np.isnan(self.value))


class Deferred:
    """Stands for a number, and becomes a node when it meets one."""

    # A number of its type. A Python float takes on the type of what it meets.
    example: Any

    def as_expression(self, dtype: DTypeLike) -> Expression:
        raise NotImplementedError

    def is_surely_true(self) -> bool:
        raise NotImplementedError


class Load(Expression):
    def __init__(self, view: View) -> None:
        self.view, self.dtype, self.shape = view, view.dtype, view.shape


class ArrayNode(Load):
    """An array that an equation uses. Its last axis is the feature."""

    def __init__(self, values: np.ndarray) -> None:
        if values.ndim > 4:
            raise TypeError("an array in an equation has at most the axes (batch, y, x, feature)")
        self.values = values = values.reshape((1,) * (4 - values.ndim) + values.shape)
        super().__init__(Field("array", values.shape, values.dtype, contents=lambda: values).view())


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


def _example(value: Any) -> Any:
    return value.example if isinstance(value, Deferred) else value


def _is_two(value: Any) -> bool:
    if isinstance(value, Deferred):
        return (value == 2).is_surely_true()  # type: ignore[attr-defined]
    return not isinstance(value, Expression) and np.ndim(value) == 0 and value == 2


def _type_for_promotion(value: Any) -> Any:
    value = _example(value)
    return np.dtype(bool) if isinstance(value, bool) else getattr(value, "dtype", type(value))


def load(view: View) -> Any:
    """The values of a view. It is typed Any, because NumPy's stubs accept only real arrays."""
    return Load(view)


def take(view: View, y: Any, x: Any, feature: Any) -> Any:
    return Take(view, y, x, feature)


def cast(value: Any, dtype: DTypeLike) -> Any:
    """An expression of the given type, from an expression, a view, an array or a number."""
    if isinstance(value, Deferred):
        return value.as_expression(dtype)
    if isinstance(value, View):
        value = Load(value)
    elif isinstance(value, np.ndarray | list | tuple) and np.ndim(value):
        value = ArrayNode(np.array(value, np.float32 if np.dtype(dtype).kind == "b" else dtype))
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
