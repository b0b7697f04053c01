"""The listed synapses that one rank holds: those onto its own post neurons."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from petapy.connections.wiring import SynapseList
from petapy.ir.fields import Field, View
from petapy.ir.listed import MOST_TARGETS, Projection, Rows, SpikeLists
from petapy.ir.rows import RowContents, RowIndex, sorting
from petapy.ir.visiting import Fan
from petapy.parallel.team import Team

_SHARD_SYNAPSES = 2**26
# The arrays of a piece stay in the cache.
_PIECE_SYNAPSES = 2**17


@dataclass(eq=False)
class Shard:
    """The synapses onto some of this rank's post neurons. Delay number d of the rows is delays[d] steps."""

    neurons: range
    rows: Rows
    delays: range
    count: int
    # Of the pairs of neurons. The sum over all shards does not depend on how they are cut.
    fingerprint: int = 0
    occupied: tuple[range, ...] = ()

    @classmethod
    def holding(
        cls, name: str, neurons: range, held: RowContents, fingerprint: int = 0
    ) -> tuple["Shard", dict[View, np.ndarray]]:
        """A new one, and what must be written into its rows."""
        (directory, runs), targets, weights, delays = held
        rows = Rows.new(name, len(directory), len(delays), len(runs) - 1, len(targets), len(weights) == 1)
        pairs = zip(rows, (directory, runs, targets, weights), strict=True)
        shard = cls(neurons, rows, delays, len(targets), fingerprint, held.row_index.occupied())
        return shard, {view: values for view, values in pairs if values.size}

    @classmethod
    def foreseen(
        cls, name: str, neurons: range, sources: int, delays: range, count: int, equal: bool
    ) -> "Shard":
        """An empty one, of about the size that so many synapses will need."""
        rows = Rows.new(name, sources, len(delays), min(count, sources * len(delays)), count, equal)
        return cls(neurons, rows, delays, count)

    def part_of(self, values: View) -> View:
        """From a row of this rank's post neurons."""
        return values[:, :, :, self.neurons.start : self.neurons.stop]

    def projection(self, spikes: SpikeLists, lags: range, target: View, accumulate: bool) -> Projection:
        return Projection(spikes, lags, self.rows, self.part_of(target), accumulate, self.occupied)

    @property
    def outgoing(self) -> Fan:
        return Fan(self.rows.runs, self.rows.directory, self.rows.targets)


class Piece(NamedTuple):
    """This rank's synapses from some sources, in the order of files: by source, then target, then delay.

    Neurons have their numbers in the whole layers. `read` and `write` take a view for each shard, with a value
    for each of its synapses.
    """

    context: Any
    sources: np.ndarray
    targets: np.ndarray
    delays: np.ndarray
    keys: np.ndarray
    places: list[slice]
    order: np.ndarray | slice

    def read(self, views: Sequence[View]) -> np.ndarray:
        """A view with one value stands for all."""
        parts = [np.zeros(0, views[0].dtype)]
        for view, place in zip(views, self.places, strict=True):
            if count := place.stop - place.start:
                values = self.context.read(view[:, :, :, place] if view.size > 1 else view)
                parts.append(np.broadcast_to(values.reshape(-1), count))
        return np.concatenate(parts)[self.order]

    def write(self, views: Sequence[View], values: np.ndarray) -> None:
        stored, first = np.empty_like(values), 0
        stored[self.order] = values
        for view, place in zip(views, self.places, strict=True):
            if count := place.stop - place.start:
                self.context.write(view[:, :, :, place], stored[first : first + count])
                first += count


