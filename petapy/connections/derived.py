"""Connections that use another connection's weights."""

from collections.abc import Iterator
from functools import cached_property

from petapy.connections.hyper import HyPerConn
from petapy.connections.patch import Detour, PatchConnection, Storage, WeightedConnection
from petapy.connections.written import WrittenConnection
from petapy.layers.base import Layer
from petapy.model.state import StateEntry
from petapy.params.schema import REQUIRED, Flag, Integer, Reference, unread
from petapy.weights.files import WeightFrame
from petapy.weights.geometry import PatchGeometry
from petapy.weights.transpose import TransposedWeights
from petapy.weights.weights import Weights

FOLLOWS = "Follows from the original. If given, it must agree."


class Following(PatchConnection, abstract=True):
    """Takes its geometry from an original, turned round if `is_transposed`."""

    originalConnName = Reference(REQUIRED, "The connection that this one follows.", to="connections")
    nxp = Integer(None, FOLLOWS)
    nyp = Integer(None, FOLLOWS)

    is_transposed = False

    @cached_property
    def original(self) -> PatchConnection:
        self.refuse_cycle("originalConnName")
        return self.find("originalConnName", PatchConnection, "a connection with patches")

    @cached_property
    def geometry(self) -> PatchGeometry:
        original = self.original
        counterparts = (original.post, original.pre) if self.is_transposed else (original.pre, original.post)
        for mine, theirs in zip((self.pre, self.post), counterparts, strict=True):
            if mine.size_text != theirs.size_text:
                raise self.mistake(
                    f"{mine.name} is {mine.size_text}, but must have the shape of {theirs.name}, {theirs.size_text}"
                )
        if self.is_transposed:
            return self.placed(original.geometry.transposed())
        model = original.geometry
        return self.placed(PatchGeometry(model.pre_shape, model.post_shape, model.nxp, model.nyp))

    def followed(self) -> dict[str, int]:
        """The parameters that come from the original."""
        return {"nxp": self.geometry.nxp, "nyp": self.geometry.nyp}

    def link(self) -> None:
        super().link()
        for parameter, value in self.followed().items():
            if getattr(self, parameter) not in (None, value):
                self.report(
                    f"{parameter} must be {int(value)}, as the original implies, or be left out", parameter
                )
        self.tie_margins()

    def tie_margins(self) -> None:
        if self.is_transposed:
            self.pre.published.tie(self.original.post.published)
            self.post.published.tie(self.original.pre.published)
        else:
            self.pre.published.tie(self.original.pre.published)


class DerivedConnection(Following, WeightedConnection, abstract=True):
    sharedWeights = Flag(None, FOLLOWS)
    numAxonalArbors = Integer(None, FOLLOWS)

    @cached_property
    def original(self) -> WeightedConnection:
        self.refuse_cycle("originalConnName")
        return self.find("originalConnName", WeightedConnection, "a connection with weights")

    @property
    def shared(self) -> bool:
        return self.original.shared

    @property
    def arbors(self) -> int:
        return self.original.arbors

    @property
    def detour(self) -> Detour | None:
        detour = self.original.detour
        return detour.reversed() if detour and self.is_transposed else detour

    def followed(self) -> dict[str, int]:
        return {**super().followed(), "sharedWeights": self.shared, "numAxonalArbors": self.arbors}


class CloneConn(DerivedConnection):
    """Delivers through the original's weights, between its own layers."""

    @property
    def storage(self) -> Storage:
        return self.original.storage

    @property
    def weights(self) -> Weights:
        return self.original.weights

    def link(self) -> None:
        super().link()
        if self.updateGSynFromPostPerspective:
            self.post.published.tie(self.original.post.published)


class PlasticCloneConn(CloneConn):
    """A CloneConn whose layers also teach the original."""

    def link(self) -> None:
        super().link()
        original = self.find("originalConnName", HyPerConn, "a HyPerConn or MomentumConn")
        self.post.published.tie(original.post.published)
        if original.plastic:
            original.hebbian.add_teacher(self)


class TransposeConn(DerivedConnection, WrittenConnection):
    """Has every synapse of the original, turned round."""

    is_transposed = True

    @property
    def storage(self) -> Storage:
        weights, transposed, _ = self.original.storage
        return Storage(weights, not transposed, real_only=True)

    @cached_property
    def weights(self) -> Weights:
        weights = TransposedWeights(self.original.weights, self.geometry)
        if not self.shared and self.pre.broadcastFlag and self.post.extent.is_split:
            weights.known_part = self.post.extent.block[1:]
        return weights

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        if self.writeStep >= 0 and not self.column.settings.suppressNonplasticCheckpoints:
            compressed = self.writeCompressedCheckpoints
            yield WeightFrame(f"{self.name}_W", self.weights, compressed, derived=True, optional=True)


class FeedbackConn(TransposeConn):
    """A TransposeConn from the original's post layer back to its pre layer."""

    preLayerName = unread("")
    postLayerName = unread("")

    @cached_property
    def pre(self) -> Layer:
        return self.original.post

    @cached_property
    def post(self) -> Layer:
        return self.original.pre
