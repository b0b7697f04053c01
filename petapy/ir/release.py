"""Stochastic delivery: each synapse passes its whole weight, or nothing.

Its chance is the float32 product of its source and dt. Each draw is the next word of a taus88 stream.
"""

from dataclasses import dataclass

import numpy as np

from petapy.ir.delivery import TapAxis
from petapy.ir.fields import Field, View
from petapy.ir.ops import Op

LARGEST_WORD = 2**32 - 1


@dataclass(frozen=True, eq=False)
class AddressedWeights:
    """Weights of any kind: shared or not, and transposed or not.

    The weight from neuron i through tap (r, s) to neuron j is element
    sources[i] + rows[r] + columns[s] + targets[j] of the flat field. All four are int64, and `sources`
    and `targets` have the shape of one batch element of the op's source and target.
    """

    field: Field
    sources: View
    rows: np.ndarray
    columns: np.ndarray
    targets: View

    def reversed(self) -> "AddressedWeights":
        return AddressedWeights(self.field, self.targets, self.rows[::-1], self.columns[::-1], self.sources)


@dataclass(frozen=True, eq=False, kw_only=True)
class Release(Op):
    """Add to each target the weights that are released, in an order that the shapes fix.

    `streams` are the words z1, z2 and z3 of one batch element's neurons. They serve all elements in turn.
    """

    source: View
    target: View
    y: TapAxis
    x: TapAxis
    weights: AddressedWeights
    streams: tuple[View, ...]
    dt: float

    def reads(self) -> list[View]:
        weights = self.weights
        return [self.source, weights.field.view(), weights.sources, weights.targets, *self.writes()]

    def writes(self) -> list[View]:
        return [self.target, *self.streams]


@dataclass(frozen=True, eq=False, kw_only=True)
class ReleaseBySource(Release):
    """A source that is not 0 draws for each of its targets, in their order.

    A weight passes if word + 1 <= chance * LARGEST_WORD, in float64.
    """

    # The targets that exist, counted as in the view. Those outside the view are drawn for, and get nothing.
    rows: range
    columns: range


@dataclass(frozen=True, eq=False, kw_only=True)
class ReleaseByTarget(Release):
    """A target draws for each source that its taps reach, in their order, also for zeros and outside the view.

    A weight passes if word < chance * LARGEST_WORD, in float64. `taps` is a multiple of `source_step`.
    """
