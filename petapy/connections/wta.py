"""The winner-take-all connection."""

from functools import cached_property

from petapy.connections.base import Connection
from petapy.ir.expressions import load
from petapy.ir.fields import View
from petapy.ir.ops import Op, assign, reduce


class WTAConn(Connection):
    """Adds the largest feature of each position, negative or not, to a layer with one feature."""

    is_pointwise = True

    def link(self) -> None:
        super().link()
        pre, post = self.pre, self.post
        if self.channelCode >= 0 and post.size != (*pre.size[:2], 1):
            raise self.mistake(
                f"{post.name} is {post.size_text}, but must be like {pre.name}, {pre.size_text}, with nf = 1"
            )

    @cached_property
    def _winners(self) -> View:
        return self.post.new_field(f"input from {self.name}", scratch=True)

    def deliver_ops(self, target: View, accumulate: bool) -> list[Op]:
        activity = load(self.pre.published.interior(self.lag()))
        return [reduce("max", self._winners, activity), assign(target, self._winners, add=accumulate)]
