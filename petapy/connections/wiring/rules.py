"""Rules that join neurons at random.

They draw in blocks of post neurons, each with its own seed, so any thread or rank can make just its own.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from petapy.connections.wiring import BLOCK_SYNAPSES
from petapy.connections.wiring.drawing import COUNTS, PLACES, Random, below, distinct, each_with, stream
from petapy.ir.rows import sorting

# Sources and targets, in the order of the targets.
Pairs = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class WiringRule:
    """`sources` and `targets` are the sizes of the layers. With `avoids_self`, neuron n never reaches neuron n."""

    sources: int
    targets: int
    avoids_self: bool

    @property
    def expected(self) -> float:
        """The mean number of synapses."""
        raise NotImplementedError

    @cached_property
    def width(self) -> int:
        """The post neurons in a block."""
        return 2 ** max(0, round(math.log2(BLOCK_SYNAPSES * self.targets / max(self.expected, self.targets))))

    def blocks(self, seed: int, wanted: range) -> Iterator[tuple[int, Pairs]]:
        """The number and the pairs of each block that has some of these post neurons."""
        for number in self._block_numbers(wanted):
            yield number, self.pairs(stream(seed, PLACES, number), self.block(number))

    def _block_numbers(self, neurons: range) -> range:
        return range(neurons.start // self.width, -(-neurons.stop // self.width))

    def block(self, number: int) -> range:
        return range(number * self.width, min((number + 1) * self.width, self.targets))

    def pairs(self, random: Random, block: range) -> Pairs:
        raise NotImplementedError

    @property
    def partners(self) -> int:
        """The pre neurons that may reach one post neuron."""
        return self.sources - self.avoids_self

    def _skipping_self(self, choices: np.ndarray, targets: np.ndarray) -> Pairs:
        """From numbers below `partners`."""
        return (choices + (choices >= targets) if self.avoids_self else choices), targets


@dataclass(frozen=True)
class ByProbability(WiringRule):
    probability: float

    @property
    def expected(self) -> float:
        return self.probability * self.partners * self.targets

    def pairs(self, random: Random, block: range) -> Pairs:
        chosen = each_with(random, self.probability, len(block) * self.partners)
        targets, choices = np.divmod(chosen, max(1, self.partners))
        return self._skipping_self(choices, targets + block.start)


@dataclass(frozen=True)
class ByInDegree(WiringRule):
    degree: int

    @property
    def expected(self) -> float:
        return self.degree * self.targets

    def pairs(self, random: Random, block: range) -> Pairs:
        targets, choices = distinct(
            random, np.full(len(block), self.degree), np.full(len(block), self.partners)
        )
        return self._skipping_self(choices, targets + block.start)


@dataclass(frozen=True)
class ByTotal(WiringRule):
    """Each synapse draws its two neurons by itself, so a pair may repeat."""

    total: int

    @property
    def expected(self) -> float:
        return self.total

    def blocks(self, seed: int, wanted: range) -> Iterator[tuple[int, Pairs]]:
        degrees = stream(seed, COUNTS).multinomial(self.total, np.full(self.targets, 1 / self.targets))
        for number in self._block_numbers(wanted):
            block = self.block(number)
            targets = np.repeat(np.arange(block.start, block.stop), degrees[block.start : block.stop])
            yield (
                number,
                self._skipping_self(
                    below(stream(seed, PLACES, number), self.partners, len(targets)), targets
                ),
            )


@dataclass(frozen=True)
class ByOutDegree(WiringRule):
    """Block after block takes its share of the synapses that each source has left. Only own blocks are drawn."""

    degree: int

    @property
    def expected(self) -> float:
        return self.degree * self.sources

    @cached_property
    def width(self) -> int:
        """A block's shares cost a draw for each source, so it should have a few synapses for each."""
        return math.ceil(self.targets / max(1, min(self.degree // 8, self.expected // BLOCK_SYNAPSES)))

    def blocks(self, seed: int, wanted: range) -> Iterator[tuple[int, Pairs]]:
        everyone, left = np.arange(self.sources), np.full(self.sources, self.degree)
        for number in self._block_numbers(range(wanted.stop)):
            block, shares, has_some = self.block(number), np.zeros_like(left), left > 0
            is_within = self.avoids_self & (block.start <= everyone) & (everyone < block.stop)
            here, later = (
                len(block) - is_within,
                self.targets - block.stop - (self.avoids_self & (everyone >= block.stop)),
            )
            shares[has_some] = stream(seed, COUNTS, number).hypergeometric(
                here[has_some], later[has_some], left[has_some]
            )
            left -= shares
            if block.stop > wanted.start:
                sources, targets = distinct(stream(seed, PLACES, number), shares, here)
                targets += block.start
                targets += is_within[sources] & (targets >= sources)
                order = sorting(targets)
                yield number, (sources[order], targets[order])
