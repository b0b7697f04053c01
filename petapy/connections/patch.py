"""Connections in which each pre neuron reaches a patch of post neurons."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Protocol, Self

from petapy.connections.base import Connection
from petapy.connections.stochastic import PostPerspective, PrePerspective, StochasticDelivery
from petapy.layers.activity import Window
from petapy.layers.base import Layer
from petapy.model.state import StateEntry
from petapy.params.schema import Choice, Derived, Flag, Integer
from petapy.program.delivery import Axis, Deliver, DeliverPatches, Filter
from petapy.program.fields import Field, View
from petapy.program.ops import Op, assign
from petapy.weights.geometry import PatchGeometry
from petapy.weights.weights import Weights


def _whole_post(axis: int) -> Derived:
    def size(connection: Connection) -> int:
        return connection.post.size[axis] if connection.pre.broadcastFlag else 1

    return Derived("1, or from a broadcast layer the post layer's size", size)


def placed_axes(geometry: PatchGeometry, pre: tuple[int, int], post: tuple[int, int]) -> dict[str, Axis]:
    """The y and x of an op from a view of the pre layer to one of the post layer, given their origins."""
    return {"y": geometry.y.taps.shifted(pre[0], post[0]), "x": geometry.x.taps.shifted(pre[1], post[1])}


class PatchConnection(Connection, abstract=True):
    """The geometry of patches, with or without weights."""

    nxp = Integer(_whole_post(1), "Patch width, in post neurons.", at_least=1)
    nyp = Integer(_whole_post(0), "Patch height, in post neurons.", at_least=1)
    nfp = Integer(-1, "Must be the post layer's nf. Negative means that.")
    updateGSynFromPostPerspective = Flag(False, "Changes only stochastic delivery and sparse max pooling.")

    @cached_property
    def geometry(self) -> PatchGeometry:
        pre, post = self.pre, self.post
        if pre.broadcastFlag and (self.nyp, self.nxp) != post.size[:2]:
            raise self.mistake(f"from a broadcast layer, a patch must cover all of {post.name}", "nxp")
        if post.broadcastFlag and (self.nyp, self.nxp) != (1, 1):
            raise self.mistake("onto a broadcast layer, nxp and nyp must be 1", "nxp")
        try:
            return self.placed(PatchGeometry(pre.size, post.size, self.nxp, self.nyp))
        except ValueError as error:
            raise self.mistake(str(error), "nyp" if str(error).startswith("nyp") else "nxp") from None

    def placed(self, geometry: PatchGeometry) -> PatchGeometry:
        rows, columns = self.pre.extent.block[1:]
        geometry.block = range(rows.start, rows.stop), range(columns.start, columns.stop)
        return geometry

    def link(self) -> None:
        if self.nfp >= 0 and self.nfp != self.post.nf:
            self.report(f"nfp is {self.nfp}, but must be the nf of {self.post.name}, {self.post.nf}", "nfp")
        self.pre.published.require_margin(self.geometry.margin)
        super().link()

    def allocate(self) -> None:
        self.geometry.grow_halos(self.pre.published.margin, self.post.published.margin)

    def source(self, arbor: int, *, real_only: bool = False) -> Window:
        return self.pre.published.window(self.lag(arbor), self.geometry.margin, real_only=real_only)


class Storage(NamedTuple):
    """Where a connection's weights really are."""

    weights: Weights
    transposed: bool = False
    # After any transposition, non-shared weights join only real neurons.
    real_only: bool = False


class Detour(Protocol):
    """A way from the pre layer to the post layer that the geometry of patches cannot describe."""

    def reversed(self) -> "Detour": ...
    def link(self, connection: "WeightedConnection") -> None: ...
    def deliver_ops(self, connection: "WeightedConnection", target: View, accumulate: bool) -> list[Op]: ...


class WeightedConnection(PatchConnection, abstract=True):
    """Delivery through weights. A subclass gives `storage`, `weights`, `shared` and `arbors`."""

    pvpatchAccumulateType = Choice(
        "convolve",
        "A synapse passes its weight times the activity, or all of it with a chance of activity times dt.",
        of=["convolve", "stochastic"],
    )

    @property
    def shared(self) -> bool:
        raise NotImplementedError

    @property
    def storage(self) -> Storage:
        raise NotImplementedError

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
        if self.pvpatchAccumulateType == "stochastic" and self.channelCode >= 0:
            perspective = PostPerspective if self.updateGSynFromPostPerspective else PrePerspective
            self._stochastic = perspective(self)

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        if self._stochastic:
            yield from self._stochastic.state()

    def stand_in(self, pre: Layer) -> Self:
        twin = super().stand_in(pre)
        twin._stochastic = None
        return twin

    def weighted_source(self, arbor: int) -> Window:
        """The pre neurons that have weights."""
        return self.source(arbor, real_only=self.storage.real_only and not self.shared)

    def axes(self, source: Window, target: Window) -> dict[str, Axis]:
        return placed_axes(self.geometry, source.origin, target.origin)

    @cached_property
    def filters(self) -> list[Filter]:
        filters = [self.storage.weights.filter(arbor) for arbor in range(self.arbors)]
        return [weights.reversed() for weights in filters] if self.storage.transposed else filters

    def patch_exchange_ops(self, field: Field) -> list[Op]:
        """For a field shaped like non-shared weights: fetch the patches of other ranks' pre neurons."""
        ny, nx, nf = self.geometry.extended_shape
        by_position = field.view().reshape(self.arbors, ny, nx, nf * self.geometry.patch_size)
        return self.column.exchange_ops(by_position, self.geometry.pre_halo)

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
        total = self.column.combine_ops(part, "sum", self.column.ranks.space)
        return [*self.arbor_ops(part, False), *total, assign(target, part, add=accumulate)]

    def arbor_ops(self, target: View, accumulate: bool) -> list[Op]:
        if self._stochastic:
            return self._stochastic.ops(target, accumulate)
        post = Window(target, self.post.extent.origin)
        return [
            self.weighted_op(arbor, self.weighted_source(arbor), post, accumulate or arbor > 0)
            for arbor in range(self.arbors)
        ]

    def weighted_op(self, arbor: int, source: Window, target: Window, accumulate: bool) -> Op:
        weights, transposed, _ = self.storage
        common = {"source": source.view, "target": target.view, "accumulate": accumulate}
        common |= {"expect_sparse": self.pre.sparseLayer, **self.axes(source, target)}
        if self.shared:
            return Deliver(weights=self.filters[arbor], **common)  # type: ignore[arg-type]
        if transposed:
            common |= placed_axes(weights.geometry, target.origin, source.origin)
        owners = target if transposed else source
        return DeliverPatches(weights=weights.patches(arbor, *owners), reverse=transposed, **common)  # type: ignore[arg-type]
