"""What a synapse does at each spike: its declaration, and its equations as they are recorded."""

import inspect
from collections.abc import Callable, Collection
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from petapy.core.quantities import computed, fading
from petapy.ir.expressions import ArrayNode, Expression, Load, cast, choosing_in, in_order, load, rewrite
from petapy.ir.fields import Field, View
from petapy.ir.ops import Evolving, trace

Side = Literal["pre", "post", "synapse"]
Event = Literal["on_pre", "on_post", "on_reward"]
EVENTS: tuple[Event, ...] = ("on_pre", "on_post", "on_reward")
# The event in which the variables of a side's neurons can change.
EVENT_OF: dict[Side, Event] = {"pre": "on_pre", "post": "on_post"}
_TABLES: dict[Side, str] = {"pre": "pre_state", "post": "post_state", "synapse": "extra_state"}
_GIVEN_VARIABLES = ("W", "sent", "spike", "reward", "pre", "post", "t", "dt", "delay")
# A decay ends below this, before it reaches subnormal numbers, which some processors are slow with.
_FADED = 1e-30


class Decaying(NamedTuple):
    """A variable that decays exponentially between events. Each item is a number or the name of a parameter."""

    tau: float | str
    towards: float | str = 0.0
    # Absent: it starts where it decays to.
    first: float | str | None = None


StateTable = dict[str, float | str | Decaying]


class SpikeRule:
    """Variables, each with its first value or its decay, and what happens to them and to the weight at events."""

    # One for each pre neuron, one for each post neuron, and one for each synapse.
    pre_state: ClassVar[StateTable] = {}
    post_state: ClassVar[StateTable] = {}
    extra_state: ClassVar[StateTable] = {}
    state_dtype: ClassVar[type] = np.float64

    def on_pre(self, s: Any) -> None:
        """A spike arrives."""

    def on_post(self, s: Any) -> None:
        """The post neuron fires."""

    def on_reward(self, s: Any) -> None:
        """The post neuron's reward is not 0."""


def check_declaration(rule: type[SpikeRule]) -> None:
    """Raise TypeError for a mistake in the body of the class."""
    taken = dict.fromkeys(_GIVEN_VARIABLES, "every rule")
    for table in _TABLES.values():
        if not isinstance(entries := getattr(rule, table), dict):
            raise TypeError(f'{table} must be a dict, as in {{"count": 0, "trace": Decaying("tau")}}')
        for name, entry in entries.items():
            if name in taken:
                raise TypeError(f"{table} cannot hold {name}: {taken[name]} uses that name already")
            taken[name] = table
            for item in entry if isinstance(entry, Decaying) else [entry]:
                if isinstance(item, str) and not hasattr(rule, item):
                    raise TypeError(
                        f"{table} gives {name} the parameter {item}, but there is no such parameter"
                    )
                if not isinstance(item, str | int | float | np.number) and (
                    item is not None or entry is None
                ):
                    raise TypeError(f"{table} needs numbers, names of parameters or Decaying, not {item!r}")
    if rule.state_dtype not in (np.float32, np.float64):
        raise TypeError("state_dtype must be np.float32 or np.float64")
    for event in EVENTS:
        if len(inspect.signature(getattr(rule, event)).parameters) != 2:
            raise TypeError(f"{rule.__name__} must define {event} as {event}(self, s)")


class RuleVariable:
    """One entry of a rule's tables. Its numbers follow the parameters."""

    def __init__(self, rule: SpikeRule, name: str, side: Side) -> None:
        self._rule, self.name, self.side = rule, name, side
        self._entry = getattr(rule, _TABLES[side])[name]
        self.decays = isinstance(self._entry, Decaying)

    def _number(self, item: float | str) -> Any:
        return getattr(self._rule, item) if isinstance(item, str) else float(item)

    @property
    def first(self) -> Any:
        if not self.decays:
            return self._number(self._entry)
        return self._number(self._entry.towards if self._entry.first is None else self._entry.first)

    @property
    def tau(self) -> Any:
        return self._number(self._entry.tau)

    def _shrunk(self, value: Any, factor: Any) -> Any:
        rest = self._number(self._entry.towards)
        distance = value if self._entry.towards == 0 else value - rest
        remaining = np.where(abs(distance) < _FADED, 0, distance * factor)
        return remaining if self._entry.towards == 0 else rest + remaining

    def after_step(self, value: Any, dt: float) -> Any:
        return self._shrunk(value, fading(dt, self.tau)) if self.decays else value

    def after(self, value: Any, time_constants: Any) -> Any:
        return cast(self._shrunk(value, np.exp(-time_constants)), value.dtype)

    def time_constants_in(self, dt: float) -> Any:
        return computed(np.divide, dt, self.tau)


