"""HyPerConn and MomentumConn: weights in patches, which may learn."""

from functools import cached_property

from petapy.connections.clocks import LearningClock, UpdateClock
from petapy.connections.own_weights import FirstWeights, OwnWeights
from petapy.connections.parts import Has
from petapy.connections.rules import LearningRule
from petapy.connections.rules.hebbian import Hebbian
from petapy.connections.rules.momentum import Momentum
from petapy.connections.sums import PatchSums
from petapy.connections.weighted import WeightedConnection
from petapy.connections.writer import WeightWriter
from petapy.core.schedules import Due
from petapy.core.schema import Flag, Integer
from petapy.weights.weights import Weights

MOST_ARBORS = 10_000


class HyPerConn(WeightedConnection):
    """Weights in patches. If plastic, each changes by dWMax times pre times post."""

    writer = Has(WeightWriter)
    own_weights = Has(OwnWeights)
    sharedWeights = Flag(True, "All positions use the same patches.")
    numAxonalArbors = Integer(1, "Sets of weights, each with its own delay.", at_least=1, at_most=MOST_ARBORS)
    first_weights = Has(FirstWeights)
    clock: Has[LearningClock] = Has(UpdateClock)
    rule: Has[LearningRule] = Has(Hebbian)

    @property
    def shared(self) -> bool:
        return self.sharedWeights

    @property
    def arbors(self) -> int:
        return self.numAxonalArbors

    @property
    def weights(self) -> Weights:
        return self.own_weights.weights

    @cached_property
    def sums(self) -> PatchSums:
        return PatchSums(self)

    @property
    def plastic(self) -> bool:
        return not self.clock.is_idle

    @property
    def changes_itself(self) -> bool:
        return self.plastic

    @property
    def may_change(self) -> bool:
        return self.own_weights.may_change

    @property
    def is_saved_whole(self) -> bool:
        return self.may_change or not self.context.settings.suppressNonplasticCheckpoints

    def changes(self, due: Due) -> bool:
        return self.clock.is_due(due)

    def link(self) -> None:
        super().link()
        if self.shared and self.post.broadcastFlag:
            self.warn("weights onto a broadcast layer should have sharedWeights = false", "sharedWeights")


class MomentumConn(HyPerConn):
    """A HyPerConn whose change is blended with its last one. The decay of the weights is part of that change."""

    rule = Has(Momentum)
