"""The listed synapses that one rank holds: those onto its own post neurons."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from petapy.connections.sparse_wiring import Wiring, as_matrix
from petapy.errors import DataError
from petapy.ir.sparse import Incoming, Outgoing
from petapy.parallel.team import Team


class Lists(NamedTuple):
    """One of each for every arbor. Only a connection that learns has incoming lists."""

    outgoing: list[Outgoing]
    incoming: list[Incoming]


class SynapseStore:
    """`wiring(seed)` gives all synapses of the connection. It is called when they are first needed."""

    def __init__(self, connection: Any, wiring: Callable[[int], Iterable[Wiring]], seed: int) -> None:
        self.connection, self.context, self._wiring, self.seed = connection, connection.context, wiring, seed
        self.shape = math.prod(connection.pre.size), math.prod(connection.post.size)
        # Whether a checkpoint has replaced the weights of the wiring by different ones.
        self.has_other_weights = False

    def reseed(self, seed: int) -> None:
        if seed != self.seed:
            self.seed = seed
            self.forget_lists()

    def forget_lists(self) -> None:
        vars(self).pop("lists", None)

    @cached_property
    def _own_neurons(self) -> np.ndarray:
        """The number in the whole layer of each of this rank's post neurons."""
        return (self.connection.post.extent.indices()[0].reshape(-1) % self.shape[1]).astype(np.int32)

    @cached_property
    def _local_numbers(self) -> np.ndarray:
        """The reverse, with -1 for other ranks' neurons."""
        numbers = np.full(self.shape[1], -1, np.int32)
        numbers[self._own_neurons] = np.arange(len(self._own_neurons))
        return numbers

    def _is_own(self, keys: np.ndarray) -> np.ndarray:
        return self._local_numbers[keys % self.shape[1]] >= 0

    @cached_property
    def lists(self) -> Lists:
        own = Wiring.joined(piece.where(self._is_own(piece.keys)) for piece in self._wiring(self.seed))
        connection, lists = self.connection, Lists([], [])
        for arbor in range(connection.arbors):
            keys, weights, _ = own.where(own.arbors == arbor) if connection.arbors > 1 else own
            sources, targets = keys // self.shape[1], self._local_numbers[keys % self.shape[1]]
            lists.outgoing.append(Outgoing.of(connection.name, sources, targets, weights, self.shape[0]))
            if connection.plastic:
                lists.incoming.append(Incoming.of(connection.name, sources, targets, len(self._own_neurons)))
        return lists

    def add_incoming_lists(self) -> None:
        """For a connection that starts to learn between steps."""
        for synapses in self.lists.outgoing[len(self.lists.incoming) :]:
            sources, targets = self._ends(synapses)
            local, count = self._local_numbers[targets], len(self._own_neurons)
            self.lists.incoming.append(Incoming.of(self.connection.name, sources, local, count))

    def _ends(self, synapses: Outgoing) -> tuple[np.ndarray, np.ndarray]:
        """The pre and post neuron of each synapse, by their numbers in the whole layers."""
        starts, targets = (
            self.context.read(view).reshape(-1) for view in (synapses.starts, synapses.targets)
        )
        sources = np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(starts))
        return sources, self._own_neurons[targets[: len(sources)]]

    def _keys(self, synapses: Outgoing) -> np.ndarray:
        sources, targets = self._ends(synapses)
        return sources.astype(np.int64) * self.shape[1] + targets

    def gathered(self, team: Team) -> Any:
        """The present weights of a team's synapses, as a SciPy array."""
        has_own = team.place.batch == 0 if self.connection.post.extent.is_split else team.leads
        parts = []
        for synapses in self.lists.outgoing if has_own else ():
            sources, targets = self._ends(synapses)
            parts.append((sources, targets, self.context.read(synapses.weights).reshape(-1)[: len(sources)]))
        parts = [part for theirs in team.gather_all(parts) for part in theirs]
        sources, targets, weights = (
            parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        )
        return as_matrix(sources, targets, weights, self.shape)

    def take_weights(self, keys: np.ndarray, weights: np.ndarray) -> None:
        """From sorted synapses, among which those onto this rank's neurons must be just the ones it holds."""
        own_keys = [self._keys(synapses) for synapses in self.lists.outgoing]
        if not np.array_equal(np.sort(np.concatenate(own_keys)), keys[self._is_own(keys)]):
            raise DataError("the model joins other neurons than the checkpoint does")
        for synapses, wanted in zip(self.lists.outgoing, own_keys, strict=True):
            if len(wanted):
                taken, held = weights[np.searchsorted(keys, wanted)], self.context.read(synapses.weights)
                self.has_other_weights |= not np.array_equal(taken, held.reshape(-1))
                self.context.write(synapses.weights, taken)
