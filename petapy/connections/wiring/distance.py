"""A probability that falls with the distance between two neurons."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from petapy.connections.wiring.drawing import Random, each_with
from petapy.connections.wiring.rules import Pairs, WiringRule
from petapy.ir.rows import sorting

# The share of the probability that is left, from the square of distance / radius.
FALLOFFS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "gaussian": lambda square: np.exp(-square / 2),
    "exponential": lambda square: np.exp(-np.sqrt(square)),
    # A neuron that lies just on the rim is inside, however its distance was rounded.
    "disc": lambda square: 1.0 * (square <= 1 + 1e-9),
}
_LEAST_EXPONENT = -50
_MOST_SAMPLED = 16


class DistanceAxis(NamedTuple):
    """The positions of both layers along x or y. Each lies in the middle of its share of the column's length."""

    sources: int
    targets: int
    length: int
    wraps: bool

    @property
    def offsets(self) -> np.ndarray:
        """From a target's nearest source to any source."""
        return (
            np.arange(self.sources) - self.sources // 2
            if self.wraps
            else np.arange(1 - self.sources, self.sources)
        )

    def least_distances(self) -> np.ndarray:
        """For each offset, wherever in its nearest source's share a target lies."""
        return np.maximum(abs(self.offsets) - 0.5, 0) * self.length / self.sources

    def source_at(self, targets: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        sources = (2 * targets + 1) * self.sources // (2 * self.targets) + offsets
        return sources % self.sources if self.wraps else sources

    def distances(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        direct = abs((sources + 0.5) / self.sources - (targets + 0.5) / self.targets) * self.length
        return np.minimum(direct, self.length - direct) if self.wraps else direct

    def sampled_distances(self, most: int) -> np.ndarray:
        """From some evenly spread targets to each source."""
        count = min(most, self.targets)
        targets = (2 * np.arange(count) + 1) * self.targets // (2 * count)
        return self.distances(np.arange(self.sources), targets[:, None])


@dataclass(frozen=True)
class ByDistance(WiringRule):
    """Candidates are drawn with a bound that is at most twice too high, and then thinned.

    So the time follows the synapses, and not the pairs.
    """

    probability: float
    falloff: str
    radius: float
    y: DistanceAxis
    x: DistanceAxis

    @property
    def _features(self) -> tuple[int, int]:
        return self.sources // (self.y.sources * self.x.sources), self.targets // (
            self.y.targets * self.x.targets
        )

    def _at(self, dy: np.ndarray, dx: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return self.probability * FALLOFFS[self.falloff](
                (dy / self.radius) ** 2 + (dx / self.radius) ** 2
            )

    @cached_property
    def expected(self) -> float:
        """From some positions all over the post layer."""
        samples = max(1, min(_MOST_SAMPLED, math.isqrt(2**24 // (self.y.sources * self.x.sources))))
        dys, dxs = self.y.sampled_distances(samples), self.x.sampled_distances(samples)
        reached = np.mean([self._at(dy[:, None], dx).sum() for dy in dys for dx in dxs]) * self._features[0]
        return float(reached - self.avoids_self * self.probability) * self.targets

    @cached_property
    def _rings(self) -> list[tuple[float, np.ndarray, np.ndarray]]:
        """Bounds that are powers of two, each with its offsets in y and x."""
        bounds = self._at(self.y.least_distances()[:, None], self.x.least_distances())
        rows, columns = np.nonzero(bounds)
        exponents = np.ceil(np.log2(bounds[rows, columns]) - 1e-9).clip(_LEAST_EXPONENT, 0)
        dy, dx = self.y.offsets[rows], self.x.offsets[columns]
        return [(2.0**each, dy[exponents == each], dx[exponents == each]) for each in np.unique(exponents)]

    def _within(self, random: Random, block: range, bound: float, dy: np.ndarray, dx: np.ndarray) -> Pairs:
        pre_features, post_features = self._features
        candidates = each_with(random, bound, len(block) * len(dy) * pre_features)
        targets, offsets, features = np.unravel_index(candidates, (len(block), len(dy), pre_features))
        targets = targets + block.start
        post_y, post_x = np.divmod(targets // post_features, self.x.targets)
        y, x = self.y.source_at(post_y, dy[offsets]), self.x.source_at(post_x, dx[offsets])
        sources = (y * self.x.sources + x) * pre_features + features
        wanted = self._at(self.y.distances(y, post_y), self.x.distances(x, post_x))
        is_kept = random.random_sample(len(sources)) * bound < wanted
        is_kept &= (y >= 0) & (y < self.y.sources) & (x >= 0) & (x < self.x.sources)
        is_kept &= (sources != targets) | (not self.avoids_self)
        return sources[is_kept], targets[is_kept]

    def pairs(self, random: Random, block: range) -> Pairs:
        nothing = (np.zeros(0, np.int64),) * 2
        parts = [nothing, *(self._within(random, block, *ring) for ring in self._rings)]
        sources, targets = map(np.concatenate, zip(*parts, strict=True))
        order = sorting(targets)
        return sources[order], targets[order]
