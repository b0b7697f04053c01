"""Ops on synapses that are stored as a list. They take time for each active neuron, not for each synapse.

Neurons are numbered within their view: feature fastest, then x, then y.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from petapy.ir.fields import Field, View
from petapy.ir.ops import Op


def _listed(name: str, values: np.ndarray, dtype: DTypeLike = np.int32) -> View:
    """No field is empty, so a list of nothing holds one value that nobody reads."""
    values = np.asarray(values if len(values) else [0], dtype)
    return Field(name, (1, 1, 1, len(values)), dtype, contents=lambda: values).view()


def starts_of(neurons: np.ndarray, count: int) -> np.ndarray:
    """Where each of `count` neurons begins, once the list is sorted, and then where the last ends."""
    return np.append(0, np.cumsum(np.bincount(neurons, minlength=count)))


class Outgoing(NamedTuple):
    """Source i has the synapses from starts[i] up to starts[i + 1]. For delivery, their targets rise strictly."""

    starts: View
    targets: View
    weights: View

    @classmethod
    def of(
        cls, name: str, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray, count: int
    ) -> "Outgoing":
        """From synapses that are sorted by source and then by target. `count` is the number of sources."""
        return cls(
            _listed(f"{name} starts", starts_of(sources, count)),
            _listed(f"{name} targets", targets),
            _listed(f"{name} weights", weights, np.float32),
        )


class Incoming(NamedTuple):
    """Target j has the entries from starts[j] up to starts[j + 1], each a synapse's source and its number."""

    starts: View
    sources: View
    synapses: View

    @classmethod
    def of(cls, name: str, sources: np.ndarray, targets: np.ndarray, count: int) -> "Incoming":
        """`count` is the number of targets."""
        order = np.argsort(targets, kind="stable")
        return cls(
            _listed(f"{name} incoming starts", starts_of(targets, count)),
            _listed(f"{name} sources", sources[order]),
            _listed(f"{name} synapse numbers", order),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class DeliverSparse(Op):
    """target = what the source sends, or target += that. A target adds its inputs in the order of their sources.

    A row of the source (x and feature) is dense, and so is all of the target.
    """

    source: View
    target: View
    synapses: Outgoing
    accumulate: bool = False

    def reads(self) -> list[View]:
        return [self.source, *self.synapses, *([self.target] if self.accumulate else [])]

    def writes(self) -> list[View]:
        return [self.target]


@dataclass(frozen=True, eq=False, kw_only=True)
class PairSparse(Op):
    """Change each weight by source_trace * target + source * target_trace, summed over the batch in order.

    Where that is not zero, the weight is then clipped. The four views are dense and (batch, 1, 1, neurons).
    """

    source: View
    source_trace: View
    target: View
    target_trace: View
    synapses: Outgoing
    incoming: Incoming
    lowest: float
    highest: float

    @property
    def activities(self) -> dict[str, View]:
        return {name: getattr(self, name) for name in ("source", "source_trace", "target", "target_trace")}

    def reads(self) -> list[View]:
        return [*self.activities.values(), *self.synapses, *self.incoming]

    def writes(self) -> list[View]:
        return [self.synapses.weights]
