"""The ops with which listed synapses follow a spike rule through one step."""

import math
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from petapy.connections.pairing import at_post_neurons, for_whole_batch, for_whole_layer, spikes_of
from petapy.connections.rules.spike_rule import Event, Side
from petapy.connections.sparse_store import Shard
from petapy.ir.expressions import cast, load
from petapy.ir.fields import Field, View
from petapy.ir.listed import SpikeLists
from petapy.ir.ops import Op, Output, assign
from petapy.ir.visiting import Fan, Place, Visited, VisitSynapses, spike_value
from petapy.layers.base import Layer


class _Occasion(NamedTuple):
    """An event at the synapses of a shard. Without a shard, it is at the pre neurons themselves."""

    event: Event
    # Whose neurons the spikes list.
    side: Side
    shard: Shard | None
    spikes: SpikeLists
    lags: range = range(1)
    # Without a shard: which lag of their variables' rings it changes.
    ring_lag: int = 0

    def place_of(self, side: Side) -> Place:
        return "neuron" if side == self.side else "other"


class ListedStep:
    """Collects `ops`, either for sending or for all the rest.

    Sending comes first, while the post layer receives. It changes no state, and so works out the step's decay too.
    """

    def __init__(self, rule: Any, *, is_sending: bool = False) -> None:
        self._rule, self._connection, self._context = rule, rule.owner, rule.context
        self._traced, self._state, self._is_sending = rule.traced, rule.stored, is_sending
        self._shards = [shard for shard in self._connection.store.shards if shard.count]
        self._layer_values: dict[str, View] = {}
        self.ops: list[Op] = []

    def send(self) -> None:
        lists = self._connection.pre.spike_history.lists
        for shard in self._shards:
            occasion = _Occasion("on_pre", "pre", shard, lists, self._connection.lags(shard.delays))
            sending = Output(self._state.of_shard(shard).sent, self._values(occasion, ["sent"])["sent"])
            self._visit(occasion, shard.outgoing, [sending])

    def update(self, learns: bool) -> None:
        arrivals, assigned = self._rule.arrivals, self._traced.assigned
        self.ops += [*arrivals.ops(), *self._state.decay_ops("post"), *self._state.decay_ops("synapse")]
        self.update_pre_neurons()
        changing = {*self._traced.names("synapse"), *(["W"] if learns else [])}
        for shard in self._shards:
            lags = arrivals.at(self._connection.lags(shard.delays))
            occasion = _Occasion("on_pre", "pre", shard, arrivals.lists, lags)
            self._update_synapses(occasion, shard.outgoing, changing)
        # The activity of time 0 reaches all synapses but those with a lag of 0, so these have a history of their own.
        if self._connection.lags()[:2] == range(2):
            self.update_pre_neurons(1)
        if assigned["on_post"].keys() & {*changing, *self._traced.names("post")}:
            self._follow_post_neurons("on_post", self._of_layer("post.A"), changing)
        if assigned["on_reward"].keys() & changing:
            self._reward(changing)

    def update_pre_neurons(self, later: int = 0) -> None:
        """As the synapses see them whose delay is so many steps longer than the shortest."""
        arrivals = self._rule.arrivals
        self.ops += self._state.decay_ops("pre", later)
        lags = arrivals.at(self._connection.lags()[later : later + 1])
        self._update_neurons(_Occasion("on_pre", "pre", None, arrivals.lists, lags, later))

    def _follow_post_neurons(self, event: Event, values: View, changing: Collection[str]) -> None:
        for shard in self._connection.store.shards:
            spikes = spikes_of(self._connection.name, shard.part_of(values), self.ops)
            occasion = _Occasion(event, "post", shard, spikes)
            if shard.count:
                self._update_synapses(occasion, self._state.of_shard(shard).incoming, changing)
            self._update_neurons(occasion)

    def _reward(self, changing: Collection[str]) -> None:
        """One reward for all goes through the synapses in the order in which they lie, unless it needs their delays."""
        connection, rewards, layer = self._connection, self._of_layer("reward"), self._rule.reward_layer
        reads_pre_state = self._traced.needs("on_reward", changing) & {*self._traced.names("pre")}
        if (layer and math.prod(layer.size) > 1) or (reads_pre_state and len(connection.lags()) > 1):
            self._follow_post_neurons("on_reward", rewards, changing)
            return
        rows = Field(
            f"{connection.name} rewarded rows", (rewards.shape[0], 1, 1, connection.store.shape[0])
        ).view()
        self.ops.append(assign(rows, rewards[:, :, :, :1]))
        spikes = spikes_of(connection.name, rows, self.ops)
        for shard in self._shards:
            fan = Fan(runs=self._state.of_shard(shard).row_starts, others=shard.rows.targets)
            self._update_synapses(_Occasion("on_reward", "pre", shard, spikes), fan, changing)

    def _visit(self, occasion: _Occasion, fan: Fan, outputs: list[Output]) -> None:
        outputs = [
            replace(x, value=x.value if x.reduction else cast(x.value, x.target.dtype)) for x in outputs
        ]
        if outputs:
            self.ops.append(
                VisitSynapses(
                    spikes=occasion.spikes,
                    lags=occasion.lags,
                    fan=fan,
                    outputs=tuple(outputs),
                    expect_all=occasion.event == "on_reward",
                )
            )

    def _update_neurons(self, occasion: _Occasion) -> None:
        shard, outputs = occasion.shard, []
        for name, value in self._values(occasion, self._traced.names(occasion.side)).items():
            target = self._state.of_neurons(name, occasion.ring_lag)
            outputs.append(Output(shard.part_of(target) if shard else target, value))
        self._visit(occasion, Fan(), outputs)

    def _update_synapses(self, occasion: _Occasion, fan: Fan, names: Collection[str]) -> None:
        shard = occasion.shard
        assert shard
        state, outputs = self._state.of_shard(shard), []
        for name, value in self._values(occasion, names).items():
            if name == "W":
                outputs += self._rule.weight_outputs(shard.rows.weights, self._meaning(occasion, "W"), value)
                continue
            values, readings = state.variables[name]
            outputs.append(Output(values, value))
            outputs += [Output(readings, load(self._state.clocks[name]))] if readings else []
        self._visit(occasion, fan, outputs)

    # What the symbols stand for.

    def _values(self, occasion: _Occasion, names: Collection[str]) -> dict[str, Any]:
        return self._traced.bound(occasion.event, names, partial(self._meaning, occasion))

    def _meaning(self, occasion: _Occasion, symbol: str) -> Any:
        if symbol == ("reward" if occasion.event == "on_reward" else "spike"):
            return spike_value(occasion.spikes, occasion.lags)
        if symbol == "t":
            return load(self._rule.time)
        variable = self._traced.variables.get(symbol)
        if variable and variable.side == "pre":
            return self._pre_variable(occasion, symbol)
        shard = occasion.shard
        assert shard
        if symbol == "W":
            weights = shard.rows.weights
            return Visited(weights, "synapse") if weights.size == shard.count else load(weights)
        if variable and variable.side == "synapse":
            return self._synapse_variable(shard, symbol)
        if symbol.startswith("pre."):
            return self._visited(self._of_layer(symbol), occasion.place_of("pre"))
        values = self._state.of_neurons(symbol) if variable else self._of_layer(symbol)
        value = self._visited(shard.part_of(values), occasion.place_of("post"))
        return variable.after_step(value, self._context.dt) if variable and self._is_sending else value

    def _visited(self, view: View, place: Place, delayed: bool = False) -> Any:
        own = self._context.elements
        return Visited(view[own.start : own.stop] if self._is_sending else view, place, delayed)

    def _pre_variable(self, occasion: _Occasion, name: str) -> Any:
        """A spike that arrives finds the variable as it was just before that spike."""
        shard, place = occasion.shard, occasion.place_of("pre")
        if not shard:
            return self._visited(self._state.of_neurons(name, occasion.ring_lag), place)
        is_arrival = occasion.event == "on_pre"
        lag = self._connection.lags(shard.delays).start - self._connection.lags().start + is_arrival
        value = self._visited(self._state.of_neurons(name, lag), place, delayed=len(shard.delays) > 1)
        return self._traced.variables[name].after_step(value, self._context.dt) if is_arrival else value

    def _synapse_variable(self, shard: Shard, name: str) -> Any:
        values, readings = self._state.of_shard(shard).variables[name]
        if not readings:
            return self._visited(values, "synapse")
        now = self._state.clock_after_step(name) if self._is_sending else load(self._state.clocks[name])
        passed = now - self._visited(readings, "synapse")
        return self._traced.variables[name].after(self._visited(values, "synapse"), passed)

    def _of_layer(self, symbol: str) -> View:
        """The reward or a neuron's variable, in a row."""
        if symbol not in self._layer_values:
            self._layer_values[symbol] = self._rewards() if symbol == "reward" else self._gathered(symbol)
        return self._layer_values[symbol]

    def _activity(self, layer: Layer) -> View:
        return layer.published.interior(layer.lag_seen_by(self._connection.post) if self._is_sending else 0)

    def _gathered(self, symbol: str) -> View:
        connection, (side, name) = self._connection, symbol.split(".")
        layer = getattr(connection, side)
        values = self._activity(layer) if name == "A" else layer.variables[name]
        if side == "pre":
            return for_whole_layer(connection, layer, values, self.ops)
        return for_whole_batch(connection, values, self.ops).in_a_row()

    def _rewards(self) -> View:
        connection, rule = self._connection, self._rule
        shape = (self._context.settings.nbatch, *connection.post.extent.local[1:])
        rewards, total = Field(f"{connection.name} reward", shape).view().in_a_row(), rule.reward
        if layer := rule.reward_layer:
            total = at_post_neurons(connection, layer, self._activity(layer), self.ops) + total
        self.ops.append(assign(rewards, total))
        return rewards
