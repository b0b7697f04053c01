"""The `matrix` of a SparseConn, as a program reads and assigns it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from petapy.connections.sparse_store import Piece, SynapseStore
from petapy.connections.wiring import SynapseList, wiring_of
from petapy.connections.wiring.matrices import are_among, entries_of, partners_in, repeats
from petapy.errors import DataError
from petapy.ir.fields import View
from petapy.ir.rows import sorting


def matrix_of(store: SynapseStore, values: Sequence[View] | None = None) -> Any:
    """Of the weights, or of other values with a view for each shard."""
    from scipy import sparse

    team, views = store.context.ranks.everyone, values or store.weights
    starts = store.row_starts(team)
    targets, data = np.empty(starts[-1], np.int32), np.empty(starts[-1], views[0].dtype)
    for sources, piece in store.pieces(starts):
        for whole, own in [(targets, piece.targets), (data, piece.read(views))]:
            whole[starts[sources.start] : starts[sources.stop]] = team.broadcast(
                store.merged(team, piece, own)
            )
    if starts[-1] < 2**31:  # or SciPy would widen the targets to match
        starts = starts.astype(np.int32)
    return sparse.csr_array((data, targets, starts), shape=store.shape)


def assign_matrix(connection: Any, matrix: Any) -> None:
    from scipy import sparse

    store, everyone = connection.store, connection.context.ranks.everyone
    is_dense = not sparse.issparse(matrix)
    if is_dense and np.ndim(matrix) != 2:
        raise ValueError(
            f"{connection.subject}: matrix must have the shape (pre neurons, post neurons) = {store.shape}. "
            "To give all synapses one weight, fill the data of a copy of its matrix, and assign that"
        )
    try:
        given = entries_of(sparse.coo_array(np.asarray(matrix)) if is_dense else matrix, store.shape)
    except (DataError, TypeError, ValueError) as error:
        raise ValueError(f"{connection.subject}: {error}") from None
    if objection := connection.attributes.objection_to(given.weights.min(initial=0)):
        raise ValueError(f"{connection.subject}: {objection}")
    drawn = connection.attributes.steps(connection.wiring_seed, 0, len(given.sources))
    given = given._replace(delays=drawn)
    if not everyone.is_alone:
        given = given.where(store.is_own(given.targets))
    pieces = [piece for _, piece in store.pieces(store.own_row_starts())]
    keys = given.keys(store.shape[1])
    present_keys = np.concatenate([keys[:0], *(piece.keys for piece in pieces)])
    if (is_dense or connection.synapses_have_state) and not np.array_equal(keys, present_keys):
        given = _with_zeros(given, _without_weights(pieces), store.shape[1])
        keys = given.keys(store.shape[1])
    if all(everyone.gather_all(np.array_equal(keys, present_keys))):
        _set_weights(store, pieces, given.weights)
        connection.were_weights_set = True
        return
    given, present = SynapseList.joined([given]), _without_weights(pieces)
    counts, places = partners_in(present_keys, keys)
    for objection in filter(None, everyone.gather_all(_objection(connection, counts, repeats(keys)))):
        raise ValueError(
            f"{connection.subject}: {objection}. Change the data of a copy of its matrix, and assign that"
        )
    given.delays[counts > 0] = present.delays[places[counts > 0]]
    connection.list_synapses(wiring_of(given))


def _without_weights(pieces: list[Piece]) -> SynapseList:
    return SynapseList.joined(
        SynapseList(x.sources, x.targets, np.zeros((), np.float32), x.delays) for x in pieces
    )


def _with_zeros(given: SynapseList, present: SynapseList, targets: int) -> SynapseList:
    """A synapse that the matrix leaves out stays, with a weight of 0."""
    missing = present.where(~are_among(given.keys(targets), present.keys(targets)))
    both = SynapseList.joined([given, missing._replace(weights=np.zeros(()))])
    return both.where(sorting(both.keys(targets)))


def _objection(connection: Any, before: np.ndarray, now: np.ndarray) -> str:
    """From the number of synapses that each entry's pair had, and has."""
    if connection.synapses_have_state:
        return "its synapses have a state, so they cannot be replaced by others"
    if len(connection.attributes.step_range) > 1 and ((before > 1) & (before != now)).any():
        return "a pair has several synapses with their own delays, but the matrix has another number of entries for it"
    if connection.attributes.has_own_delays and not before.all():
        return "the matrix has a new synapse, for which the model gives no delay"
    return ""


def _set_weights(store: SynapseStore, pieces: list[Piece], weights: np.ndarray) -> None:
    store.keep_each_weight()
    first = 0
    for piece in pieces:
        piece.write(store.weights, weights[first : first + len(piece.keys)])
        first += len(piece.keys)
