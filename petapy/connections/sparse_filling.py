"""From wiring to shards: each is drawn and sorted by a thread of its own."""

from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import numpy as np

from petapy.connections.sparse_store import Shard, SynapseStore
from petapy.connections.wiring import Wiring
from petapy.errors import ModelError
from petapy.ir.fields import View
from petapy.ir.rows import RowSorter
from petapy.parallel.resources import available_cores

# For each synapse of a shard, while that is sorted.
_SORTING_BYTES = 20
# Below this, delivering to one layer is not worth a second thread.
LEAST_SHARED_SYNAPSES = 2**22


def wire_together(wirings: Mapping[SynapseStore, Wiring]) -> None:
    """Side by side, and the largest first, while most of the memory is free. Every rank must call this."""
    context = next(iter(wirings)).context
    threads = getattr(context.backend, "threads", 0)
    shares = _threads_by_layer(next(iter(wirings)).connection.all_listed, threads)
    jobs = [(store, cut) for store in wirings for cut in store.cuts(shares[store.connection.post])]
    sizes = {(store, cut): store.expected * len(cut) / store.own_count for store, cut in jobs}
    jobs.sort(key=sizes.__getitem__, reverse=True)
    spare = context.host_memory - sum(
        view.field.nbytes for x in wirings for shard in x.shards for view in shard.rows
    )
    workers = min(threads or available_cores(), max(1, int(spare / (1 + _SORTING_BYTES * sizes[jobs[0]]))))
    shards: dict[SynapseStore, list[Shard]] = {store: [] for store in wirings}
    pool, mistake = ThreadPoolExecutor(workers), None
    try:
        made = {pool.submit(_sorted_shard, store, wirings[store], cut): store for store, cut in jobs}
        for future in as_completed(made):
            shard, contents = future.result()
            shards[made[future]].append(shard)
            while contents:
                context.write(*contents.popitem())
    except ModelError as error:
        mistake = error.problems
    finally:
        pool.shutdown(cancel_futures=True)
    for problems in filter(None, context.ranks.everyone.gather_all(mistake)):
        raise ModelError(*problems)
    for store, own in shards.items():
        store.replace_shards(sorted(own, key=lambda shard: shard.neurons.start))


def _threads_by_layer(connections: list[Any], threads: int) -> dict[Any, float]:
    """Each post layer's share of them, by its synapses."""
    synapses: dict[Any, float] = defaultdict(float)
    for connection in connections:
        synapses[connection.post] += connection.store.expected
    total = max(1, sum(synapses.values()))
    return {layer: min(threads * own / total, own / LEAST_SHARED_SYNAPSES) for layer, own in synapses.items()}


def _sorted_shard(
    store: SynapseStore, wiring: Wiring, neurons: range
) -> tuple[Shard, dict[View, np.ndarray]]:
    """A shard, and what its rows are to hold."""
    own, share = store.own_neurons[neurons.start : neurons.stop], len(neurons) / store.own_count
    longest_delay = store.connection.attributes.step_range[-1]
    sorter = RowSorter(store.shape[0], longest_delay, round(store.expected * share))
    fingerprint, wanted = 0, range(int(own[0]), int(own[-1]) + 1)
    for block in wiring(wanted):
        if len(wanted) > len(own):
            block = block.where(store.is_own(block.targets))
        keys = block.keys(store.shape[1]) + 1
        fingerprint += int(np.dot(keys, keys))
        sorter.add(
            block.sources, store.local_numbers[block.targets] - neurons.start, block.weights, block.delays
        )
    return Shard.holding(store.connection.name, neurons, sorter.sorted(), fingerprint)
