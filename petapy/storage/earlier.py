"""Moving a run's files into `earlier/<date-time>`, so that a kill at any moment loses none."""

import errno
import itertools
import os
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from petapy.errors import PetapyError
from petapy.io.durable import sync_folder, writing
from petapy.io.replacing import replacing
from petapy.paths import shown
from petapy.storage.inventory import INVENTORY, is_inside
from petapy.units import size_text

EARLIER = "earlier"
# What is deleted passes through this folder, so that deleting is a move like any other.
_BIN = ".discarded"
_COPY_BYTES = 1 << 20


def new_shelf(folder: Path) -> Path:
    """A folder for one earlier run. It does not exist yet."""
    stamp = time.strftime("%Y-%m-%d_%H-%M-%S")
    names = itertools.chain([stamp], (f"{stamp}_{number:03d}" for number in itertools.count(2)))
    return next(path for name in names if not (path := folder / EARLIER / name).exists())


def size_of(path: Path) -> int:
    return (
        sum(map(size_of, path.iterdir())) if path.is_dir() and not path.is_symlink() else path.lstat().st_size
    )


def moved_text(size: int, shelf: Path) -> str:
    return f"The files of an earlier run, {size_text(size)}, are now in {shown(shelf)}"


def move(source: Path, target: Path) -> None:
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            source.rename(target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            shutil.move(source, target)


def duplicate(source: Path, target: Path) -> None:
    """For files that are never changed in place. Where there are hard links, it takes no room."""
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            for path in source.iterdir():
                duplicate(path, target / path.name)
            return
        try:
            os.link(source, target)
        except OSError:
            shutil.copy2(source, target)


def _copy_beginning(source: Path, target: Path, length: int) -> None:
    with replacing(target) as draft, source.open("rb") as original, draft.open("wb") as copy:
        for start in range(0, length, _COPY_BYTES):
            copy.write(original.read(min(_COPY_BYTES, length - start)))


@dataclass
class Removal:
    """It is written into the new run's inventory first, and can be carried out again if it was cut short.

    All names are of files or folders within the output folder.
    """

    shelf: str
    moved: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    # How many bytes of a moved file are copied back, for a branch to continue.
    continued: dict[str, int] = field(default_factory=dict)

    def carry_out(self, folder: Path) -> None:
        if not all(map(is_inside, [self.shelf, *self.moved, *self.deleted, *self.continued])):
            raise PetapyError(f"{folder / INVENTORY} is damaged: it names files outside its folder")
        shelf = folder / self.shelf
        for names, target in [(self.moved, shelf), (self.deleted, folder / _BIN)]:
            for name in names:
                if os.path.lexists(folder / name) and not os.path.lexists(target / name):
                    move(folder / name, target / name)
        shutil.rmtree(folder / _BIN, ignore_errors=True)
        for name, length in self.continued.items():
            _copy_beginning(shelf / name, folder / name, length)
        parents = {parent for name in [*self.moved, *self.deleted] for parent in Path(name).parents[:-1]}
        for parent in sorted(parents, reverse=True):
            if (shelf / parent).is_dir():
                sync_folder(shelf / parent)
            with suppress(OSError):
                (folder / parent).rmdir()
        if shelf.is_dir():
            sync_folder(shelf)
