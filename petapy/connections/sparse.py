"""Connections whose synapses are stored as a list."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from petapy.connections.base import Connection
from petapy.connections.clocks import LearningClock
from petapy.connections.parts import Has
from petapy.connections.rules import LearningRule
from petapy.connections.rules.listed_timing import ListedSpikeTiming
from petapy.connections.sparse_bundles import Bundling
from petapy.connections.sparse_filling import wire_together
from petapy.connections.sparse_matrix import assign_matrix, matrix_of
from petapy.connections.sparse_saving import SavedSynapses
from petapy.connections.sparse_store import Shard, SynapseStore
from petapy.connections.sparse_sums import ListedSums
from petapy.connections.wiring import Wiring
from petapy.connections.wiring.attributes import SynapseAttributes
from petapy.connections.wiring.choice import WiringChoice
from petapy.core.schedules import Due
from petapy.core.schema import INT32_MAX, Flag
from petapy.core.state import StateEntry
from petapy.ir.fields import View
from petapy.ir.listed import DeliverListed, Projection, Rows
from petapy.ir.ops import Op
from petapy.parallel.resources import total_host_memory
from petapy.units import size_text


class SparseConn(Connection):
    """Synapses between any two neurons, drawn by a rule, listed, or read from a file. They can learn."""

    splits_by_neuron = True

    choice = Has(WiringChoice)
    attributes = Has(SynapseAttributes)
    plasticityFlag = Flag(False, "Whether the weights learn, by STDP.")
    clock = Has(LearningClock)
    rule: Has[LearningRule] = Has(ListedSpikeTiming)

    # Whether a program or a checkpoint has replaced the model's weights, and even its pairs.
    were_weights_set = is_listed = False
    _overrides_model = False

    @property
    def plastic(self) -> bool:
        return not self.clock.is_idle

    @property
    def may_change(self) -> bool:
        return self.plastic

    @property
    def synapses_have_state(self) -> bool:
        return self.plastic

    @property
    def has_own_weights(self) -> bool:
        return self.plastic or self.were_weights_set or self.is_listed

    def changes(self, due: Due) -> bool:
        return self.clock.is_due(due)

    @cached_property
    def sums(self) -> ListedSums:
        return ListedSums(self)

    @cached_property
    def matrix_shape(self) -> tuple[int, int]:
        return math.prod(self.pre.size), math.prod(self.post.size)

    @cached_property
    def store(self) -> SynapseStore:
        return SynapseStore(self)

    @cached_property
    def all_listed(self) -> list["SparseConn"]:
        return [x for x in self.context.components.values() if isinstance(x, SparseConn)]

    @cached_property
    def bundling(self) -> Bundling:
        first = self.all_listed[0]
        return Bundling(self.all_listed) if self is first else first.bundling

    @property
    def is_plain(self) -> bool:
        """Whether it only sends the weights that its model gives."""
        return self.rule.is_idle and not self.has_own_weights

    @property
    def adds_by_map(self) -> bool:
        return self in self.bundling.inboxes

    def lags(self, delays: range | None = None) -> range:
        """Where synapses with these delays find their spikes. By default all that the model allows."""
        delays = self.attributes.step_range if delays is None else delays
        return range(*(self.pre.lag_seen_by(self.post, steps) for steps in (delays.start, delays.stop)))

    def _shortest_lags(self) -> list[int]:
        """Those of this rank's synapses, and of the sums that a rule may take."""
        return [*(self.lags(x.delays).start for x in self.store.shards if x.count), *self.sums.shortest_lags]

    def claim_activity(self) -> None:
        self.pre.require_spikes(self.attributes.step_range[-1])

    def link(self) -> None:
        if max(self.matrix_shape) >= INT32_MAX:
            raise self.mistake(f"its layers must have fewer than {INT32_MAX} neurons each")
        super().link()
        self._refuse_too_many()

    def _refuse_too_many(self) -> None:
        """Before anything is planned for them. The engine then checks the model as a whole."""
        needed = self.store.expected * (2 if self.attributes.has_equal_weights and not self.plastic else 6)
        if needed > total_host_memory():
            raise self.mistake(
                f"it has about {self.store.expected:.3g} synapses on this rank, which need {size_text(needed)}, but "
                f"there is {size_text(total_host_memory())} of memory. Use fewer, or more MPI ranks",
                self.choice.parameter,
            )

    def allocate(self) -> None:
        own_seed = int(self.context.seeds.key(self.name).sum(dtype=np.uint32))
        self.wiring_seed = own_seed if self.choice.seed is None else self.choice.seed
        self.pre.spike_history.add_reader(self._shortest_lags)
        super().allocate()

    # The wiring.

    def initialize(self) -> None:
        if not self.store.is_wired:
            self._wire(self.all_listed)
        super().initialize()

    @staticmethod
    def _wire(connections: list["SparseConn"]) -> None:
        connections[0].bundling.forget()
        wire_together({each.store: each.choice.wiring(each.wiring_seed) for each in connections})
        for each in connections:
            each.fingerprint = each.store.fingerprint(each.context.ranks.cell)

    # Of the pairs that the model joins.
    fingerprint: int

    def reseed(self, seed: int) -> None:
        if seed != self.wiring_seed:
            self.wiring_seed = seed
            self._wire([self])

    def list_synapses(self, wiring: Wiring) -> None:
        """Replace the model's."""
        wire_together({self.store: wiring})
        self.is_listed = True

    def loaded(self) -> None:
        self.bundling.forget()
        super().loaded()

    def settle_learning(self, learns: bool) -> None:
        self.bundling.forget()
        super().settle_learning(learns)

    def note_learner(self, connection: Connection) -> None:
        if connection is self:
            self.store.keep_each_weight()

    @property
    def matrix(self) -> Any:
        """A copy of the weights as a SciPy sparse array, (pre neurons, post neurons). Assign to change them.

        Every rank must do either.
        """
        return matrix_of(self.store)

    @matrix.setter
    def matrix(self, matrix: Any) -> None:
        assign_matrix(self, matrix)
        if self.adds_by_map:
            self.bundling.forget()

    # The ops.

    @property
    def planned_rows(self) -> list[Rows]:
        """Those that steps read. If they change, steps must be planned anew."""
        return [] if self.adds_by_map else [shard.rows for shard in self.store.shards]

    def projection(self, shard: Shard, target: View, accumulate: bool) -> Projection:
        spikes = self.pre.spike_history.lists
        return shard.projection(spikes, self.lags(shard.delays), target.in_a_row(), accumulate)

    def deliver_ops(self, target: View, accumulate: bool) -> list[Op]:
        if inbox := self.bundling.inboxes.get(self):
            return inbox.deliver_ops(self, target, accumulate)
        return [
            DeliverListed(
                projections=tuple(self.projection(x, target, accumulate) for x in self.store.shards)
            )
        ]

    def state(self) -> Iterator[StateEntry]:
        yield SavedSynapses(self.name, self, borrowed=True)
        yield from super().state()

    def note_kept_weights(self, is_overriding: bool) -> None:
        self._overrides_model |= is_overriding

    def restored(self) -> None:
        super().restored()
        if self._overrides_model and not self.initializeFromCheckpointFlag:
            self.warn_in_run(
                "it keeps the checkpoint's weights, which are not those that the model now gives by "
                f"{self.attributes.description}. To take the model's, start a new run in which only the other objects "
                "come from this checkpoint, by initializeFromCheckpointDir and initializeFromCheckpointFlag",
                "synapseFile" if self.choice.synapseFile else "weight",
            )
