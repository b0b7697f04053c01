"""Connections that join each neuron to the one in the same place."""

from typing import Any

from petapy.connections.base import Connection
from petapy.core.schema import Real
from petapy.core.variation import FREELY
from petapy.ir.expressions import load
from petapy.ir.fields import Field, View
from petapy.ir.ops import Op, assign
from petapy.layers.base import Layer


class IdentConn(Connection):
    """Adds the pre layer's activity as it is. The layers must have one shape."""

    is_pointwise = splits_by_neuron = True

    def link(self) -> None:
        super().link()
        pre, post = self.pre, self.post
        if self.channelCode >= 0 and pre.size_text != post.size_text:
            raise self.mistake(f"{pre.name} is {pre.size_text}, but {post.name} is {post.size_text}")

    def sent(self, activity: Any) -> Any:
        return activity

    def deliver_ops(self, target: View, accumulate: bool) -> list[Op]:
        sent, pre, post = (
            self.sent(load(self.pre.published.interior(self.lag()))),
            self.pre.extent,
            self.post.extent,
        )
        if pre.is_by_neuron or not post.is_by_neuron:
            return [assign(target, sent, add=accumulate)]
        whole = Field(f"sent by {self.name}", pre.local, scratch=True).view()
        own = whole.in_a_row()[:, :, :, post.share]
        return [assign(whole, sent), assign(target, own, add=accumulate)]


class RescaleConn(IdentConn):
    """Adds the pre layer's activity times a constant."""

    scale = Real(1.0, "The constant.", varies=FREELY)

    @property
    def layer_of_values(self) -> Layer:
        return self.pre

    def sent(self, activity: Any) -> Any:
        return self.scale * activity