def variables_of(rule: SpikeRule) -> dict[str, RuleVariable]:
    tables = _TABLES.items()
    return {name: RuleVariable(rule, name, side) for side, table in tables for name in getattr(rule, table)}


class _Neurons:
    """`s.pre` or `s.post`."""

    def __init__(self, side: str, symbol: Callable[[str], Any]) -> None:
        vars(self).update(_side=side, _symbol=symbol)

    def __getattr__(self, name: str) -> Any:
        return load(self._symbol(f"{self._side}.{name}"))

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a synapse can read s.{self._side}.{name}, but cannot change it")


class TracedRule:
    """A rule's events, recorded on symbols. A neuron's variable has a symbol such as "post.V"."""

    def __init__(self, rule: SpikeRule, dt: float) -> None:
        self._rule, self._dt, self.variables = rule, dt, variables_of(rule)
        self._symbols: dict[str, View] = {}
        self.assigned: dict[Event, dict[str, Expression]] = {event: self._traced(event) for event in EVENTS}

    def _symbol(self, name: str) -> View:
        dtype = np.float64 if name == "t" else self._rule.state_dtype
        return self._symbols.setdefault(name, Field(name, (1, 1, 1, 1), dtype).view())

    def _traced(self, event: Event) -> dict[str, Expression]:
        operands: dict[str, Any] = {"W": self._symbol("W")}
        if event == "on_pre":
            operands["sent"] = Evolving(self._symbol("W"), self._symbol("sent"))
        for name, variable in self.variables.items():
            can_change = EVENT_OF.get(variable.side, event) == event
            operands[name] = self._symbol(name) if can_change else load(self._symbol(name))
        given = ["reward", "t"] if event == "on_reward" else ["spike", "reward", "t"]
        operands |= {name: load(self._symbol(name)) for name in given}
        operands |= {side: _Neurons(side, self._symbol) for side in EVENT_OF}
        with choosing_in(self._rule.state_dtype):
            recorded = trace(getattr(self._rule, event), **operands, dt=self._dt)
        return {output.target.field.name: output.value for output in recorded.outputs}

    def needs(self, event: Event, targets: Collection[str]) -> set[str]:
        """The symbols from which an event computes these."""
        nodes = in_order(value for name, value in self.assigned[event].items() if name in targets)
        return {node.view.field.name for node in nodes if isinstance(node, Load) and self._is_symbol(node)}

    def _is_symbol(self, node: Load) -> bool:
        return self._symbols.get(node.view.field.name) == node.view

    @property
    def symbols_read(self) -> set[str]:
        return {name for event, assigned in self.assigned.items() for name in self.needs(event, assigned)}

    def names(self, side: Side) -> list[str]:
        return [name for name, variable in self.variables.items() if variable.side == side]

    def bound(self, event: Event, targets: Collection[str], meaning: Callable[[str], Any]) -> dict[str, Any]:
        """The values that an event gives to any of these, with `meaning(symbol)` in the place of each symbol."""
        wanted = {name: value for name, value in self.assigned[event].items() if name in targets}
        meanings = {name: meaning(name) for name in sorted(self.needs(event, targets))}

        def replaced(node: Expression) -> Expression:
            if isinstance(node, Load) and self._is_symbol(node):
                return cast(meanings[node.view.field.name], node.dtype)
            return node

        return dict(zip(wanted, rewrite(list(wanted.values()), replaced), strict=True))

    def mistakes(self) -> list[str]:
        """What cannot be run. A variable that a neuron's synapses share must come out the same for all."""
        found = []
        for event, assigned in self.assigned.items():
            if any(isinstance(node, ArrayNode) for node in in_order(assigned.values())):
                found.append(f"{event} uses an array, but all synapses share their parameters. Use numbers")
        for side, event in EVENT_OF.items():
            shared = {*self.names(side), "spike"}
            if side == "post":
                shared |= {"reward", "t", *(name for name in self._symbols if name.startswith("post."))}
            for name in self.names(side):
                if others := sorted(self.needs(event, [name]) - shared):
                    found.append(
                        f"{event} computes {name} from s.{others[0]}, which need not be the same for all synapses "
                        f"of a {side} neuron. Move {name} from {_TABLES[side]} to extra_state"
                    )
        return found
