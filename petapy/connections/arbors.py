"""Several arbors of shared weights as one convolution, which visits each target once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from petapy.ir.delivery import Deliver, TapAxis
from petapy.ir.fields import Field
from petapy.ir.ops import Op, assign

_MOST_SOURCES_PER_TARGET = 3


class InterleavedArbors:
    """Row i of arbor a's source becomes row i * arbors + a of a copy. Patches and stride grow by that factor.

    The arbors must differ only in their sources, and in where their weights begin.
    """

    def __init__(self, name: str, arbors: Sequence[Deliver]) -> None:
        first, count = arbors[0], len(arbors)
        batch, ny, nx, nf = first.source.shape
        self.rows = Field(f"{name} arbors", (batch, ny * count, nx, nf), scratch=True).view()
        self.y = TapAxis(
            1, first.y.target_step * count, first.y.taps * count, (first.y.offset + 1) * count - 1
        )
        starts = np.array([op.weights.sources[0] + op.weights.targets[0] for op in arbors])
        # A later source is reached through an earlier tap.
        taps = first.weights.rows[:, None] + (starts - starts[0])[::-1]
        self.weights = replace(first.weights, rows=taps.ravel())

    @staticmethod
    def suit(arbors: Sequence[Deliver]) -> bool:
        """An axis cannot have two steps. Copying a sparse or a far larger source would cost more than it saves."""
        if len(arbors) < 2 or (first := arbors[0]).y.source_step > 1:
            return False
        return not first.expect_sparse and first.source.size <= _MOST_SOURCES_PER_TARGET * first.target.size

    def ops(self, arbors: Sequence[Deliver]) -> list[Op]:
        copies = [assign(self.rows[:, n :: len(arbors)], op.source) for n, op in enumerate(arbors)]
        return [*copies, replace(arbors[0], source=self.rows, y=self.y, weights=self.weights)]
