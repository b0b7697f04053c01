"""Listed synapses in checkpoints. No rank ever holds more of them than its own and one piece."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from petapy.connections.sparse_store import Piece, SynapseStore, source_ranges
from petapy.connections.wiring import OTHER_NEURONS, SynapseList, wiring_of
from petapy.connections.wiring.matrices import NO_DELAY
from petapy.connections.wiring.release_0_1_0 import earlier_synapses
from petapy.core.context import Context
from petapy.core.state import Files, StateEntry
from petapy.errors import DataError
from petapy.io.npz import NpzReader, PiecewiseArray, npz_chunks
from petapy.ir.fields import View

# A model with more listed synapses than this leaves out the weights that follow from the seed.
MOST_ALWAYS_WRITTEN = 10**7
_RECORD = "_wiring.json"


def matrix_chunks(
    store: SynapseStore, values: Callable[[Piece], np.ndarray], dtype: DTypeLike
) -> Iterator[bytes]:
    """A value for each synapse of the rank's cell, as a file of scipy.sparse.save_npz."""
    team = store.context.ranks.cell
    starts = store.row_starts(team)

    def merged(column: Callable[[Piece], np.ndarray]) -> Iterator[np.ndarray]:
        return (store.merged(team, piece, column(piece)) for _, piece in store.pieces(starts))

    count, index = int(starts[-1]), np.dtype(np.int32 if starts[-1] < 2**31 else np.int64)
    return npz_chunks(
        {
            "indices": PiecewiseArray(index, (count,), merged(lambda piece: piece.targets)),
            "indptr": PiecewiseArray.whole(starts.astype(index)),
            "format": PiecewiseArray.whole(b"csr"),
            "shape": PiecewiseArray.whole(store.shape),
            "data": PiecewiseArray(np.dtype(dtype), (count,), merged(values)),
            "_is_array": PiecewiseArray.whole(True),
        }
    )


def own_entries(store: SynapseStore, path: Path, starts: np.ndarray) -> Iterator[SynapseList]:
    """This rank's part of such a file, piece by piece. The values stand as weights."""
    with closing(NpzReader(path)) as file:
        for sources in source_ranges(starts):
            counts = np.diff(starts[sources.start : sources.stop + 1])
            targets, values = (file.take(name, int(counts.sum())) for name in ("indices", "data"))
            if ((targets < 0) | (targets >= store.shape[1])).any():
                raise DataError(OTHER_NEURONS)
            pre = np.repeat(np.arange(sources.start, sources.stop, dtype=np.int32), counts)
            yield SynapseList(pre, targets, values, NO_DELAY).where(store.is_own(targets))


def _row_starts(store: SynapseStore, path: Path) -> np.ndarray:
    with closing(NpzReader(path)) as file:
        if file.take("format").item() != b"csr" or tuple(file.take("shape")) != store.shape:
            raise DataError(OTHER_NEURONS)
        return file.take("indptr")


def stored_values(store: SynapseStore, path: Path) -> Iterator[tuple[Piece, np.ndarray]]:
    """The file must have just the synapses that this rank holds."""
    starts = _row_starts(store, path)
    for (_, piece), entries in zip(store.pieces(starts), own_entries(store, path, starts), strict=True):
        if not np.array_equal(piece.keys, entries.keys(store.shape[1])):
            raise DataError(OTHER_NEURONS)
        yield piece, entries.weights


@dataclass
class SynapseValues(StateEntry):
    """A value for each synapse. `views` gives them for each shard."""

    store: SynapseStore
    views: Callable[[], Sequence[View]]

    suffix = ".npz"

    def arrays(self, context: Context) -> Iterator[np.ndarray]:
        return map(context.read, self.views())

    def nbytes(self, context: Context) -> int:
        return sum((4 + view.dtype.itemsize) * view.size for view in self.views())

    def save(self, context: Context) -> Files:
        views = self.views()
        yield self.file_name, matrix_chunks(self.store, lambda piece: piece.read(views), views[0].dtype)

    def load(self, context: Context, path: Path, borrowing: bool) -> None:
        for piece, values in stored_values(self.store, path):
            piece.write(self.views(), values)


def is_from_0_1_0(connection: Any, folder: Path) -> bool:
    return not (folder / (connection.name + _RECORD)).exists()


@dataclass
class Provenance:
    """How a connection's synapses differ from those that its model and seed give."""

    # Of the model's synapses, and of its weights and delays.
    fingerprint: int
    attributes: str
    has_own_weights: bool = False
    # Whether only the files tell its pairs and delays.
    is_listed: bool = False


