"""What a connection is made of, and how a keyword declares that."""

from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter
from typing import Any, Generic, NoReturn, Self, TypeVar, overload

import numpy as np

from petapy.core.component import Part
from petapy.core.schedules import Due, PlannedOutput, Schedule
from petapy.core.schema import Param, declared
from petapy.core.state import StateEntry
from petapy.core.variation import alike_for_all
from petapy.ir.ops import Op
from petapy.weights.weights import Weights


class ConnectionPart(Part, abstract=True):
    """One job of a connection, which is its `owner`. That passes each of these calls on to its parts."""

    usual_variation = alike_for_all("all synapses of the connection share it")

    @property
    def is_idle(self) -> bool:
        """If so, it gets no calls."""
        return False

    def reserve(self) -> None:
        """In place of `link`, for an idle part that a program may wake: ask for what cannot be had later."""

    def allocate(self) -> None: ...

    def paused(self) -> None:
        """A program has switched learning off."""

    def forget(self) -> None:
        """Drop all that it has worked out from its parameters."""
        for name in [
            name for name in vars(self) if isinstance(getattr(type(self), name, None), cached_property)
        ]:
            delattr(self, name)

    def attach(self) -> None: ...

    def initialize(self) -> None: ...

    def loaded(self) -> None: ...

    def restored(self) -> None: ...

    def prepare_steps(self, due: Due, times: np.ndarray) -> None: ...

    def after_steps(self, due: Due, times: np.ndarray) -> None: ...

    def write_output(self, due: Due) -> None: ...

    def schedules(self) -> list[Schedule]:
        return []

    def planned_output(self) -> Iterator[PlannedOutput]:
        return iter(())

    def state(self) -> Iterator[StateEntry]:
        return iter(())

    def held(self) -> list[Weights]:
        return []

    def learn_ops(self, due: Due) -> list[Op]:
        return []

    def normalize_ops(self, due: Due) -> list[Op]:
        return []

    def written(self) -> dict[str, Weights]:
        """What the connection's writer puts beside the weights, by the name of its file."""
        return {}


P = TypeVar("P", bound=ConnectionPart)


class Has(Generic[P]):
    """Declares a part in the body of a keyword. A subclass may put another in its place.

    The part's parameters become the keyword's. The connection holds their values, and the part reads them
    from there, so each has one home.
    """

    def __init__(self, kind: type[P]) -> None:
        self.parameters = declared(kind)
        from_owner = {name: property(attrgetter(f"owner.{name}")) for name in self.parameters}
        self._kind = type(kind.__name__, (kind,), from_owner)

    def __set_name__(self, keyword: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, connection: None, keyword: type) -> Self: ...
    @overload
    def __get__(self, connection: object, keyword: type) -> P: ...
    def __get__(self, connection: object, keyword: type) -> Any:
        if connection is None:
            return self
        part = vars(connection)[self._name] = self._kind(connection)
        return part


def declare_parts(keyword: Any) -> None:
    """Give a new class the parameters of its parts, each where its part stands, and list it in `part_names`."""
    body = dict(vars(keyword))
    for name, value in body.items():
        if isinstance(value, Param):
            _declare_last(keyword, name, value)
        replaced = getattr(super(keyword, keyword), name, None)
        old, new = (x.parameters if isinstance(x, Has) else {} for x in (replaced, value))
        for parameter in old | new:
            if parameter not in body and new.get(parameter) is not old.get(parameter):
                _declare_last(keyword, parameter, new.get(parameter, property(_left_with_its_part)))
        if isinstance(value, Has) and name not in keyword.part_names:
            keyword.part_names = (*keyword.part_names, name)


def _declare_last(keyword: type, name: str, declaration: object) -> None:
    """Parameters are read and recorded in the order of their class's attributes."""
    if name in vars(keyword):
        delattr(keyword, name)
    setattr(keyword, name, declaration)


def _left_with_its_part(connection: object) -> NoReturn:
    raise AttributeError(f"that parameter belongs to a part that {connection!r} does not have")
