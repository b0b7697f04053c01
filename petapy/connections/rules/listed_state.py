"""The variables of a spike rule on listed synapses. Every rank keeps those of the whole batch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from petapy.connections.rules.spike_rule import RuleVariable
from petapy.connections.sparse_matrix import matrix_of
from petapy.connections.sparse_saving import SynapseValues
from petapy.connections.sparse_store import Shard
from petapy.core.exact_state import frames_for
from petapy.core.quantities import present
from petapy.core.state import Frames, StateEntry, small_field
from petapy.ir.expressions import load
from petapy.ir.fields import Field, Shape, View
from petapy.ir.ops import Op, assign
from petapy.ir.visiting import Ends, Fan, ends_of, incoming_fan
from petapy.parallel.team import Spread


class Stored(NamedTuple):
    """A variable of each synapse. If it decays, `values` are those of the events at `clock_readings`."""

    values: View
    clock_readings: View | None


@dataclass
class ShardState:
    """No memory is taken for what a rule never uses."""

    variables: dict[str, Stored]
    incoming: Fan
    row_starts: View
    sent: View


class ListedState:
    """A pre neuron's variable is a ring. Lag 0 has it as the shortest delay sees it, and lag d as one d steps longer.

    A synapse's variable decays only when it is used. For that, a clock counts the time constants that have
    passed, so the decay is exact even if the time constant changes.
    """

    def __init__(self, connection: Any, variables: dict[str, RuleVariable], dtype: type) -> None:
        self._connection, self._context, self._variables = connection, connection.context, variables
        self._dtype, self._batch = dtype, self._context.settings.nbatch
        self._delays = len(connection.lags())
        layouts = {
            "pre": (connection.pre.size, self._delays + 1),
            "post": (connection.post.extent.local[1:], 1),
        }
        self._of_neurons = {
            name: self._field(x, *layouts[x.side]) for name, x in variables.items() if x.side in layouts
        }
        self.clocks = {
            name: Field(f"{connection.name} {name} clock", (1, 1, 1, 1), np.float64).view()
            for name, x in variables.items()
            if x.side == "synapse" and x.decays
        }
        self._of_shards: dict[Shard, ShardState] = {}

    def _field(self, variable: RuleVariable, size: Shape, slots: int = 1) -> Field:
        name, shape = f"{self._connection.name} {variable.name}", (self._batch, *size)
        return Field(name, shape, self._dtype, slots=slots, contents=lambda: present(variable.first))

    def of_neurons(self, name: str, lag: int = 0) -> View:
        return self._of_neurons[name].view(lag).in_a_row()

    def of_shard(self, shard: Shard) -> ShardState:
        for gone in self._of_shards.keys() - set(self._connection.store.shards):
            del self._of_shards[gone]
        if shard not in self._of_shards:
            self._of_shards[shard] = self._new_state(shard)
        return self._of_shards[shard]

    def _new_state(self, shard: Shard) -> ShardState:
        name, store, size = self._connection.name, self._connection.store, shard.rows.targets.shape[1:]

        def stored(variable: RuleVariable) -> Stored:
            readings = Field(f"{name} {variable.name} clock readings", (self._batch, *size), np.float64)
            return Stored(self._field(variable, size).view(), readings.view() if variable.decays else None)

        def ends() -> Ends:
            return ends_of(store.row_index(shard), self._context.read(shard.rows.targets).reshape(-1))

        def row_starts() -> np.ndarray:
            return store.row_index(shard).row_starts()

        return ShardState(
            {key: stored(x) for key, x in self._variables.items() if x.side == "synapse"},
            incoming_fan(name, ends, (store.shape[0], len(shard.neurons)), shard.count, len(shard.delays)),
            Field(f"{name} row starts", (1, 1, 1, store.shape[0] + 1), np.int32, contents=row_starts).view(),
            Field(f"{name} sent", (self._context.local_batch, *size)).view(),
        )

    def clock_after_step(self, name: str) -> Any:
        return load(self.clocks[name]) + self._variables[name].time_constants_in(self._context.dt)

    def decay_ops(self, side: str, lag: int = 0) -> list[Op]:
        """One step without events."""
        if side == "synapse":
            return [assign(clock, self.clock_after_step(name)) for name, clock in self.clocks.items()]
        return [
            assign(
                field.view(lag), self._variables[name].after_step(load(field.view(lag + 1)), self._context.dt)
            )
            for name, field in self._of_neurons.items()
            if self._variables[name].side == side and (self._variables[name].decays or field.slots > 1)
        ]

    def reset_neurons(self) -> None:
        for name, field in self._of_neurons.items():
            for lag in range(field.slots):
                self._context.write(field.view(lag), present(self._variables[name].first))

    def values(self, name: str) -> Any:
        """A copy: for neurons an array (batch, y, x, feature), and for synapses a matrix for each batch element."""
        context, store = self._context, self._connection.store
        if name in self._of_neurons:
            return context.read(self._of_neurons[name].view())
        copies = []
        for values, readings in (self.of_shard(shard).variables[name] for shard in store.shards):
            value = load(values)
            if readings:
                value = self._variables[name].after(value, load(self.clocks[name]) - load(readings))
            copies.append(Field(name, values.shape, values.dtype).view())
            context.run([assign(copies[-1], value)])
        return [
            matrix_of(store, [x[element : element + 1] for x in copies]) for element in range(self._batch)
        ]

    # Checkpoints.

    def neuron_entry(self, name: str) -> Frames:
        field, spread = self._of_neurons[name], replace(self._connection.post.extent.spread, by_batch=False)
        views = [field.view()]
        if self._variables[name].side == "pre":
            views, spread = list(map(field.view, range(self._delays))), Spread(by_batch=False, by_space=False)
        return frames_for(self._dtype)(f"{self._connection.name}_{name}", views, spread)

    def entries(self) -> Iterator[StateEntry]:
        yield from map(self.neuron_entry, self._of_neurons)
        for name in (name for name in self._variables if name not in self._of_neurons):
            stem, store = f"{self._connection.name}_{name}", self._connection.store
            for element in range(self._batch):
                end = f"_batchElement_{element}" if self._batch > 1 else ""
                yield SynapseValues(stem + end, store, partial(self.of_synapses, name, element))
                if name in self.clocks:
                    readings = partial(self.of_synapses, name, element, readings=True)
                    yield SynapseValues(f"{stem}_clockReadings{end}", store, readings)
            if name in self.clocks:
                yield small_field(f"{stem}_clock", self._context, self.clocks[name])

    def of_synapses(self, name: str, element: int, readings: bool = False) -> list[View]:
        stored: list[Any] = [self.of_shard(x).variables[name] for x in self._connection.store.shards]
        return [(x.clock_readings if readings else x.values)[element : element + 1] for x in stored]
