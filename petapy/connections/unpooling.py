"""Upsampling that keeps the sum."""

from functools import cached_property

from petapy.connections.base import Connection
from petapy.core.schema import Derived, Integer
from petapy.ir.delivery import TapAxis
from petapy.ir.expressions import load
from petapy.ir.fields import Field, View
from petapy.ir.ops import Op, assign
from petapy.ir.pooling import SumPool, cells_inside, sliding


def _stride(axis: int) -> Derived:
    return Derived("the stride", lambda owner: max(1, owner.post.size[axis] // owner.pre.size[axis]))


class AverageUnpoolingConn(Connection):
    """Spreads each pre neuron evenly over a window of the post layer, which begins at its own position.

    The stride is the ratio of the layers' sizes. Overlaps add, and a window that the edge cuts short
    divides by the cells that remain.
    """

    nxp = Integer(_stride(1), "Window width, in post neurons.", at_least=1)
    nyp = Integer(_stride(0), "Window height, in post neurons.", at_least=1)

    @cached_property
    def windows(self) -> list[TapAxis]:
        """Along y and x, from the post layer to the pre layer."""
        pre, post = self.pre, self.post
        if pre.nf != post.nf or post.size[0] % pre.size[0] or post.size[1] % pre.size[1]:
            raise self.mistake(
                f"{post.name} is {post.size_text}, but needs the nf of {pre.name}, {pre.size_text}, "
                "and whole multiples of its nx and ny"
            )
        for name, size, length in [("nyp", self.nyp, post.size[0]), ("nxp", self.nxp, post.size[1])]:
            if size > length:
                raise self.mistake(f"{name} is {size}, but {post.name} has only {length} that way", name)
        return [
            sliding(size, post.size[axis] // pre.size[axis]) for axis, size in enumerate([self.nyp, self.nxp])
        ]

    @property
    def reach(self) -> tuple[int, int]:
        """From how many pre neurons away a window can reach into another's place."""
        y, x = ((axis.taps - 1) // axis.target_step for axis in self.windows)
        return y, x

    def link(self) -> None:
        super().link()
        self.pre.published.require_neighbours(self.reach)

    def deliver_ops(self, target: View, accumulate: bool) -> list[Op]:
        source, origin = self.pre.published.window(self.lag(), self.reach, real_only=True)
        y, x = (axis.shifted(0, start) for axis, start in zip(self.windows, origin, strict=True))
        cells = cells_inside(y, x, self.post.extent.whole, source.shape)
        shares = Field(f"{self.name} shares", source.shape, scratch=True).view()
        y, x = (
            axis.shifted(start, 0).reversed()
            for axis, start in zip((y, x), self.post.extent.origin, strict=True)
        )
        spread = SumPool(source=shares, target=target, y=y, x=x, accumulate=accumulate)
        return [assign(shares, load(source) / cells), spread]
