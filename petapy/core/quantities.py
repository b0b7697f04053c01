"""A parameter that varies, and what is computed from such parameters.

Equations use a quantity as they use a float. Arithmetic among parameters is done by the host, in float64. Only
where it meets a neuron's variable does it become a node: a constant, a value for each neuron, or a ring with a
value for each step. The functions at the end take plain floats too, and then give what plain Python would.
"""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from petapy.core.records import RECORD_STEPS
from petapy.errors import Location, ModelError, Problem
from petapy.ir.expressions import AdjustableConstant, Deferred, Expression, cast, load
from petapy.ir.fields import Field

T = TypeVar("T")
_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "pow": np.power,
    "mod": np.remainder,
    "floordiv": np.floor_divide,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
}
_COMPARISONS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
_UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}


class Quantity(Deferred):
    """One that is neither `in_time` nor `by_neuron` is a number that a program has set, and may set again."""

    pool: "QuantityPool"
    in_time: bool
    by_neuron: bool
    # The parameters that it follows from.
    sources: tuple[Any, ...]

    def at(self, times: Any) -> Any:
        """For one time, or for several unless it is `by_neuron`. That gives (1, y, x, feature) of the whole layer."""
        raise NotImplementedError

    @property
    def is_number(self) -> bool:
        return not (self.in_time or self.by_neuron)

    def present(self) -> Any:
        """What this rank's neurons have now."""
        values = self.at(self.pool.context.time)
        if not self.by_neuron:
            return values
        return self.extent.own_part(values)

    @property
    def extent(self) -> Any:
        return next(source for source in self.sources if source.by_neuron).layer.extent

    def as_expression(self, dtype: DTypeLike) -> Expression:
        return self.pool.node(self, np.dtype(dtype))

    def is_surely_true(self) -> bool:
        return self.is_number and bool(self)

    def astype(self, dtype: DTypeLike) -> "Quantity":
        return self.pool.formula(_converted, (self, np.dtype(dtype).type(0)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _applied(ufunc, inputs) if method == "__call__" and not options else NotImplemented

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in (np.where, np.clip) and not options:
            return _applied(function, arguments)
        return function(*(float(x) if isinstance(x, Quantity) else x for x in arguments), **options)

    def _as_plain(self, use: str, advice: str) -> Any:
        """The present value, on which the planned steps then rely."""
        if self.is_number:
            return self.pool.relied_on(self)
        source, caller = next(x for x in self.sources if not x.is_number), sys._getframe(2)
        while caller.f_back and caller.f_globals is globals():
            caller = caller.f_back
        how = "in time" if source.in_time else "from neuron to neuron"
        message = (
            f"{source.name} varies {how} ({source.location}), so {use}. {advice}, or give it a plain number"
        )
        here = Location(caller.f_code.co_filename, caller.f_lineno)
        raise ModelError(Problem(here, source.target.subject, message))

    def __bool__(self) -> bool:
        if self.is_number and not isinstance(self.example, bool | np.bool_):
            return bool(self != 0)
        return bool(self._as_plain("`if`, `min` and `max` cannot test it", "Use np.where or np.minimum"))

    def __float__(self) -> float:
        advice = "Use NumPy's functions in place of math's, and exp from petapy.plugin"
        return float(self._as_plain("it is not one number", advice))

    def __int__(self) -> int:
        return int(float(self))

    def __round__(self, digits: int | None = None) -> float:
        return round(float(self), digits)

    def __format__(self, specification: str) -> str:
        return format(float(self), specification) if specification else repr(self)

    def __hash__(self) -> int:
        return id(self)


def _converted(values: Any, like: np.generic) -> Any:
    return (np.float64(values) if type(values) in (bool, int, float) else values).astype(like.dtype)


def _applied(function: Any, operands: tuple[Any, ...], *, as_python: bool = False) -> Any:
    """With `as_python`, plain numbers give a plain number, which does not widen the arithmetic around it."""
    if any(isinstance(x, Expression) for x in operands):
        return NotImplemented
    if any(isinstance(x, np.ndarray) and x.ndim for x in operands):
        return function(*(cast(x, x.dtype) if isinstance(x, np.ndarray) else x for x in operands))
    is_plain = as_python and not any(hasattr(getattr(x, "example", x), "dtype") for x in operands)
    return next(x for x in operands if isinstance(x, Quantity)).pool.formula(function, operands, is_plain)


def _operator(function: Any, reflected: bool = False) -> Any:
    return lambda *operands: _applied(function, operands[::-1] if reflected else operands, as_python=True)


for _name, _function in (_ARITHMETIC | _COMPARISONS | _UNARY).items():
    setattr(Quantity, f"__{_name}__", _operator(_function))
for _name, _function in _ARITHMETIC.items():
    setattr(Quantity, f"__r{_name}__", _operator(_function, reflected=True))


def _on_host(function: Callable[..., Any], operands: Any) -> Any:
    with np.errstate(all="ignore"):
        return function(*(np.float64(x) if type(x) in (int, float) else x for x in operands))


class Formula(Quantity):
    def __init__(self, function: Callable[..., Any], operands: tuple[Any, ...], is_plain: bool) -> None:
        self.function, self.operands = function, operands
        varying = [x for x in operands if isinstance(x, Quantity)]
        self.pool = varying[0].pool
        self.in_time, self.by_neuron = any(x.in_time for x in varying), any(x.by_neuron for x in varying)
        self.sources = tuple({id(source): source for x in varying for source in x.sources}.values())
        examples = [getattr(x, "example", x) for x in operands]
        with np.errstate(all="ignore"):
            example = np.asarray(_on_host(function, examples) if is_plain else function(*examples))[()]
        self.example = example.item() if is_plain else example

    def at(self, times: Any) -> Any:
        values = _on_host(
            self.function, (x.at(times) if isinstance(x, Quantity) else x for x in self.operands)
        )
        return np.asarray(values, np.asarray(self.example).dtype)[()]

    def as_expression(self, dtype: DTypeLike) -> Expression:
        if not (self.in_time and self.by_neuron):
            return super().as_expression(dtype)
        # The host would have to send every neuron's value in every step.
        plain = np.float64 if np.dtype(dtype) == np.float64 else np.float32
        operands = (
            x.as_expression(plain if type(x.example) is float else np.asarray(x.example).dtype)
            if isinstance(x, Quantity)
            else x
            for x in self.operands
        )
        return cast(self.function(*operands), dtype)


@dataclass
class _Placed:
    quantity: Quantity
    node: Any


class QuantityPool:
    """The quantities that a column's planned steps use, and what those steps take for granted."""

    def __init__(self, context: Any) -> None:
        self.context = context
        # Rises whenever the planned steps have become wrong.
        self.generation = 0
        self.rings: list[tuple[Field, Callable[[np.ndarray], Any]]] = []
        self._formulas: dict[tuple[Any, ...], Formula] = {}
        self._placed: dict[tuple[int, np.dtype], _Placed] = {}
        self._relied_on: dict[int, tuple[Callable[[], Any], Any]] = {}

    def formula(self, function: Any, operands: tuple[Any, ...], is_plain: bool = False) -> Formula:
        """Each is made once, however often an equation is traced, so that it is stored once."""
        key = (function, is_plain, *(id(x) if isinstance(x, Quantity) else repr(x) for x in operands))
        if key not in self._formulas:
            self._formulas[key] = Formula(function, operands, is_plain)
        return self._formulas[key]

    def relied_on(self, quantity: Quantity, answer: Callable[[], Any] | None = None) -> Any:
        """Its present value, or the `answer` to another question about it."""
        answer = answer or quantity.present
        return self._relied_on.setdefault(id(quantity), (answer, answer()))[1]

    @property
    def plans_hold(self) -> bool:
        return all(answer() == value for answer, value in self._relied_on.values())

    def node(self, quantity: Quantity, dtype: np.dtype) -> Expression:
        if dtype not in (np.float32, np.float64):
            if quantity.is_number:  # such a constant may be part of the compiled code
                return cast(self.relied_on(quantity), dtype)
            return cast(self.node(quantity, np.dtype(np.float32 if dtype.kind == "b" else np.float64)), dtype)
        if (id(quantity), dtype) not in self._placed:
            self._placed[id(quantity), dtype] = _Placed(quantity, self._new_node(quantity, dtype))
        node = self._placed[id(quantity), dtype].node
        return node.twin() if isinstance(node, AdjustableConstant) else node

    def _new_node(self, quantity: Quantity, dtype: np.dtype) -> Expression:
        if quantity.is_number:
            return AdjustableConstant(quantity.present(), dtype)
        name = f"{quantity.sources[0].target.group.name} {quantity.sources[0].name}"
        if quantity.by_neuron:
            return load(Field(name, (1, *quantity.extent.local[1:]), dtype, contents=quantity.present).view())
        ring = Field(name, (1, 1, 1, 1), dtype, slots=RECORD_STEPS, contents=quantity.present)
        self.rings.append((ring, quantity.at))
        return load(ring.view())

    def refresh(self, changed: list[Any] | None = None) -> bool:
        """Bring the nodes up to date with these sources, or with the clock. False if that is not enough."""
        if not self.plans_hold:
            return False
        identities, is_enough = {id(source) for source in changed or ()}, True
        for placed in self._placed.values():
            quantity, node = placed.quantity, placed.node
            if not (identities.intersection(map(id, quantity.sources)) if changed else quantity.in_time):
                continue
            if isinstance(node, AdjustableConstant):
                is_enough &= node.adjust(quantity.present())
                self.context.backend.adjustments += 1
            else:
                self.context.write(node.view, quantity.present())
        return is_enough

    def forget_plans(self) -> None:
        for held in (self.rings, self._formulas, self._placed, self._relied_on):
            held.clear()
        self.generation += 1


class planned(Generic[T]):
    """A cached property for ops that use parameters. They are made anew when setting one has outdated them."""

    def __init__(self, make: Callable[[Any], T]) -> None:
        self._make, self._key = make, f"{make.__qualname__} as planned"

    def __get__(self, owner: Any, kind: type) -> T:
        if owner is None:
            return self  # type: ignore[return-value]
        generation = owner.context.quantities.generation
        if vars(owner).get(self._key, (None,))[0] != generation:
            vars(owner)[self._key] = generation, self._make(owner)
        return vars(owner)[self._key][1]


def computed(function: Callable[..., Any], *parameters: Any) -> Any:
    """NumPy code on parameters, whose result counts as a plain float. Give a function that outlives the call."""
    if any(isinstance(x, Quantity) for x in parameters):
        return next(x for x in parameters if isinstance(x, Quantity)).pool.formula(function, parameters, True)
    return float(_on_host(function, parameters))


def _exp(x: Any) -> Any:
    return math.exp(x) if isinstance(x, float) else np.exp(x)


def exp(x: Any) -> Any:
    """`math.exp` for a parameter in any form. Unlike `np.exp` of a float, it does not make an equation float64."""
    return computed(_exp, x) if isinstance(x, Quantity | int | float) else np.exp(x)


def _fading(time: Any, tau: Any) -> Any:
    return _exp(-time / tau)


def fading(time: float, tau: Any) -> Any:
    """What remains after a time with this time constant, which may be 0."""
    return computed(_fading, time, tau)


def single(value: Any) -> Any:
    """A parameter as a float32, for arithmetic that must round as PetaVision's does."""
    return value.astype(np.float32) if isinstance(value, Quantity) else np.float32(value)


def possibly(condition: Any) -> bool:
    """For leaving a term out of an equation: false only if the condition is false for all neurons, at all times."""
    return not condition.is_number or bool(condition) if isinstance(condition, Quantity) else bool(condition)


def at(value: Any, times: Any) -> Any:
    """For the host: a parameter at these times. It must be alike for all neurons."""
    return value.at(times) if isinstance(value, Quantity) else value


def present(value: Any) -> Any:
    """For the host: a parameter now, as a number or as an array that broadcasts to this rank's neurons."""
    return value.present() if isinstance(value, Quantity) else value


def samples(value: Any) -> Iterator[Any]:
    """Its values wherever a course in time turns or jumps. There are none until its files have been read."""
    if not isinstance(value, Quantity):
        yield value
    elif all(source.is_known for source in value.sources):
        times = np.concatenate([[0.0], *(source.turning_times for source in value.sources)])
        yield from map(value.at, times) if value.by_neuron else [value.at(times)]


def ever(condition: Any) -> bool:
    """For checks: whether it holds for some neuron at some time."""
    return any(map(np.any, samples(condition))) if isinstance(condition, Quantity) else bool(condition)


def ever_as_planned(condition: Any) -> bool:
    """`ever` for an equation. The steps are planned anew if other values give another answer."""
    if isinstance(condition, Quantity):
        return condition.pool.relied_on(condition, lambda: ever(condition))
    return bool(condition)


def largest(value: Any) -> float:
    """Over all neurons and times."""
    return float(max(map(np.max, samples(value))))
