"""Delivery through weights, with which each pre neuron reaches a patch of post neurons."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Protocol, Self

from petapy.connections.arbors import InterleavedArbors
from petapy.connections.base import Connection
from petapy.connections.layout import PatchLayout, placed_axes
from petapy.connections.parts import Has
from petapy.connections.stochastic import PostPerspective, PrePerspective, StochasticDelivery
from petapy.core.schema import Choice
from petapy.core.state import StateEntry
from petapy.ir.delivery import Deliver, DeliverPatches, Filter
from petapy.ir.fields import Field, View
from petapy.ir.ops import Op, assign
from petapy.layers.activity import Window
from petapy.layers.base import Layer
from petapy.weights.geometry import PatchGeometry
from petapy.weights.weights import Weights


class WeightSource(NamedTuple):
    """Where a connection's weights really are."""

    weights: Weights
    transposed: bool = False


class Detour(Protocol):
    """A way from the pre layer to the post layer that the geometry of patches cannot describe."""

    def reversed(self) -> "Detour": ...
    def link(self, connection: "WeightedConnection") -> None: ...
    def deliver_ops(self, connection: "WeightedConnection", target: View, accumulate: bool) -> list[Op]: ...


class WeightedConnection(Connection, abstract=True):
    """A subclass gives `weights`, `shared` and `arbors`, and `storage` if the weights are another's."""

    layout = Has(PatchLayout)
    pvpatchAccumulateType = Choice(
        "convolve",
        "A synapse passes its weight times the activity, or all of it with a chance of activity times dt.",
        of=["convolve", "stochastic"],
    )

    @property
    def geometry(self) -> PatchGeometry:
        return self.layout.geometry

    @property
    def shared(self) -> bool:
        raise NotImplementedError

    @property
    def may_change(self) -> bool:
        """Whether any step can change the weights that it uses."""
        raise NotImplementedError

    @property
    def storage(self) -> WeightSource:
        return WeightSource(self.weights)

    @property
    def weights(self) -> Weights:
        """The weights as this connection uses them."""
        raise NotImplementedError

    @property
    def detour(self) -> Detour | None:
        return None

    def link(self) -> None:
        super().link()
        if self.detour:
            self.detour.link(self)

    def allocate(self) -> None:
        super().allocate()
        self._stochastic: StochasticDelivery | None = None
        self._interleaved: InterleavedArbors | None = None
        if self.pvpatchAccumulateType == "stochastic" and self.channelCode >= 0:
            perspective = PostPerspective if self.layout.updateGSynFromPostPerspective else PrePerspective
            self._stochastic = perspective(self, self.geometry)

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        if self._stochastic:
            yield from self._stochastic.state()

    def stand_in(self, pre: Layer) -> Self:
        twin = super().stand_in(pre)
        twin._stochastic = twin._interleaved = None
        return twin

    def source(self, arbor: int, *, real_only: bool = False) -> Window:
        return self.pre.published.window(self.lag(arbor), self.geometry.margin, real_only=real_only)

    def weighted_source(self, arbor: int) -> Window:
        """The pre neurons that have weights. A transpose of non-shared ones has none for its margin."""
        return self.source(arbor, real_only=self.storage.transposed and not self.shared)

    @cached_property
    def filters(self) -> list[Filter]:
        filters = [self.storage.weights.filter(arbor) for arbor in range(self.arbors)]
        return [weights.reversed() for weights in filters] if self.storage.transposed else filters

    def patch_exchange_ops(self, field: Field) -> list[Op]:
        """For a field shaped like non-shared weights: fetch the patches of other ranks' pre neurons."""
        ny, nx, nf = self.geometry.extended_shape
        by_position = field.view().reshape(self.arbors, ny, nx, nf * self.geometry.patch_size)
        return self.context.exchange_ops(by_position, self.geometry.pre_halo)

    @cached_property
    def _partial_input(self) -> View:
        """What this rank's part of the pre layer sends to a broadcast layer."""
        return self.post.new_field(f"input from {self.name}", scratch=True)

    def deliver_ops(self, target: View, accumulate: bool) -> list[Op]:
        if self.detour:
            return self.detour.deliver_ops(self, target, accumulate)
        if not (self.post.broadcastFlag and self.pre.extent.is_split):
            return self.arbor_ops(target, accumulate)
        part = self._partial_input
        total = self.context.combine_ops(part, "sum", self.context.ranks.space)
        return [*self.arbor_ops(part, False), *total, assign(target, part, add=accumulate)]

    def arbor_ops(self, target: View, accumulate: bool) -> list[Op]:
        sources = [self.weighted_source(arbor) for arbor in range(self.arbors)]
        if self._stochastic:
            return self._stochastic.ops(sources, target, accumulate, *self.storage)
        post = Window(target, self.post.extent.origin)
        ops = [self.weighted_op(n, pre, post, accumulate or n > 0) for n, pre in enumerate(sources)]
        shared = [op for op in ops if isinstance(op, Deliver)]
        if not InterleavedArbors.suit(shared):
            return ops
        self._interleaved = self._interleaved or InterleavedArbors(self.name, shared)
        return self._interleaved.ops(shared)

    def weighted_op(self, arbor: int, source: Window, target: Window, accumulate: bool) -> Op:
        weights, transposed = self.storage
        common = {"source": source.view, "target": target.view, "accumulate": accumulate}
        common |= {
            "expect_sparse": self.pre.sparseLayer,
            **placed_axes(self.geometry, source.origin, target.origin),
        }
        if self.shared:
            return Deliver(weights=self.filters[arbor], **common)  # type: ignore[arg-type]
        if transposed:
            common |= placed_axes(weights.geometry, target.origin, source.origin)
        owners = target if transposed else source
        return DeliverPatches(weights=weights.patches(arbor, *owners), reverse=transposed, **common)  # type: ignore[arg-type]
