"""The base of all ops, the map that runs an equation, and the op that calls back into Python."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from petapy.ir.expressions import Expression, Load, Take, cast, in_order
from petapy.ir.fields import Shape, View


class Op(ABC):
    """One piece of work. Its results must not depend on threads, timing or the local batch size."""

    @abstractmethod
    def reads(self) -> list[View]: ...

    @abstractmethod
    def writes(self) -> list[View]: ...

    def rewritten(self, rewrite: Callable[[Any], list["Op"]]) -> "Op":
        """The same op, with any lists of ops that it holds passed through `rewrite`."""
        return self


# "sum" adds in float64, in a fixed order. "min" and "max" may skip NaN. These three overwrite their target.
# "any" only ever sets its int32 target to 1, where the value is true for some neuron, and never clears it.
Reduction = Literal["sum", "min", "max", "any"]


@dataclass(frozen=True, eq=False)
class Output:
    """A value and where it goes. A reduction runs over the axes on which the target has length 1."""

    target: View
    value: Expression
    reduction: Reduction | None = None


@dataclass(frozen=True, eq=False)
class Map(Op):
    """Evaluate expressions at every point of `shape`, reading all values before writing any.

    A plain output has the map's shape. What a map both reads and writes, it reads at the point that it
    writes, or at points that it does not write. All of its reductions have targets of one shape.
    """

    shape: Shape
    outputs: tuple[Output, ...]

    @cached_property
    def nodes(self) -> list[Expression]:
        return in_order(output.value for output in self.outputs)

    @cached_property
    def _views_read(self) -> tuple[View, ...]:
        return tuple(dict.fromkeys(node.view for node in self.nodes if isinstance(node, Load | Take)))

    def reads(self) -> list[View]:
        return list(self._views_read)

    def writes(self) -> list[View]:
        return [output.target for output in self.outputs]


@dataclass(frozen=True, eq=False)
class HostCall(Op):
    """Call `function(step)` between two ops, for example to exchange margins with other ranks."""

    function: Callable[[int], None]
    views: tuple[View, ...]

    def reads(self) -> list[View]:
        return list(self.views)

    def writes(self) -> list[View]:
        return list(self.views)


def assign(target: View, value: Any, *, add: bool = False) -> Map:
    """target = value, or target += value. The value is an expression, a view or a number."""
    value = cast(value, target.dtype)
    return Map(target.shape, (Output(target, Load(target) + value if add else value),))


def reduce(reduction: Reduction, target: View, value: Expression) -> Map:
    shape = np.broadcast_shapes(target.shape, value.shape)
    dtype = {"sum": np.float64, "any": np.bool_}.get(reduction, target.dtype)
    return Map(shape, (Output(target, cast(value, dtype), reduction),))


class Evolving(NamedTuple):
    """A variable that is read in one place and written in another, as in a ring."""

    before: View
    after: View


class Variables:
    """What an equation is given. It reads and assigns attributes, as if they were arrays."""

    def __init__(self, operands: dict[str, Any]) -> None:
        vars(self).update(_targets={}, _assigned={})
        for name, operand in operands.items():
            if isinstance(operand, View):
                operand = Evolving(operand, operand)
            if isinstance(operand, Evolving):
                self._targets[name] = operand.after
                operand = Load(operand.before)
            vars(self)[name] = operand

    def __getattr__(self, name: str) -> Any:
        known = ", ".join(key for key in vars(self) if not key.startswith("_"))
        raise AttributeError(f"the equation reads {name}, but its variables are {known}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._targets:
            state = ", ".join(key for key in self._targets if not key.startswith("_"))
            raise AttributeError(f"the equation assigns {name}, but its state is {state}")
        target = self._targets[name]
        vars(self)[name] = self._assigned[target] = cast(value, target.dtype)


def trace(equation: Callable[[Variables], None], **operands: Any) -> Map:
    """Run an equation once to record it. Views and `Evolving` pairs can be assigned, the rest only read."""
    variables = Variables(operands)
    equation(variables)
    outputs = tuple(Output(target, value) for target, value in variables._assigned.items())
    return Map(outputs[0].target.shape if outputs else (0, 0, 0, 0), outputs)
