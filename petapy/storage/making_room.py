"""Carries out a succession: what gives way is moved to `earlier`, or deleted if the user asked for that."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

from petapy.errors import PetapyError
from petapy.io.durable import writing
from petapy.paths import shown
from petapy.storage.checkpoints.folders import contents_of, is_numbered, own_files
from petapy.storage.earlier import EARLIER, Removal, duplicate, move, moved_text, new_shelf, size_of
from petapy.storage.inventory import Inventory, is_inside, path_of, read_inventory
from petapy.storage.record import is_petapys
from petapy.storage.succession import Succession
from petapy.units import size_text

# Within a shelf, the folder for what lay outside the output folder.
_OUTSIDE = "outside"
_SUPERSEDED_RECORD = re.compile(r".*\.until-(\d+)")


def finish_removal(folder: Path) -> None:
    """Complete what a killed run began. The folder must be locked."""
    if (inventory := read_inventory(folder)) and inventory.removal:
        Removal(**inventory.removal).carry_out(folder)
        inventory.removal = None
        inventory.write(folder)


class Room:
    """Making one only plans. It raises if there is no room for a branch's copies."""

    def __init__(self, succession: Succession) -> None:
        self.succession, self.folder = succession, succession.folder.resolve()
        self.shelf = new_shelf(self.folder)
        self.inventory = succession.next_inventory()
        self._removal = Removal(self._name(self.shelf))
        # What the shelf will hold.
        before = succession.before
        self._shelved = Inventory(before.record, has_stepped=before.has_stepped, step=before.step)
        self._moved_from_outside: dict[Path, Path] = {}
        self._deleted_outside: list[Path] = []
        self._duplicated: dict[Path, Path] = {}
        self._continued_outside: dict[Path, int] = {}
        for path in sorted(succession.leaving_files):
            self._plan_file(path)
        for path in succession.leaving_checkpoints:
            self._plan_checkpoint(path)
        self._keep_foreign_origin()
        self._require_space()

    @property
    def _is_worthless(self) -> bool:
        """True of what a dry run wrote, and when resuming, of a run that ended before its first step."""
        succession = self.succession
        is_spent = succession.before.is_only_record or succession.start.is_resumed
        return is_spent and not succession.holdings.has_progress

    @cached_property
    def _deletes_files(self) -> bool:
        succession = self.succession
        if not (succession.start.overwrite or self._is_worthless):
            return False
        record = self.folder / succession.before.record
        return is_petapys(record) if record.is_file() else succession.holdings.has_inventory

    def _plan_file(self, path: Path) -> None:
        succession, name = self.succession, self._name(path)
        is_read, length = succession.readers_of_file(path), succession.continued.get(path)
        if (until := _SUPERSEDED_RECORD.fullmatch(name)) and self._is_history(int(until[1])):
            length = path.stat().st_size
            self.inventory.files = sorted([*self.inventory.files, name])
        elif (journaled := path.with_suffix("")) in succession.continued:
            length = path.stat().st_size if journaled.suffix == ".h5" else length
        if is_read and path not in succession.planned:
            self.inventory.inputs.append(name)
            self._duplicated[path] = self.shelf / name
        elif not is_read and path in succession.owned_files and self._deletes_files:
            if length is None:
                self._delete(path)
            return
        else:
            self._move(path, self._shelf_name(path))
            if length is not None and is_inside(name):
                self._removal.continued[name] = length
            elif length is not None:
                self._continued_outside[path] = length
        if name not in succession.before.inputs:
            self._shelved.files.append(self._shelf_name(path))

    def _is_history(self, step: int) -> bool:
        return self.succession.is_own and step <= self.succession.context.step

    def _plan_checkpoint(self, checkpoint: Path) -> None:
        succession, contents = self.succession, contents_of(checkpoint, self.folder)
        contents = [path for path in contents if path not in succession.leaving_files]
        is_read, is_here = (
            succession.readers_of_checkpoint(checkpoint),
            checkpoint.is_relative_to(self.folder),
        )
        if not is_read and succession.start.overwrite and own_files(checkpoint):
            for path in contents:
                self._delete(path)
        elif checkpoint in succession.holdings.own or is_here:
            name = self._shelf_name(checkpoint)
            self._shelved.single.append(name)
            stays = is_read and is_here and checkpoint not in succession.holdings.at_place
            for path in contents:
                if stays:
                    self.inventory.inputs.append(self._name(path))
                    self._duplicated[path] = self.shelf / name / path.relative_to(checkpoint)
                else:
                    self._move(path, str(name / path.relative_to(checkpoint)))
        else:
            shelf = new_shelf(checkpoint.parent)
            self._moved_from_outside |= {
                path: shelf / path.relative_to(checkpoint.parent) for path in contents
            }

    def _keep_foreign_origin(self) -> None:
        """The run is about to replace the checkpoint that it starts from, although another run wrote it."""
        succession, origin = self.succession, self.succession.checkpoint
        if (
            origin in succession.holdings.at_place
            and origin
            and not (succession.is_own or is_numbered(origin))
        ):
            shelf = self.shelf if origin.is_relative_to(self.folder) else new_shelf(origin.parent)
            for path in contents_of(origin, self.folder):
                self._duplicated[path] = shelf / origin.name / path.relative_to(origin)

    def _name(self, path: Path) -> str:
        """Like `name_in`, for a path that is known to lead through no link."""
        return os.path.relpath(path, self.folder)

    def _shelf_name(self, path: Path) -> str:
        name = self._name(path)
        return name if is_inside(name) else f"{_OUTSIDE}/{path.parent.name}/{path.name}"

    def _move(self, path: Path, name: str) -> None:
        if path.is_relative_to(self.folder):
            self._removal.moved.append(self._name(path))
        else:
            self._moved_from_outside[path] = self.shelf / name

    def _delete(self, path: Path) -> None:
        if path.is_relative_to(self.folder):
            self._removal.deleted.append(self._name(path))
        else:
            self._deleted_outside.append(path)

    def _require_space(self) -> None:
        needed = sum(self._removal.continued.values())
        if needed and needed > (free := shutil.disk_usage(self.folder).free):
            raise PetapyError(
                f"a branch keeps the run in {shown(self.folder)} and needs {size_text(needed)} for a copy of its "
                f"output, but {size_text(free)} is free. Choose another folder with -o, or add --overwrite"
            )

    def make(self, tell: Callable[[str], None]) -> None:
        """Afterwards the folder has the new run's inventory, and none of the files that gave way."""
        sizes = self._sizes_by_shelf()
        if self._shelved.files or self._shelved.single:
            with writing(self.shelf):
                self.shelf.mkdir(parents=True)
            self._shelved.write(self.shelf)
        for path, target in self._duplicated.items():
            duplicate(path, target)
        for path, target in self._moved_from_outside.items():
            move(path, target)
            if path in self._continued_outside:
                shutil.copyfile(target, path)
        for path in self._deleted_outside:
            Removal("", deleted=[path.name]).carry_out(path.parent)
        if self._removal.moved or self._removal.deleted:
            self.inventory.removal = asdict(self._removal)
        self.inventory.write(self.folder)
        finish_removal(self.folder)
        self.inventory.removal = None
        for shelf, size in sizes.items():
            tell(moved_text(size, shelf))

    def _sizes_by_shelf(self) -> dict[Path, int]:
        moved = {path_of(self.folder, name): self.shelf / name for name in self._removal.moved}
        sizes: dict[Path, int] = defaultdict(int)
        for path, target in (moved | self._moved_from_outside | self._duplicated).items():
            sizes[next(x for x in target.parents if x.parent.name == EARLIER)] += size_of(path)
        return sizes
