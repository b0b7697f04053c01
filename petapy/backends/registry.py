"""The kernels of all back ends, and the rule that picks one for an op."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from petapy.errors import PetapyError
from petapy.ir.ops import Op

Lowering = TypeVar("Lowering", bound=Callable[..., Any])


@dataclass(frozen=True)
class Kernel:
    """`accepts` and `cost` look at shapes alone, never at the batch size, so the choice fixes the bits."""

    name: str
    operator: type[Op]
    backend: str
    # Turns an op into something that its back end can run; each back end says what.
    lower: Callable[..., Any]
    shapes: str
    types: tuple[str, ...]
    layouts: tuple[str, ...]
    accepts: Callable[[Any], bool]
    cost: Callable[[Any], float]


_KERNELS: list[Kernel] = []


def kernel(
    operator: type[Op],
    backend: str,
    *,
    shapes: str = "any",
    types: tuple[str, ...] = ("float32",),
    layouts: tuple[str, ...] = ("NHWC",),
    accepts: Callable[[Any], bool] = lambda op: True,
    cost: Callable[[Any], float] = lambda op: 0.0,
) -> Callable[[Lowering], Lowering]:
    """Register a function of a module in `petapy.backends.<backend>.kernels`, whose table must name it."""

    def register(lower: Lowering) -> Lowering:
        _KERNELS.append(
            Kernel(lower.__name__, operator, backend, lower, shapes, types, layouts, accepts, cost)
        )
        return lower

    return register


def _registered(backend: str, op_name: str | None) -> list[Kernel]:
    """Import the modules that the back end's table names for an op, or all of them."""
    package = f"petapy.backends.{backend}.kernels"
    for module, op_names in importlib.import_module(package).OPS_BY_MODULE.items():
        if op_name is None or op_name in op_names:
            importlib.import_module(f"{package}.{module}")
    return sorted((k for k in _KERNELS if k.backend == backend), key=lambda k: k.name)


@cache
def kernels(backend: str) -> list[Kernel]:
    return _registered(backend, None)


@cache
def _kernels_of(operator: type[Op], backend: str) -> list[Kernel]:
    return [k for k in _registered(backend, operator.__name__) if k.operator is operator]


def select(op: Op, backend: str) -> Kernel:
    """The cheapest kernel that fits. Of equals, the first by name."""
    registered = _kernels_of(type(op), backend)
    fitting = [k for k in registered if k.accepts(op)]
    if not fitting:
        arguments = ", ".join(f"{view.dtype.name}{list(view.shape)}" for view in op.reads() + op.writes())
        offered = "; ".join(f"{k.name} ({', '.join(k.types)}: {k.shapes})" for k in registered) or "none"
        raise PetapyError(f"no {backend} kernel fits {type(op).__name__}({arguments}); registered: {offered}")
    return min(fitting, key=lambda k: k.cost(op))
