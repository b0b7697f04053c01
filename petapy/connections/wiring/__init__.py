"""Which neurons a SparseConn joins, with which weights and delays. Neurons are numbered as in a PVP frame."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

OTHER_NEURONS = "the model joins other neurons than the checkpoint does"


def sorting(keys: np.ndarray) -> np.ndarray | slice:
    """The index that sorts them, stably. They often are sorted, and then nothing is copied."""
    return np.argsort(keys, kind="stable") if (keys[1:] < keys[:-1]).any() else slice(None)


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


# Given some post neurons, it yields at least their synapses, in the order of their targets.
Wiring = Callable[[range], Iterator[SynapseList]]


def wiring_of(synapses: SynapseList) -> Wiring:
    by_target = synapses.where(np.argsort(synapses.targets, kind="stable"))

    return lambda targets: iter([by_target.onto(targets)])
