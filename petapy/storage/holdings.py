"""What is on disk where a run is about to write. Looking changes nothing."""

import math
import os
from pathlib import Path

from petapy.core.settings import ColumnSettings
from petapy.storage.checkpoints.folders import is_checkpoint, numbered, step_of
from petapy.storage.inventory import INVENTORY, Inventory, path_of, read_inventory
from petapy.storage.locking import has_idle_column
from petapy.storage.marks import is_another_runs
from petapy.storage.older_runs import inferred_inventory, is_outdated


def run_in(folder: Path) -> Inventory | None:
    """The inventory of the run that a folder holds. None if it holds none, or nothing is left of it."""
    inventory = read_inventory(folder)
    if inventory is None:
        return inferred_inventory(folder)
    has_files = any(os.path.lexists(path_of(folder, name)) for name in [*inventory.files, *inventory.inputs])
    return inventory if has_files or inventory.is_superseded or inventory.checkpoints(folder) else None


def checkpoints_of(folder: Path, inventory: Inventory | None) -> list[Path]:
    return (
        [path for path in inventory.checkpoints(folder) if not is_another_runs(path, folder)]
        if inventory
        else []
    )


def place_in_time(checkpoint: Path) -> float:
    """Its step. One that is too damaged to tell may be the latest."""
    return math.inf if (step := step_of(checkpoint)) is None else step


class Holdings:
    def __init__(self, settings: ColumnSettings) -> None:
        self.folder, place = settings.output_folder, settings.checkpoint_place
        self.run = run_in(self.folder)
        self.has_inventory = bool(self.run) and (self.folder / INVENTORY).exists()
        # The checkpoints of that run, and those that lie where the model would write its own.
        self.own = dict.fromkeys(checkpoints_of(self.folder, self.run)).keys()
        found = (numbered(place) if settings.checkpointWrite else [place]) if place else []
        self.at_place = dict.fromkeys(path.resolve() for path in found if is_checkpoint(path)).keys()

    @property
    def has_progress(self) -> bool:
        return bool(self.own or (self.run and self.run.has_stepped))

    @property
    def was_never_saved(self) -> bool:
        """True of a run that was killed before its first checkpoint. Without an inventory, nothing tells that."""
        is_unsaved = self.has_inventory and not self.own and not (self.run and self.run.step)
        return is_unsaved and not has_idle_column(self.folder)

    def resumable(self) -> list[Path]:
        """The checkpoints from which the run here can go on, the latest first."""
        found = [path for path in self.at_place if path in self.own or self._may_have_been_moved(path)]
        return sorted(dict.fromkeys([*found, *self.own]), key=place_in_time, reverse=True)

    def _may_have_been_moved(self, checkpoint: Path) -> bool:
        """Whether a checkpoint that the inventory does not list can still be this run's."""
        if not (self.run and self.has_progress):
            return True
        if not self.has_inventory:
            return not is_outdated(checkpoint)
        lacks_place = not all(
            path_of(self.folder, name).exists() for name in [*self.run.numbered, *self.run.single]
        )
        is_its_latest = self.run.step > 0 and step_of(checkpoint) == self.run.step
        return lacks_place and is_its_latest and not is_another_runs(checkpoint, self.folder)
