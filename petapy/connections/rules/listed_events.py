"""The part that runs a spike rule on listed synapses."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from petapy.connections.pairing import Arrivals
from petapy.connections.rules.event_learning import EventLearning
from petapy.connections.rules.listed_state import ListedState
from petapy.connections.rules.listed_step import ListedStep
from petapy.core.schedules import Due
from petapy.core.state import StateEntry
from petapy.errors import suggestion_or_choices
from petapy.ir.fields import View
from petapy.ir.ops import Op


class ListedEvents(EventLearning, abstract=True):
    def keep_arrivals(self) -> None:
        self.owner.pre.spike_history.reserve_delay(self.owner.lags()[-1])

    def own_weights(self) -> Iterator[np.ndarray]:
        return (self.context.read(shard.rows.weights) for shard in self.owner.store.shards if shard.count)

    def allocate(self) -> None:
        self.stored = ListedState(self.owner, self.variables, self.equations.state_dtype)
        self.arrivals = Arrivals(self.owner, self.owner.lags())
        self.owner.pre.spike_history.add_reader(lambda: self.owner.lags()[:1])

    @cached_property
    def time(self) -> View:
        return self.context.per_step(f"{self.owner.name} t", lambda times: times, np.float64)

    def runs(self, due: Due) -> bool:
        return self.owner.changes(due)

    def learn_ops(self, due: Due) -> list[Op]:
        step = ListedStep(self)
        if self.runs(due):
            step.update(learns=self.owner.changes(due))
        return step.ops

    def state(self) -> Iterator[StateEntry]:
        return self.stored.entries()

    def variable(self, name: str) -> Any:
        if name not in (known := list(self.variables)):
            advice = suggestion_or_choices(name, known)
            raise ValueError(f"{self.owner.subject} has no variable {name}{advice}")
        return self.stored.values(name)
