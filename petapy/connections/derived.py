"""Connections that use another connection's weights."""

from collections.abc import Iterator
from functools import cached_property

from petapy.connections.base import Connection
from petapy.connections.hyper import HyPerConn
from petapy.connections.layout import FOLLOWS, FollowedLayout
from petapy.connections.parts import Has
from petapy.connections.rules import CoactivityRule
from petapy.connections.weighted import Detour, WeightedConnection, WeightSource
from petapy.connections.writer import WeightWriter
from petapy.core.schema import Flag, Integer, unread
from petapy.core.state import StateEntry
from petapy.layers.base import Layer
from petapy.weights.entries import WeightFrame
from petapy.weights.transpose import TransposedWeights
from petapy.weights.weights import Weights


class DerivedLayout(FollowedLayout):
    """The margins are tied to the original's too, so that non-shared patches line up."""

    sharedWeights = Flag(None, FOLLOWS)
    numAxonalArbors = Integer(None, FOLLOWS)

    def followed(self) -> dict[str, int]:
        return {
            **super().followed(),
            "sharedWeights": self.owner.shared,
            "numAxonalArbors": self.owner.arbors,
        }

    def link(self) -> None:
        super().link()
        owner, original = self.owner, self.owner.original
        if owner.is_transposed:
            owner.pre.published.tie(original.post.published)
            owner.post.published.tie(original.pre.published)
        else:
            owner.pre.published.tie(original.pre.published)


class DerivedConnection(WeightedConnection, abstract=True):
    """A subclass has a DerivedLayout."""

    is_transposed = False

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
    def may_change(self) -> bool:
        return self.original.may_change

    @property
    def detour(self) -> Detour | None:
        detour = self.original.detour
        return detour.reversed() if detour and self.is_transposed else detour


class CloneConn(DerivedConnection):
    """Delivers through the original's weights, between its own layers."""

    layout = Has(DerivedLayout)

    @property
    def storage(self) -> WeightSource:
        return self.original.storage

    @property
    def weights(self) -> Weights:
        return self.original.weights

    def link(self) -> None:
        super().link()
        if self.layout.updateGSynFromPostPerspective:
            self.post.published.tie(self.original.post.published)


class PlasticCloneConn(CloneConn):
    """A CloneConn whose layers also teach the original."""

    def link(self) -> None:
        super().link()
        original = self.original
        if not (isinstance(original, HyPerConn) and isinstance(original.rule, CoactivityRule)):
            message = f"originalConnName must name a HyPerConn or MomentumConn, not {original.subject}"
            raise self.mistake(message, "originalConnName")
        self.post.published.tie(original.post.published)
        if original.plastic:
            original.sums.add_teacher(self)
        elif original.rule.may_wake:
            original.sums.reserve_for(self)

    def note_learner(self, connection: Connection) -> None:
        if connection is self.original and isinstance(connection, HyPerConn):
            connection.sums.add_teacher(self)


class TransposeConn(DerivedConnection):
    """Has every synapse of the original, turned round."""

    writer = Has(WeightWriter)
    layout = Has(DerivedLayout)

    is_transposed = True

    @property
    def storage(self) -> WeightSource:
        weights, transposed = self.original.storage
        return WeightSource(weights, not transposed)

    @cached_property
    def weights(self) -> Weights:
        if not self.storage.transposed:  # turned twice, they are the stored ones, with those of the margin
            return self.storage.weights
        weights = TransposedWeights(self.original.weights, self.geometry)
        if not self.shared and self.pre.broadcastFlag and self.post.extent.is_split:
            weights.known_part = self.post.extent.block[1:]
        return weights

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        if not self.writer.is_idle and not self.context.settings.suppressNonplasticCheckpoints:
            compressed = self.writer.writeCompressedCheckpoints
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
