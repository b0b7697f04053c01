"""The kernels of all back ends, and the rule that picks one for an op."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from petapy.errors import PetapyError
from petapy.program.ops import Op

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
    """Register a function of a module in `petapy.backends.<backend>.kernels`."""

    def register(lower: Lowering) -> Lowering:
        _KERNELS.append(
            Kernel(lower.__name__, operator, backend, lower, shapes, types, layouts, accepts, cost)
        )
        return lower

    return register


@cache
def kernels(backend: str) -> list[Kernel]:
    package = importlib.import_module(f"petapy.backends.{backend}.kernels")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    return sorted((k for k in _KERNELS if k.backend == backend), key=lambda k: k.name)


def select(op: Op, backend: str) -> Kernel:
    """The cheapest kernel that fits. Of equals, the first by name."""
    registered = [k for k in kernels(backend) if k.operator is type(op)]
    fitting = [k for k in registered if k.accepts(op)]
    if not fitting:
        arguments = ", ".join(f"{view.dtype.name}{list(view.shape)}" for view in op.reads() + op.writes())
        offered = "; ".join(f"{k.name} ({', '.join(k.types)}: {k.shapes})" for k in registered) or "none"
        raise PetapyError(f"no {backend} kernel fits {type(op).__name__}({arguments}); registered: {offered}")
    return min(fitting, key=lambda k: k.cost(op))
