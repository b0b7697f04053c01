"""Connections whose synapses are stored as a list."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from petapy.connections.base import Connection
from petapy.connections.clocks import LearningClock
from petapy.connections.parts import Has
from petapy.connections.rules import LearningRule
from petapy.connections.rules.listed_timing import ListedSpikeTiming
from petapy.connections.sparse_files import SynapseFiles
from petapy.connections.sparse_store import SynapseStore
from petapy.connections.sparse_sums import ListedSums
from petapy.connections.sparse_wiring import Draws, Wiring, matrix_bytes, random_keys, read_matrix
from petapy.core import schema
from petapy.core.context import Context
from petapy.core.schedules import Due
from petapy.core.schema import INT32_MAX, REQUIRED, Flag, Integer, Real, off
from petapy.core.state import Files, Numbers, StateEntry
from petapy.core.variation import fixed
from petapy.ir.fields import View
from petapy.ir.ops import Op
from petapy.ir.sparse import DeliverSparse
from petapy.parallel.resources import total_host_memory

log = logging.getLogger("petapy")

_RANDOM = off("synapseFile")
_WIRES = fixed("the synapses are made from it once")
# What a synapse takes at most, while the lists are made or saved.
_BYTES_PER_SYNAPSE = 56
_MOST_SYNAPSES = 2 * 10**9
# Each has its own stream of random numbers.
_PLACES, _WEIGHTS, _DELAYS = range(3)


class SparseConn(Connection):
    """Synapses between any two neurons, drawn at random or read from a file. They can learn by STDP."""

    delay = schema.NumberList(
        (0.0,), "In time units. Of several, each synapse gets one at random.", at_least=0
    )
    plasticityFlag = Flag(False, "Whether the weights learn, by STDP.")
    clock = Has(LearningClock)
    rule: Has[LearningRule] = Has(ListedSpikeTiming)
    files = Has(SynapseFiles)
    probability = Real(
        REQUIRED,
        "That a given pre neuron reaches a given post neuron.",
        at_least=0,
        at_most=1,
        when=_RANDOM,
        varies=_WIRES,
    )
    weight = Real(REQUIRED, "The weight of each synapse, or their mean.", when=_RANDOM, varies=_WIRES)
    weightSpread = Real(
        0.0, "Weights are uniform within this distance of the mean.", at_least=0, when=_RANDOM, varies=_WIRES
    )
    selfConnections = Flag(True, "Within one layer, a neuron may reach itself.", when=_RANDOM)
    seed = Integer(
        None, "Seeds the wiring. Absent: randomSeed and the name do.", at_least=0, at_most=2**32 - 1
    )

    @property
    def plastic(self) -> bool:
        return not self.clock.is_idle

    @property
    def may_change(self) -> bool:
        return self.plastic

    def changes(self, due: Due) -> bool:
        return self.clock.is_due(due)

    @cached_property
    def sums(self) -> ListedSums:
        return ListedSums(self)

    @cached_property
    def matrix_shape(self) -> tuple[int, int]:
        return math.prod(self.pre.size), math.prod(self.post.size)

    @property
    def arbors(self) -> int:
        """Synapses with the same delay form a list of their own."""
        return len(self.delays) if self.files.delayFile else max(1, len(self.delay))

    @cached_property
    def delays(self) -> list[int]:
        return self.files.delays() if self.files.delayFile else super().delays

    def link(self) -> None:
        super().link()
        extent, (sources, targets) = self.pre.extent, self.matrix_shape
        # Any neuron may reach this rank's.
        self.pre.published.require_neighbours(
            (extent.whole[1] - extent.local[1], extent.whole[2] - extent.local[2])
        )
        if self.files.delayFile and self.given("delay"):
            raise self.mistake("give either delay or delayFile, not both", "delay")
        if max(sources, targets) >= INT32_MAX:
            raise self.mistake(f"its layers must have fewer than {INT32_MAX} neurons each")
        if not self.files.synapseFile:
            self._refuse_too_many(self.probability * sources * targets)

    def note_learner(self, connection: Connection) -> None:
        if connection is self:
            self.store.add_incoming_lists()

    def attach(self) -> None:
        super().attach()
        if self.files.synapseFile:
            self.files.read()
            self._refuse_too_many(len(self.files.keys))
            # What was planned so far, to see whether the model fits in memory, had no synapses.
            self.delays = self.files.delays() if self.files.delayFile else self.delays
            self.store.forget_lists()

    def _refuse_too_many(self, on_all_ranks: float) -> None:
        count = on_all_ranks * math.prod(self.post.extent.local[1:]) / self.matrix_shape[1]
        if count > (most := min(_MOST_SYNAPSES, total_host_memory() // _BYTES_PER_SYNAPSE)):
            raise self.mistake(
                f"it has about {count:.3g} synapses, but a process here can hold {most:.3g}. "
                "Use fewer, or split the image over more MPI ranks",
                "probability",
            )

    # The wiring.

    def _synapses(self, seed: int) -> Iterator[Wiring]:
        """All of them, in pieces. Every rank makes the same, and keeps its own."""
        draw_weights, draw_delays = Draws(seed, _WEIGHTS), Draws(seed, _DELAYS)

        def with_delays(keys: np.ndarray, weights: np.ndarray) -> Wiring:
            if self.files.delayFile:
                arbors = np.searchsorted(self.delays, self.files.steps)
            else:
                arbors = draw_delays(len(keys)) * self.arbors
            return Wiring(keys, weights.astype(np.float32), arbors.astype(np.int16))

        if self.files.synapseFile:
            yield with_delays(self.files.keys, self.files.weights)
            return
        sources, targets = self.matrix_shape
        for keys in random_keys(sources * targets, self.probability, Draws(seed, _PLACES)):
            piece = with_delays(keys, self.weight + self.weightSpread * (2 * draw_weights(len(keys)) - 1))
            excludes_self = self.pre is self.post and not self.selfConnections
            yield piece.where(keys % (targets + 1) != 0) if excludes_self else piece

    def allocate(self) -> None:
        own_seed = int(self.context.seeds.key(self.name).sum(dtype=np.uint32))
        self.store = SynapseStore(self, self._synapses, own_seed if self.seed is None else self.seed)
        super().allocate()

    @property
    def matrix(self) -> Any:
        """A copy of the weights as a SciPy sparse array, (pre neurons, post neurons). Every rank must ask."""
        return self.store.gathered(self.context.ranks.everyone)

    # The ops.

    def whole_pre(self, lag: int) -> View:
        return self.pre.published.window(lag, self.pre.size[:2], real_only=True).view

    def deliver_ops(self, target: View, accumulate: bool) -> list[Op]:
        return [
            DeliverSparse(
                source=self.whole_pre(self.lag(arbor)),
                target=target,
                synapses=synapses,
                accumulate=accumulate or arbor > 0,
            )
            for arbor, synapses in enumerate(self.store.lists.outgoing)
        ]

    def state(self) -> Iterator[StateEntry]:
        store = self.store
        # A run of 0.1.0 drew its wiring from another seed than the same model does now.
        restore = (lambda seed: store.reseed(seed.item())) if self.seed is None else None
        yield Numbers(f"{self.name}_seed", np.uint32, lambda: store.seed, restore, borrowed=True)
        if self.plastic or not self.context.settings.suppressNonplasticCheckpoints:
            yield WeightMatrix(f"{self.name}_W", store, borrowed=True)
        yield from super().state()

    def restored(self) -> None:
        super().restored()
        everyone = self.context.ranks.everyone
        if self.plastic or self.initializeFromCheckpointFlag:
            return
        if any(everyone.gather_all(self.store.has_other_weights)) and everyone.leads:
            parameter = "synapseFile" if self.files.synapseFile else "weight"
            log.warning(
                "%s: %s: it keeps the checkpoint's weights, which are not those that the model gives by %s. "
                "To take the model's, start a new run in which only the other objects "
                "come from this checkpoint, by initializeFromCheckpointDir and initializeFromCheckpointFlag",
                self.location(parameter),
                self.subject,
                parameter if self.files.synapseFile else "weight and weightSpread",
            )


@dataclass
class WeightMatrix(StateEntry):
    """The weights, as a file that `synapseFile` can name."""

    store: SynapseStore

    suffix = ".npz"

    def arrays(self, context: Context) -> Iterator[np.ndarray]:
        return (context.read(view) for synapses in self.store.lists.outgoing for view in synapses)

    def save(self, context: Context) -> Files:
        yield self.file_name, [matrix_bytes(self.store.gathered(context.ranks.cell))]

    def load(self, context: Context, path: Path, borrowing: bool) -> None:
        self.store.take_weights(*read_matrix(path, self.store.shape))
