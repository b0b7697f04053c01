"""Learning rules. A keyword takes one with `rule = Has(TheRule)`, and its clock says when that acts."""

from typing import Any

from petapy.connections.parts import ConnectionPart
from petapy.core.schedules import Due
from petapy.ir.ops import Op, trace


class LearningRule(ConnectionPart, abstract=True):
    @property
    def plasticityFlag(self) -> bool:
        """For the conditions of a rule's parameters."""
        return self.owner.plasticityFlag

    @property
    def is_idle(self) -> bool:
        return not self.owner.plastic

    @property
    def may_wake(self) -> bool:
        """Whether the model gives any of its parameters, as for learning that a program will switch on."""
        return any(map(self.given, type(self.owner).rule.parameters))

    def learn_ops(self, due: Due) -> list[Op]:
        return self.update_ops() if self.owner.changes(due) else []

    def update_ops(self) -> list[Op]:
        """One update of all the weights."""
        raise NotImplementedError


class CoactivityRule(LearningRule, abstract=True):
    """A rule that is one equation for each weight. It serves patches, shifted weights and listed synapses."""

    def change(self, s: Any) -> None:
        """Set `s.W`. `s.pre_post` is pre times post, summed over the batch and the synapses that share the weight."""
        raise NotImplementedError

    def link(self) -> None:
        self.owner.sums.add_teacher(self.owner)

    def reserve(self) -> None:
        if self.may_wake:
            self.owner.sums.reserve_for(self.owner)

    def update_ops(self) -> list[Op]:
        summing, terms = self.owner.sums.terms()
        return [*summing, *(trace(self.change, W=weights, pre_post=total) for weights, total in terms)]