class SynapseStore:
    """Until it is wired, its shards are empty ones of about the right size, so that memory can be foreseen."""

    def __init__(self, connection: Any) -> None:
        self.connection, self.context = connection, connection.context
        self.shape: tuple[int, int] = connection.matrix_shape
        self.is_wired = False
        self._shards: list[Shard] = []
        self._foreseen_for = -1.0

    @cached_property
    def own_neurons(self) -> np.ndarray:
        """The number in the whole layer of each of this rank's post neurons, rising."""
        return self.connection.post.extent.neurons().astype(np.int32)

    @cached_property
    def local_numbers(self) -> np.ndarray:
        """The reverse, with -1 for other ranks' neurons."""
        numbers = np.full(self.shape[1], -1, np.int32)
        numbers[self.own_neurons] = np.arange(len(self.own_neurons))
        return numbers

    def is_own(self, targets: np.ndarray) -> np.ndarray:
        return self.local_numbers[targets] >= 0

    @property
    def own_count(self) -> int:
        return math.prod(self.connection.post.extent.local[1:])

    @property
    def expected(self) -> float:
        """The synapses of this rank."""
        return self.connection.choice.expected * self.own_count / self.shape[1]

    def cuts(self, least: float = 1) -> list[range]:
        return even_cuts(self.own_count, max(least, self.expected / _SHARD_SYNAPSES))

    @property
    def shards(self) -> list[Shard]:
        if not self.is_wired and self._foreseen_for != self.expected:
            self._shards, self._foreseen_for = list(map(self._foreseen, self.cuts())), self.expected
        return self._shards

    def _foreseen(self, neurons: range) -> Shard:
        attributes, sources = self.connection.attributes, self.shape[0]
        count, delays = round(self.expected * len(neurons) / self.own_count), attributes.step_range
        equal = attributes.has_equal_weights and not self.connection.plastic
        return Shard.foreseen(self.connection.name, neurons, sources, delays, count, equal)

    @property
    def weights(self) -> list[View]:
        return [shard.rows.weights for shard in self.shards]

    def keep_each_weight(self) -> None:
        """Equal weights are stored once, until they can differ. Steps must then be planned anew."""
        for shard in self.shards if self.is_wired else ():
            if (old := shard.rows.weights).size < shard.count:
                new = Field(old.field.name, shard.rows.targets.shape).view()
                self.context.write(new, self.context.read(old))
                shard.rows = shard.rows._replace(weights=new)

    def replace_shards(self, shards: list[Shard]) -> None:
        for shard in self._shards if self.is_wired else ():
            for view in shard.rows:
                self.context.backend.release(view.field)
        self._shards, self.is_wired = shards, True
        if self.connection.plastic:
            self.keep_each_weight()

    # Reading.

    def row_index(self, shard: Shard) -> RowIndex:
        return RowIndex(
            self.context.read(shard.rows.directory)[0], self.context.read(shard.rows.runs).reshape(-1)
        )

    def speaks_for(self, team: Team) -> bool:
        """Of the ranks of a team that hold the same synapses, one does."""
        return team.place.batch == 0 if self.connection.post.extent.is_split else team.leads

    def fingerprint(self, team: Team) -> int:
        return sum(team.gather_all(self.speaks_for(team) * sum(x.fingerprint for x in self.shards))) % 2**64

    def own_row_starts(self) -> np.ndarray:
        return sum(
            (self.row_index(x).row_starts() for x in self.shards), np.zeros(self.shape[0] + 1, np.int64)
        )

    def row_starts(self, team: Team) -> np.ndarray:
        """Where each source's synapses begin in a file of the team's, and then where the last one's end."""
        return team.combine(self.own_row_starts().astype(float) * self.speaks_for(team), "sum").astype(
            np.int64
        )

    def pieces(self, row_starts: np.ndarray) -> Iterator[tuple[range, Piece]]:
        """Ranges of sources that have few synapses in a file with these rows, and this rank's part of each."""
        indices = list(map(self.row_index, self.shards))
        for sources in source_ranges(row_starts):
            parts, places = [], []
            for shard, index in zip(self.shards, indices, strict=True):
                place, pre, delays = index.synapses(sources)
                places.append(place)
                if len(pre):
                    local = self.context.read(shard.rows.targets[:, :, :, place]).reshape(-1)
                    post = self.own_neurons[shard.neurons.start :].take(local, mode="wrap")
                    parts.append(
                        SynapseList(pre, post, np.zeros((), np.float32), delays + shard.delays.start)
                    )
            own = parts[0] if len(parts) == 1 else SynapseList.joined(parts)
            keys = own.keys(self.shape[1])
            order = sorting(keys)
            yield (
                sources,
                Piece(
                    self.context,
                    own.sources[order],
                    own.targets[order],
                    own.delays[order],
                    keys[order],
                    places,
                    order,
                ),
            )

    def merged(self, team: Team, piece: Piece, values: np.ndarray) -> np.ndarray:
        """From a value for each of a piece's synapses, those of the whole team. Only its leader gets any."""
        if team.is_alone:
            return values
        if not (parts := team.gather((piece.keys, values) if self.speaks_for(team) else None)):
            return values[:0]
        keys, whole = map(np.concatenate, zip(*filter(None, parts), strict=True))
        return whole[sorting(keys)]

    def own_synapses(self) -> SynapseList:
        """All of this rank's, in the order of files."""
        pieces = (piece for _, piece in self.pieces(self.own_row_starts()))
        return SynapseList.joined(
            SynapseList(x.sources, x.targets, x.read(self.weights), x.delays) for x in pieces
        )


def even_cuts(neurons: int, least: float) -> list[range]:
    """Their number is a power of two, so that the cuts of all connections onto a layer nest."""
    parts = 2 ** math.ceil(math.log2(max(least, neurons / MOST_TARGETS, 1)))
    bounds = [neurons * part // parts for part in range(parts + 1)]
    return [range(first, end) for first, end in pairwise(bounds) if end > first]


def source_ranges(row_starts: np.ndarray) -> list[range]:
    cuts = np.searchsorted(row_starts, np.arange(0, row_starts[-1], _PIECE_SYNAPSES))
    return [range(*bounds) for bounds in pairwise(np.unique([0, *cuts, len(row_starts) - 1]).tolist())]
