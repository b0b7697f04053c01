"""Which neurons a SparseConn joins, with which weights and delays. Neurons are numbered as in a PVP frame."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from petapy.ir.rows import is_rising, sorting

# The arrays of a block of about this many synapses stay in the cache.
BLOCK_SYNAPSES = 2**16
OTHER_NEURONS = "the model joins other neurons than the checkpoint does"


class SynapseList(NamedTuple):
    """Delays are in steps. Weights or delays that are alike for all may be arrays without an axis."""

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    delays: np.ndarray

    def where(self, chosen: np.ndarray | slice) -> "SynapseList":
        return SynapseList(*(values[chosen] if values.ndim else values for values in self))

    def onto(self, targets: range) -> "SynapseList":
        """Of a list in the order of its targets."""
        return self.where(slice(*np.searchsorted(self.targets, [targets.start, targets.stop])))

    def keys(self, targets: int) -> np.ndarray:
        """A number for each synapse's pair of neurons, if the post layer has this many."""
        keys = self.sources.astype(np.int64)
        keys *= targets
        keys += self.targets
        return keys

    @classmethod
    def joined(cls, parts: Iterable["SynapseList"]) -> "SynapseList":
        nothing = cls(*(np.zeros(0, kind) for kind in (np.int32, np.int32, np.float32, np.int16)))
        whole = ([np.broadcast_to(x, part.sources.shape) for x in part] for part in [nothing, *parts])
        return cls(*map(np.concatenate, zip(*whole, strict=True)))


# Given some post neurons, it yields their synapses. Those of one source come in the order of their targets.
Wiring = Callable[[range], Iterator[SynapseList]]


def wiring_of(synapses: SynapseList) -> Wiring:
    if not is_rising(synapses.keys(int(synapses.targets.max(initial=0)) + 1)):
        synapses = synapses.where(sorting(synapses.targets))

    def blocks(wanted: range) -> Iterator[SynapseList]:
        for first in range(0, len(synapses.targets), BLOCK_SYNAPSES):
            block = synapses.where(slice(first, first + BLOCK_SYNAPSES))
            is_wanted = (wanted.start <= block.targets) & (block.targets < wanted.stop)
            yield block if is_wanted.all() else block.where(np.flatnonzero(is_wanted))

    return blocks
