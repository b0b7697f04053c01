"""A transpose as values of its own, for files and for people. Delivery reads the original's storage."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from petapy.weights.geometry import PatchGeometry
from petapy.weights.weights import Weights


class TransposedWeights(Weights):
    """Recomputed on the host when it is read, if the original has changed."""

    def __init__(self, original: Weights, geometry: PatchGeometry) -> None:
        self.original = original
        self._made_from = -1
        super().__init__(geometry, original.num_arbors, original.shared)

    @property
    def timestamp(self) -> float:
        return self.original.timestamp

    @timestamp.setter
    def timestamp(self, value: float) -> None:
        """It follows the original's."""

    @property
    def revision(self) -> int:
        return self.original.revision

    @revision.setter
    def revision(self, value: int) -> None:
        """It follows the original's."""

    @contextmanager
    def edit(self, time: float | None = None) -> Iterator[np.ndarray]:
        raise TypeError("a transpose follows its original: edit that instead")
        yield

    def _on_host(self) -> np.ndarray:
        values = super()._on_host()
        if self._made_from != self.revision:
            (self._copy_shared if self.shared else self._copy_patches)(values)
            self._made_from = self.revision
        return values

    def _copy_shared(self, values: np.ndarray) -> None:
        for arbor in range(self.num_arbors):
            sources = self.original.filter(arbor).reversed().indices()
            values.reshape(-1)[self.filter(arbor).indices()] = self.original.borrow().reshape(-1)[sources]

    def _copy_patches(self, values: np.ndarray) -> None:
        """Only synapses between real neurons are kept."""
        mine, theirs = self.geometry, self.original.geometry
        source = self.original.borrow().reshape(-1, *theirs.extended_shape, *theirs.patch_shape)
        target = values.reshape(-1, *mine.extended_shape, *mine.patch_shape)
        for (q, y, their_y, their_q), (p, x, their_x, their_p) in itertools.product(
            *map(self._entries, (0, 1))
        ):
            block = source[:, their_y[:, None], their_x, :, their_q[:, None], their_p]
            target[:, y[:, None], x, :, q, p] = block.swapaxes(-1, -2)

    def _entries(self, axis: int) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """For each patch entry along an axis: the patches that use it, and the original's patch and entry."""
        mine, theirs = self.geometry, self.original.geometry
        forward, backward = ((theirs.y, mine.y), (theirs.x, mine.x))[axis]
        owners, held = mine.positions(axis), theirs.positions(axis)
        owners = owners[(owners >= 0) & (owners < backward.pre)]
        for entry in range(backward.patch):
            others = backward.start(owners) + entry
            real = (others >= max(held[0], 0)) & (others <= min(held[-1], backward.post - 1))
            own, other = owners[real], others[real]
            yield (entry, own - mine.positions(axis)[0], other - held[0], own - forward.start(other))
