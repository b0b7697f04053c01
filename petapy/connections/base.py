"""What every connection has: two layers, a channel and delays."""

import copy
from functools import cached_property
from typing import ClassVar, Self

from petapy.layers.activity import MOST_DELAY_STEPS
from petapy.layers.base import Layer
from petapy.layers.channels import CHANNELS, ReceivingLayer
from petapy.model.component import Component
from petapy.model.schedules import Due
from petapy.params.schema import REQUIRED, Derived, Flag, Integer, Numbers, Reference
from petapy.program.fields import View
from petapy.program.ops import Op


def _from_name(end: int) -> Derived:
    def layer_name(connection: "Connection") -> str:
        names = connection.name.split("To")
        is_named = connection.given("preLayerName") or connection.given("postLayerName")
        return names[end] if len(names) == 2 and not is_named else ""

    return Derived("from a name like AToB", layer_name)


class Connection(Component, abstract=True):
    section = "connections"

    preLayerName = Reference(_from_name(0), "The layer that sends. In YAML also `pre`.", to="layers")
    postLayerName = Reference(_from_name(1), "The layer that receives. In YAML also `post`.", to="layers")
    channelCode = Integer(
        REQUIRED,
        "0 excites, 1 inhibits, 2 to 4 are further channels, -1 delivers nothing.",
        at_least=-1,
        below=CHANNELS,
    )
    delay = Numbers((0.0,), "In time units: one value, or one for each arbor.", at_least=0)
    receiveGpu = Flag(False, "Without effect: --backend chooses the device.")

    is_pointwise: ClassVar[bool] = False

    @cached_property
    def pre(self) -> Layer:
        return self._layer("preLayerName")

    @cached_property
    def post(self) -> Layer:
        return self._layer("postLayerName")

    def _layer(self, parameter: str) -> Layer:
        if not getattr(self, parameter):
            raise self.mistake(f"{parameter} is required, unless the connection has a name like AToB")
        return self.find(parameter, Layer)

    @property
    def arbors(self) -> int:
        return 1

    @cached_property
    def delays(self) -> list[int]:
        """For each arbor, in steps."""
        delays, dt = self.delay or (0.0,), self.column.dt
        if len(delays) not in (1, self.arbors):
            raise self.mistake(f"delay has {len(delays)} values, but there are {self.arbors} arbors", "delay")
        steps = [round(delay / dt) for delay in delays]
        if max(steps) > MOST_DELAY_STEPS:
            raise self.mistake(f"delay is {max(steps)} steps; the limit is {MOST_DELAY_STEPS}", "delay")
        if any(abs(count * dt - delay) > 1e-6 * dt for count, delay in zip(steps, delays, strict=True)):
            self.warn(
                f"delay is not a multiple of dt, and becomes {', '.join(map(str, steps))} steps", "delay"
            )
        return steps * (self.arbors // len(steps))

    def lag(self, arbor: int = 0) -> int:
        """Where an arbor finds the pre layer's activity, while the post layer receives."""
        return self.pre.lag_seen_by(self.post, self.delays[arbor])

    def link(self) -> None:
        _ = self.pre, self.post
        self.pre.published.require_delay(max(self.delays))
        if self.channelCode >= 0:
            if not isinstance(self.post, ReceivingLayer):
                raise self.mistake(
                    f"{self.post.subject} takes no input, so channelCode must be -1", "channelCode"
                )
            self.post.senders.append(self)  # type: ignore[arg-type]

    def deliver_ops(self, target: View, accumulate: bool) -> list[Op]:
        """Set `target`, a channel of the post layer, to this connection's input, or add that to it."""
        raise NotImplementedError

    def stand_in(self, pre: Layer) -> Self:
        """The same synapses from another layer of the same shape. It draws no random numbers."""
        twin = copy.copy(self)
        twin.pre = pre
        return twin

    # After the last phase, each of these is asked of all connections before the next.

    def learn_ops(self, due: Due) -> list[Op]:
        return []

    def follow_ops(self, due: Due) -> list[Op]:
        """For whatever copies weights that have just learned."""
        return []

    def normalize_ops(self, due: Due) -> list[Op]:
        """START is due if this is time 0."""
        return []
