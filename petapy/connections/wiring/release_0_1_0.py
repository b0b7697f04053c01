"""The synapses of a checkpoint from before wiring was drawn in blocks.

Such a checkpoint has the seed, and perhaps the weights, but never the delays. So its wiring is drawn once more,
as it was then. From there on, the run's checkpoints list the synapses.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from petapy.connections.wiring import OTHER_NEURONS, SynapseList
from petapy.connections.wiring.drawing import DELAYS, PLACES, WEIGHTS
from petapy.connections.wiring.rules import ByProbability
from petapy.core.distributions import Distribution
from petapy.errors import DataError

_AT_ONCE = 2**18


def _uniform(words: np.random.PCG64, count: int) -> np.ndarray:
    return (words.random_raw(count) >> 11) * 2.0**-53


def _random_keys(pairs: int, probability: float, words: np.random.PCG64) -> Iterator[np.ndarray]:
    log_of_absence = math.log1p(-probability) if probability < 1 else -math.inf
    count = min(_AT_ONCE, math.ceil(pairs * probability) + 1, 2**62 // pairs)
    last = -1
    while probability and last < pairs:
        with np.errstate(over="ignore"):
            skipped = np.minimum(np.log1p(-_uniform(words, count)) / log_of_absence, pairs)
        keys = last + np.cumsum(skipped.astype(np.int64) + 1)
        last = int(keys[-1])
        yield keys[keys < pairs]


def _summed(entries: SynapseList, targets: int) -> tuple[np.ndarray, np.ndarray]:
    """The entries of a repeated pair were one synapse."""
    keys, places = np.unique(entries.keys(targets), return_inverse=True)
    return keys, np.bincount(places, entries.weights, len(keys))


def earlier_synapses(connection: Any, seed: int) -> Iterator[SynapseList]:
    """In pieces, sorted by pair."""
    choice, attributes, (sources, targets) = connection.choice, connection.attributes, connection.matrix_shape
    places, weights, delays = (np.random.PCG64([seed, purpose]) for purpose in (PLACES, WEIGHTS, DELAYS))
    is_random = isinstance(choice.rule, ByProbability) and isinstance(attributes.weight, float)
    if not (is_random or choice.synapseFile) or isinstance(attributes.delay, Distribution):
        raise DataError(OTHER_NEURONS)

    def piece(keys: np.ndarray, values: np.ndarray) -> SynapseList:
        steps = np.zeros(len(keys), np.int16)
        if attributes.delayFile:
            filed, times = _summed(choice.matrix_in("delayFile"), targets)
            steps[np.searchsorted(keys, filed)] = np.rint(times / connection.context.dt)
        else:
            steps = attributes.listed_steps[
                (_uniform(delays, len(keys)) * len(attributes.listed_steps)).astype(int)
            ]
        return SynapseList(*np.divmod(keys, targets), values.astype(np.float32), steps)

    if choice.synapseFile:
        yield piece(*_summed(choice.given_synapses, targets))
        return
    for keys in _random_keys(sources * targets, choice.probability, places):
        drawn = piece(
            keys, attributes.weight + attributes.weightSpread * (2 * _uniform(weights, len(keys)) - 1)
        )
        yield drawn.where(drawn.sources != drawn.targets) if choice.rule.avoids_self else drawn
