"""Weights as entries of a checkpoint."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from petapy.core.context import Context
from petapy.core.state import Files, StateEntry
from petapy.weights import files
from petapy.weights.weights import Weights


@dataclass
class WeightFrame(StateEntry):
    """Weights in a checkpoint. With `derived` they are written for PetaVision's sake, and never read."""

    weights: Weights
    compressed: bool = False
    everything: bool = False
    derived: bool = False

    def arrays(self, context: Context) -> list[np.ndarray]:
        return [self.weights.borrow()]

    def save(self, context: Context) -> Files:
        options = {"compressed": self.compressed, "everything": self.everything}
        yield self.file_name, [files.encode(self.weights, context.time, context.ranks.cell, **options)]

    def load(self, context: Context, path: Path, borrowing: bool) -> None:
        if not self.derived:
            team = context.ranks.cell
            files.load(self.weights, path, 0, team, everything=self.everything, exact_arbors=not borrowing)
            self.weights.mark_changed(context.time)


@dataclass
class UnusedEntries(WeightFrame):
    """Entries of non-shared patches that point outside the post layer. PetaVision's files leave them out.

    The file holds whole patches, but the entries in use stay as loaded before: a user may have edited them.
    """

    everything: bool = True

    def load(self, context: Context, path: Path, borrowing: bool) -> None:
        geometry = self.weights.geometry
        shape = (-1, *geometry.extended_shape, *geometry.patch_shape)
        loaded_before = self.weights.borrow().reshape(shape).copy()
        super().load(context, path, borrowing)
        with self.weights.edit() as data:
            np.copyto(data.reshape(shape), loaded_before, where=geometry.in_use())
