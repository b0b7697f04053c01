"""The base of synapse types, petapy's own and those of plugins."""

import math
from functools import cached_property
from typing import Any

from petapy.connections.parts import Has
from petapy.connections.rules.listed_events import ListedEvents
from petapy.connections.rules.listed_step import ListedStep
from petapy.connections.rules.spike_rule import EVENTS, SpikeRule, check_declaration
from petapy.connections.sparse import SparseConn
from petapy.connections.sparse_store import Shard
from petapy.core.schedules import Due
from petapy.core.schema import Flag, Real, Reference
from petapy.errors import suggestion_or_choices
from petapy.ir.fields import View
from petapy.ir.listed import Projection
from petapy.ir.ops import Op
from petapy.layers.base import Layer


class OwnEvents(ListedEvents):
    """Runs the events that its connection's class defines. Only the weights rest while it does not learn."""

    reward = Real(0.0, "The reward in each step, which adds to that from rewardLayerName.")
    rewardLayerName = Reference(
        "", "Its activity is the reward. It has one neuron, or the size of the post layer.", to="layers"
    )

    @property
    def is_idle(self) -> bool:
        return False

    def runs(self, due: Due) -> bool:
        return True

    @property
    def equations(self) -> SpikeRule:
        return self.owner

    @cached_property
    def reward_layer(self) -> Layer | None:
        return self.owner.find("rewardLayerName", Layer) if self.rewardLayerName else None

    def link(self) -> None:
        super().link()
        layer, post = self.reward_layer, self.owner.post
        if layer and math.prod(layer.size) > 1 and layer.size != post.size:
            message = (
                f"rewardLayerName must name a layer of one neuron, or of the post layer's (ny, nx, nf) = {post.size}, "
                f"but {layer.subject} has {layer.size}"
            )
            raise self.mistake(message, "rewardLayerName")

    def check_values(self) -> None:
        super().check_values()
        traced = self.traced
        for message in traced.mistakes():
            self.report(message)
        if not (traced.assigned["on_reward"] or "reward" in traced.symbols_read):
            for name in filter(self.given, ("reward", "rewardLayerName")):
                self.warn(
                    f"{name} has no effect, since the class has no on_reward and never reads s.reward", name
                )
        for side, _, name in (
            symbol.partition(".") for symbol in sorted(traced.symbols_read) if "." in symbol
        ):
            layer = getattr(self.owner, side)
            if name not in (known := ["A", *getattr(layer, "variables", ())]):
                advice = suggestion_or_choices(name, known)
                self.report(f"it reads s.{side}.{name}, but {layer.subject} has no such variable{advice}")


class Synapse(SpikeRule, SparseConn, abstract=True):
    """A subclass declares its parameters and its state, and gives `on_pre`, `on_post` or `on_reward`.

    These assign s.W and the state, and `on_pre` also s.sent. They can read s.spike, s.reward, s.t, s.dt,
    and the variables of the two neurons, such as s.post.V.
    """

    plasticityFlag = Flag(True, "Whether the weights may change. The synapses' other variables always do.")
    rule: Has[Any] = Has(OwnEvents)

    def __init_subclass__(cls, abstract: bool = False) -> None:
        super().__init_subclass__(abstract)
        check_declaration(cls)
        if not abstract and all(getattr(cls, event) is getattr(SpikeRule, event) for event in EVENTS):
            raise TypeError(
                f"{cls.__name__} needs a method on_pre(self, s), on_post(self, s) or on_reward(self, s)"
            )

    @property
    def synapses_have_state(self) -> bool:
        return self.plastic or bool(self.extra_state)

    def variable(self, name: str) -> Any:
        """A copy of one of its variables. Every rank must ask for one of extra_state."""
        return self.rule.variable(name)

    @property
    def _shapes_spikes(self) -> bool:
        """A stand-in sends the plain weights."""
        return self.rule.owner is self and "sent" in self.rule.traced.assigned["on_pre"]

    def projection(self, shard: Shard, target: View, accumulate: bool) -> Projection:
        projection = super().projection(shard, target, accumulate)
        if not self._shapes_spikes:
            return projection
        return projection._replace(rows=shard.rows._replace(weights=self.rule.stored.of_shard(shard).sent))

    def deliver_ops(self, target: View, accumulate: bool) -> list[Op]:
        step = ListedStep(self.rule, is_sending=True)
        if self._shapes_spikes:
            step.send()
        return [*step.ops, *super().deliver_ops(target, accumulate)]
