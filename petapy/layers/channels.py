"""Layers that take input through connections."""

from functools import cached_property
from typing import Any, Protocol

from petapy.core.schema import NumberList
from petapy.ir.expressions import cast, load
from petapy.ir.fields import View
from petapy.ir.ops import Op
from petapy.layers.base import Layer

CHANNELS = 5


class Sender(Protocol):
    """A connection, as its post layer sees it."""

    channelCode: int
    # True if it delivers with a map, which can be merged with the layer's update.
    adds_by_map: bool

    def deliver_ops(self, target: View, accumulate: bool) -> list[Op]: ...
    def warn(self, message: str, parameter: str = "") -> None: ...


class ReceivingLayer(Layer, abstract=True):
    """Its equation has G, the net input, and G0 to G4, the input on each channel."""

    splits_by_neuron = True

    channelIndices = NumberList((), "Channels whose coefficient in the net input is changed.", below=CHANNELS)
    channelCoefficients = NumberList(
        (), "Their coefficients. By default channel 0 has 1, and channel 1 has -1."
    )

    @cached_property
    def senders(self) -> list[Sender]:
        """The connections into this layer, which add themselves while they link."""
        return []

    @cached_property
    def coefficients(self) -> list[float]:
        if len(self.channelIndices) != len(self.channelCoefficients):
            raise self.mistake(
                "channelIndices and channelCoefficients must be equally long", "channelIndices"
            )
        changed = dict(zip(map(int, self.channelIndices), self.channelCoefficients, strict=True))
        return [changed.get(channel, default) for channel, default in enumerate([1, -1, 0, 0, 0])]

    def uses_channel(self, channel: int) -> bool:
        return self.coefficients[channel] != 0

    @cached_property
    def channels(self) -> dict[int, View]:
        """The channels that get input."""
        codes = sorted({sender.channelCode for sender in self.senders})
        return {code: self.new_field(f"GSyn{code}", scratch=True) for code in codes}

    def link(self) -> None:
        _ = self.coefficients
        super().link()

    def allocate(self) -> None:
        super().allocate()
        for sender in self.senders:
            if not self.uses_channel(sender.channelCode):
                sender.warn(f"{self.subject} ignores channel {sender.channelCode}", "channelCode")

    def receive_ops(self) -> list[Op]:
        ops, started = [], set()
        for sender in sorted(self.senders, key=lambda sender: sender.adds_by_map):
            ops += sender.deliver_ops(self.channels[sender.channelCode], sender.channelCode in started)
            started.add(sender.channelCode)
        return ops

    def operands(self, starting: bool) -> dict[str, Any]:
        received = {} if starting else {code: load(view) for code, view in self.channels.items()}
        zero = cast(0, "float32")
        inputs = {f"G{code}": received.get(code, zero) for code in range(CHANNELS)}
        net = None
        for code, value in received.items():
            if coefficient := self.coefficients[code]:
                term = value if coefficient == 1 else coefficient * value
                net = term if net is None else net + term
        return {**super().operands(starting), **inputs, "G": zero if net is None else net}
