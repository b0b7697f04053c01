"""A sweep that starts anew gives up the earlier one in all its folders at once, so that resuming cannot mix them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from petapy.core.settings import ColumnSettings
from petapy.errors import PetapyError
from petapy.io.durable import writing
from petapy.modelfile.runs import member_name
from petapy.paths import shown
from petapy.storage.checkpoints.folders import contents_of, is_complete
from petapy.storage.earlier import Removal, moved_text, new_shelf, size_of
from petapy.storage.holdings import Holdings, run_in
from petapy.storage.inventory import INVENTORY, Inventory, is_inside, name_in
from petapy.storage.locking import FolderLocks
from petapy.storage.making_room import finish_removal

_MEMBER = re.compile(r"paramsweep_\d+")


def members_in(folder: Path) -> list[Path]:
    found = (path for path in folder.glob("paramsweep_*") if _MEMBER.fullmatch(path.name))
    return sorted(found, key=lambda path: (len(path.name), path.name))


def strays(members: Sequence[ColumnSettings]) -> list[Path]:
    """Folders beside the members' own that hold runs of a sweep of another length."""
    folders = {member.output_folder for member in members}
    parents = {folder.parent for folder in folders if _MEMBER.fullmatch(folder.name)}
    return [path for parent in parents for path in members_in(parent) if path not in folders and run_in(path)]


def refuse_renumbering(members: Sequence[ColumnSettings]) -> None:
    """A sweep that has grown past 10 or 100 runs names its folders with more digits, and would not find its runs."""
    for folder in strays(members):
        if len(folder.name) != len(members[0].output_folder.name):
            renamed = member_name(int(folder.name.rpartition("_")[2]), len(members))
            raise PetapyError(
                f"{shown(folder)} is from a sweep with another number of runs. "
                f"To resume it, rename it to {renamed}, and the others likewise"
            )


def set_aside(folder: Path, tell: Callable[[str], None]) -> None:
    """Move a stray's run into its `earlier`."""
    locks = FolderLocks()
    try:
        locks.take(folder)
        run, shelf = run_in(folder) or Inventory(), new_shelf(folder)
        inner = [
            path
            for checkpoint in run.checkpoints(folder)
            for path in contents_of(checkpoint, folder.resolve())
        ]
        names = filter(is_inside, [*run.files, *run.inputs, *(name_in(folder, path) for path in inner)])
        moved = [name for name in names if (folder / name).exists()]
        size = sum(size_of(folder / name) for name in moved)
        with writing(shelf):
            shelf.mkdir(parents=True)
        replace(run, is_superseded=False).write(shelf)
        Inventory(removal=asdict(Removal(name_in(folder, shelf), moved))).write(folder)
        finish_removal(folder)
        (folder / INVENTORY).unlink()
        tell(moved_text(size, shelf))
    finally:
        locks.release()


def supersede(members: Sequence[ColumnSettings], origin: Path | None, overwrite: bool) -> None:
    """Note in each folder that its run has yet to start, from `origin` or from time 0. No file is moved."""
    for member in members:
        folder, locks = member.output_folder, FolderLocks()
        if not (origin or folder.is_dir()):
            continue
        try:
            locks.take(folder)
            holdings = Holdings(member)
            will_be_refused = member.checkpointWrite and any(map(is_complete, holdings.at_place))
            if origin or (holdings.run and (overwrite or not will_be_refused)):
                inventory = holdings.run or Inventory()
                inventory.is_superseded, inventory.origin = True, name_in(folder, origin) if origin else ""
                inventory.write(folder)
        finally:
            locks.release()
