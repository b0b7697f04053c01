"""The list of what one run has written, which lies in its output folder."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from petapy.errors import PetapyError
from petapy.io.durable import sync_folder
from petapy.io.replacing import replacing
from petapy.storage.checkpoints.folders import is_checkpoint, numbered

INVENTORY = "petapy-run.json"
FORMAT = 1


def real(path: Path) -> Path:
    """The absolute path through no links, although the file itself may be one."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def name_in(folder: Path, path: Path) -> str:
    """How the inventory of a folder names a path, so that the folder can be moved."""
    return os.path.relpath(real(path), folder.resolve())


def path_of(folder: Path, name: str) -> Path:
    return Path(os.path.normpath(folder.resolve() / name))


def is_inside(name: str) -> bool:
    return not os.path.isabs(name) and os.pardir not in Path(name).parts


@dataclass
class Inventory:
    """It holds no date and no absolute path, so a resumed run has the bytes of an unbroken one."""

    record: str = "pv.params"
    files: list[str] = field(default_factory=list)
    # Files of an earlier run that stayed here because this run reads them.
    inputs: list[str] = field(default_factory=list)
    # Folders of numbered checkpoints, and folders that are a checkpoint each.
    numbered: list[str] = field(default_factory=list)
    single: list[str] = field(default_factory=list)
    # The checkpoints that deleteOlderCheckpoints will delete in turn.
    rotating: list[str] = field(default_factory=list)
    # The time at which a restart began a file again.
    afresh: dict[str, float] = field(default_factory=dict)
    has_stepped: bool = False
    # The latest step at which the run was saved, or closed in good order.
    step: int = 0
    # Set when a new sweep has begun, and has yet to reach this folder. It starts from `origin`, or from time 0.
    is_superseded: bool = False
    origin: str = ""
    # What is left to do of moving the run before this one away: see `earlier.Removal`.
    removal: dict | None = None

    @property
    def is_only_record(self) -> bool:
        return set(self.files) <= {self.record, f"{self.record}.lua"}

    def checkpoints(self, folder: Path) -> list[Path]:
        """Those that exist, whole or not."""
        found = [path for name in self.numbered for path in numbered(path_of(folder, name))]
        found += [path_of(folder, name) for name in self.single]
        return list(filter(is_checkpoint, dict.fromkeys(found)))

    def write(self, folder: Path) -> None:
        with replacing(folder / INVENTORY) as draft:
            draft.write_text(json.dumps({"format": FORMAT, **asdict(self)}, indent=1) + "\n")
        sync_folder(folder)


def read_inventory(folder: Path) -> Inventory | None:
    path = folder / INVENTORY
    if not path.is_file():
        return None
    try:
        stored = json.loads(path.read_bytes())
        if stored.pop("format") > FORMAT:
            raise PetapyError(f"{folder} was written by a newer petapy than this one: upgrade it")
        return Inventory(**stored)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise PetapyError(
            f"{path} is damaged. Delete it, and petapy will tell the run's files from its record"
        ) from None
