"""Which item each batch element shows next."""

import copy
from collections.abc import Sequence

import numpy as np

from petapy.core.random import WORDS
from petapy.datasets.twister import shuffled
from petapy.errors import DataError


class Playlist:
    """A position for each element of the whole batch, and under "random" the shuffle that they share."""

    def __init__(
        self,
        count: int,
        method: str,
        starts: Sequence[int],
        skips: Sequence[int],
        *,
        return_to_start: bool = False,
        seed: int = 0,
    ) -> None:
        elements = np.arange(len(starts))
        if method == "bySpecified":
            natural_starts, self._strides = 0 * elements, np.maximum(skips, 1)
        elif method == "byList":
            natural_starts, self._strides = elements * (count // len(starts)), np.ones_like(elements)
        else:
            natural_starts, self._strides = elements, np.full_like(elements, len(starts))
        self.count = count
        self._starts = (natural_starts + starts) % count
        self._return_to_start = return_to_start and method == "bySpecified"
        self.positions = self._starts.copy()
        # The seed of the present shuffle. Every wrap of any element adds one.
        self.seed = seed % WORDS if method == "random" else None
        self._order_seed: int | None = None
        self._order = np.empty(0, np.int32)

    def indices(self) -> list[int]:
        """The item at each element's position."""
        if self.seed is None:
            return self.positions.tolist()
        if self._order_seed != self.seed:
            self._order_seed, self._order = self.seed, shuffled(self.count, self.seed)
        return self._order[self.positions].tolist()

    def advance(self) -> None:
        moved = self.positions + self._strides
        wraps = moved >= self.count
        self.positions = np.where(wraps, self._starts, moved) if self._return_to_start else moved % self.count
        if self.seed is not None:
            self.seed = (self.seed + int(wraps.sum())) % WORDS

    def resume(self, positions: np.ndarray, seed: int | None) -> None:
        if (outside := positions[(positions < 0) | (positions >= self.count)]).size:
            raise DataError(
                f"the checkpoint is at item {outside[0]}, but the input now has only {self.count} items"
            )
        self.positions = positions
        if seed is not None and self.seed is not None:
            self.seed = seed

    def previous(self) -> "Playlist":
        """The playlist as it was before its last advance."""
        earlier = copy.copy(self)
        moved = self.positions - self._strides
        if self._return_to_start:
            last = self.count - 1 - (self.count - 1 - self._starts) % self._strides
            earlier.positions = np.where(self.positions == self._starts, last, moved)
        else:
            earlier.positions = moved % self.count
        if self.seed is not None:
            earlier.seed = (self.seed - int((moved < 0).sum())) % WORDS
        return earlier
