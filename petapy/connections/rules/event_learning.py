"""The part that runs a spike rule, whatever holds the weights, and keeps those within their bounds."""

import logging
import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from petapy.connections.clocks import PLASTIC
from petapy.connections.rules import LearningRule
from petapy.connections.rules.spike_rule import RuleVariable, SpikeRule, TracedRule, variables_of
from petapy.core.quantities import ever, planned
from petapy.core.records import Alarm
from petapy.core.schedules import Due
from petapy.core.schema import Real
from petapy.core.variation import only_when_set
from petapy.ir.expressions import cast
from petapy.ir.fields import View
from petapy.ir.ops import Output
from petapy.modelfile.document import INFINITY

log = logging.getLogger("petapy")


def lower_bound(default: float) -> Real:
    return Real(default, "No change leaves a weight below this.", when=PLASTIC, varies=_BOUND)


_BOUND = only_when_set("only the weights that change are held to it")


class EventLearning(LearningRule, abstract=True):
    minWeight = lower_bound(-INFINITY)
    maxWeight = Real(INFINITY, "No change leaves a weight above this.", when=PLASTIC, varies=_BOUND)

    # Whether these weights have learned already, or have been found within the bounds.
    _has_begun = False

    @property
    def equations(self) -> SpikeRule:
        raise NotImplementedError

    def keep_arrivals(self) -> None:
        """Learning comes after all layers have published, and must still find what was delivered."""
        raise NotImplementedError

    def own_weights(self) -> Iterable[np.ndarray]:
        """This rank's."""
        raise NotImplementedError

    @planned
    def traced(self) -> TracedRule:
        return TracedRule(self.equations, self.context.dt)

    @cached_property
    def variables(self) -> dict[str, RuleVariable]:
        return variables_of(self.equations)

    def link(self) -> None:
        self.owner.pre.published.spare_levels = 1
        self.keep_arrivals()

    def reserve(self) -> None:
        self.owner.pre.published.spare_levels = 1
        if self.may_wake:
            self.keep_arrivals()

    def check_values(self) -> None:
        if self.maxWeight < self.minWeight:
            raise self.mistake("maxWeight must not be below minWeight", "maxWeight")
        for variable in self.variables.values():
            if variable.decays and ever(variable.tau <= 0):
                raise self.mistake(f"the time constant of {variable.name} must be above 0")

    # The bounds.

    def restored(self) -> None:
        self._has_begun = self.context.step > 0 and self.owner.plastic and not self.owner.learns_from_restart

    def prepare_steps(self, due: Due, times: np.ndarray) -> None:
        """Not before the first step of learning, since a program may assign the weights until then."""
        if self._has_begun or not self.owner.changes(due):
            return
        extremes = [(-x.min(), x.max()) for x in self.own_weights() if x.size]
        own = np.max([(-np.inf, -np.inf), *extremes], axis=0)
        below_zero, highest = self.context.ranks.everyone.combine(own, "max")
        for name, weight, sign in [("minWeight", -below_zero, -1), ("maxWeight", highest, 1)]:
            if sign * weight > sign * np.float32(bound := getattr(self, name)):
                raise self.mistake(
                    f"a weight is {weight:.7g}, but {name} is {bound:.7g}{'' if self.given(name) else ' by default'}, "
                    f"so learning would cut it to that. Change {name}, or start with weights within the bounds",
                    name,
                )
        self._has_begun = True

    @cached_property
    def _outside(self) -> Alarm:
        return self.context.alarm(f"{self.owner.name} weight outside its bounds", 1, self._found_outside)

    def _found_outside(self, time: float, element: int) -> None:
        log.warning(
            "%s: %s: at t = %.15g, learning found a weight outside the range from minWeight to maxWeight, "
            "and cut it to that range. Widen the range if such weights should stand",
            self.location(),
            self.subject,
            time,
        )

    def weight_outputs(self, target: View, old: Any, new: Any) -> list[Output]:
        """A weight that changes is held to the bounds."""
        new, lowest, highest = cast(new, target.dtype), self.minWeight, self.maxWeight
        if (lowest, highest) == (-INFINITY, INFINITY):
            return [Output(target, new)]
        # A weight that overflows must not be cut to the largest float32, which would pass for a good state.
        lowest, highest = (
            bound * math.inf if abs(bound) == INFINITY else bound for bound in (lowest, highest)
        )
        changes = new != old
        return [
            Output(target, np.where(changes, np.clip(new, lowest, highest), old)),
            Output(self._outside.flags.view(), changes & ((old < lowest) | (old > highest)), "any"),
        ]