@dataclass
class SavedSynapses(StateEntry):
    """The seed, and whatever does not follow from it. The entry's own file is the seed's."""

    connection: Any

    suffix = "_seed.bin"

    @property
    def _store(self) -> SynapseStore:
        return self.connection.store

    @property
    def _writes_weights(self) -> bool:
        connection = self.connection
        if connection.has_own_weights:
            return True
        is_small = sum(x.choice.expected for x in connection.all_listed) <= MOST_ALWAYS_WRITTEN
        return is_small and not connection.context.settings.suppressNonplasticCheckpoints

    def arrays(self, context: Context) -> Iterable[np.ndarray]:
        return map(context.read, self._store.weights if self.connection.has_own_weights else ())

    def nbytes(self, context: Context) -> int:
        files = self._writes_weights + self.connection.is_listed
        return files * (8 * sum(shard.count for shard in self._store.shards) + 4 * self._store.shape[0])

    def save(self, context: Context) -> Files:
        connection, store = self.connection, self._store
        own = connection.has_own_weights, connection.is_listed
        provenance = Provenance(connection.fingerprint, connection.attributes.description, *own)
        yield self.file_name, [np.uint32(connection.wiring_seed).tobytes()]
        yield self.name + _RECORD, [json.dumps(asdict(provenance), indent=1).encode()]
        if self._writes_weights:
            yield (
                f"{self.name}_W.npz",
                matrix_chunks(store, lambda piece: piece.read(store.weights), np.float32),
            )
        if connection.is_listed:
            yield (
                f"{self.name}_delay.npz",
                matrix_chunks(store, lambda piece: piece.delays * context.dt, np.float64),
            )

    def load(self, context: Context, path: Path, borrowing: bool) -> None:
        connection = self.connection
        weights, delays, record = (
            path.with_name(self.name + end) for end in ("_W.npz", "_delay.npz", _RECORD)
        )
        if connection.seed is None:
            connection.reseed(int.from_bytes(path.read_bytes(), "little"))
        if is_from_0_1_0(connection, path.parent):
            self._migrate(weights, borrowing)
            return
        try:
            saved = Provenance(**json.loads(record.read_bytes()))
        except (ValueError, TypeError) as error:
            raise DataError(f"{record.name} is damaged: {error}") from None
        if saved.fingerprint != connection.fingerprint:
            raise DataError(OTHER_NEURONS)
        is_changed = saved.attributes != connection.attributes.description
        if saved.is_listed:
            self._take_synapses(weights, delays)
        elif saved.has_own_weights or (weights.exists() and (borrowing or not is_changed)):
            differ = self._take_weights(weights)
            connection.note_kept_weights(is_overriding=differ and not (saved.has_own_weights or borrowing))
            connection.were_weights_set |= differ or saved.has_own_weights
        elif is_changed and borrowing:
            raise DataError(
                f"it holds no weights, since they follow from its model's {saved.attributes}. Give the same"
            )
        connection.note_kept_weights(is_overriding=is_changed and saved.has_own_weights and not borrowing)

    def _take_weights(self, path: Path) -> bool:
        """Whether they differ from those that it had, on any rank."""
        store, differ, problem = self._store, False, None
        try:
            for piece, values in stored_values(store, path):
                if piece.read(store.weights).tobytes() != values.astype(np.float32).tobytes():
                    store.keep_each_weight()
                    piece.write(store.weights, values)
                    differ = True
        except (DataError, OSError) as error:
            problem = str(error)
        outcomes = store.context.ranks.everyone.gather_all((differ, problem))
        for _, problem in outcomes:
            if problem:
                raise DataError(problem)
        return any(differ for differ, _ in outcomes)

    def _take_synapses(self, weights: Path, delays: Path) -> None:
        store, allowed = self._store, self.connection.attributes.step_range
        entries, times = (
            SynapseList.joined(own_entries(store, path, _row_starts(store, path)))
            for path in (weights, delays)
        )
        steps = np.rint(times.weights / store.context.dt)
        fits = (
            len(steps) == len(entries.sources) and ((steps >= allowed.start) & (steps < allowed.stop)).all()
        )
        if not all(store.context.ranks.everyone.gather_all(fits)):
            raise DataError("its synapses have other delays than the model allows")
        self.connection.list_synapses(wiring_of(entries._replace(delays=steps.astype(np.int16))))

    def _migrate(self, weights: Path, borrowing: bool) -> None:
        connection, store = self.connection, self._store
        pieces = earlier_synapses(connection, connection.wiring_seed)
        connection.list_synapses(
            wiring_of(SynapseList.joined(x.where(store.is_own(x.targets)) for x in pieces))
        )
        if weights.exists():
            differ = self._take_weights(weights)
            connection.note_kept_weights(is_overriding=differ and not (connection.plastic or borrowing))
        elif not store.context.settings.suppressNonplasticCheckpoints:
            raise DataError(f"the model needs {weights.name}, but the checkpoint does not have it")
