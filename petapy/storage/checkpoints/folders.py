"""Putting a finished checkpoint in place, and taking one away, so that a kill at any moment loses nothing."""

import ctypes
import logging
import os
import re
import shutil
import struct
from contextlib import suppress
from pathlib import Path

from petapy.io.durable import sync_folder, writing
from petapy.storage.checkpoints.manifest import COMPLETION_MARK, MANIFEST, Damaged, listed_files

log = logging.getLogger("petapy")

_NUMBERED = re.compile(r"Checkpoint(\d+)")
_CELLS = "block_col*row*elem*"
_CELL = re.compile(r"block_col(\d+)row(\d+)elem(\d+)")
# The time and the step, as the mark of completion holds them.
CLOCK = struct.Struct("<dq")
UNLISTED = "timers.txt"
# The state in a checkpoint that has no manifest.
_UNLISTED_STATE = ("*.bin", "*_Delays.pvp", "*_[AVW].pvp")
_AT_CURRENT_FOLDER, _RENAME_EXCHANGE = -100, 2


def numbered(parent: Path) -> list[Path]:
    """The folders named like numbered checkpoints, the latest first."""
    found = [
        (int(m[1]), path) for path in parent.glob("Checkpoint*") if (m := _NUMBERED.fullmatch(path.name))
    ]
    return [path for _, path in sorted(found, reverse=True) if path.is_dir()]


def is_numbered(folder: Path) -> bool:
    return bool(_NUMBERED.fullmatch(folder.name))


def blocks(folder: Path) -> dict[tuple[int, ...], Path]:
    """By (batch, row, column): the folders of a run whose ranks wrote their own blocks."""
    matches = ((_CELL.fullmatch(path.name), path) for path in folder.glob(_CELLS))
    return dict(sorted((tuple(map(int, match.groups()))[::-1], path) for match, path in matches if match))


def parts(folder: Path) -> list[Path]:
    """The folders that hold the files: the blocks, or the folder itself."""
    return list(blocks(folder).values()) or [folder]


def is_complete(folder: Path) -> bool:
    return (folder / COMPLETION_MARK).exists() or any(folder.glob(f"{_CELLS}/{COMPLETION_MARK}"))


def is_checkpoint(folder: Path) -> bool:
    """Whether a checkpoint is there, or what is left of one."""
    if is_complete(folder) or any((part / MANIFEST).exists() for part in parts(folder)):
        return True
    return any(any(part.glob("*_Delays.pvp")) for part in parts(folder))


def read_clock(cell_folder: Path) -> tuple[float, int]:
    path = cell_folder / COMPLETION_MARK
    if len(stored := path.read_bytes()) != CLOCK.size:
        raise Damaged(f"{path} is damaged: it has {len(stored)} bytes, not {CLOCK.size}")
    return CLOCK.unpack(stored)


def step_of(checkpoint: Path) -> int | None:
    """None if the checkpoint is too damaged to tell."""
    try:
        return read_clock(checkpoint if (checkpoint / COMPLETION_MARK).exists() else parts(checkpoint)[0])[1]
    except (Damaged, OSError):
        return int(match[1]) if (match := _NUMBERED.fullmatch(checkpoint.name)) else None


def files_in(folder: Path) -> set[str]:
    """Relative paths."""
    found = set()
    for entry in os.scandir(folder):
        inner = files_in(Path(entry)) if entry.is_dir(follow_symlinks=False) else None
        found |= {entry.name} if inner is None else {f"{entry.name}/{name}" for name in inner}
    return found


def own_files(folder: Path) -> set[str]:
    """What petapy is known to have written there. Anything else may be the user's."""
    own = set()
    for part in [folder, *folder.glob(_CELLS)]:
        with suppress(Damaged):
            if (names := listed_files(part)) is not None:
                prefix = "" if part == folder else f"{part.name}/"
                own |= {prefix + name for name in [*names, MANIFEST, UNLISTED]}
    return own & files_in(folder)


def contents_of(checkpoint: Path, output_folder: Path) -> list[Path]:
    """What to move, to take a checkpoint away: its folder, or only its files if that holds other things too."""
    own = own_files(checkpoint)
    is_shared = output_folder.is_relative_to(checkpoint) or Path.cwd().is_relative_to(checkpoint)
    if not is_shared and (not own or own == files_in(checkpoint)):
        return [checkpoint]
    unlisted = (
        path for part in parts(checkpoint) for pattern in _UNLISTED_STATE for path in part.glob(pattern)
    )
    return sorted(checkpoint / name for name in own) or sorted(unlisted)


def _is_mark(path: str) -> bool:
    return os.path.basename(path) == COMPLETION_MARK


def _exchange(a: Path, b: Path) -> bool:
    """Swap two folders in one step, where the system can."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    here = _AT_CURRENT_FOLDER
    return rename is not None and rename(here, bytes(a), here, bytes(b), _RENAME_EXCHANGE) == 0


class Workshop:
    """A hidden folder beside some checkpoints, in which the next one is written.

    `draft` is never trusted. What stands under `ready` is whole, and is on its way into place.
    """

    def __init__(self, parent: Path, name: str = "checkpoints") -> None:
        self.parent, self.folder = parent, parent / f".{name}.writing"
        self.draft, self._ready = self.folder / "draft", self.folder / "ready"

    @classmethod
    def beside(cls, checkpoint: Path) -> "Workshop":
        checkpoint = checkpoint.resolve()
        return cls(checkpoint.parent, "checkpoints" if is_numbered(checkpoint) else checkpoint.name)

    @property
    def is_moving(self) -> bool:
        """Whether a checkpoint is on its way into place."""
        return any(self._ready.glob("*"))

    def recover(self) -> None:
        """Finish what a killed run began."""
        for ready in self._ready.glob("*"):
            with writing(self.parent / ready.name):
                self._move_files(ready, self.parent / ready.name)

    def new_draft(self) -> None:
        with writing(self.draft):
            self.discard_draft()
            self.draft.mkdir(parents=True)

    def discard_draft(self) -> None:
        shutil.rmtree(self.draft, ignore_errors=True)

    def commit(self, target: Path) -> None:
        """Make the synced draft the checkpoint `target`."""
        with writing(target):
            if not target.exists():
                self.draft.rename(target)
            elif not (self._may_swap(target) and _exchange(self.draft, target)):
                self._ready.mkdir(exist_ok=True)
                ready = self.draft.rename(self._ready / target.name)
                sync_folder(self._ready)
                self._move_files(ready, target)
            sync_folder(self.parent)
        self.discard_draft()

    def _may_swap(self, target: Path) -> bool:
        holds_only_checkpoint = files_in(target) <= own_files(target) | files_in(self.draft)
        return holds_only_checkpoint and not Path.cwd().is_relative_to(target.resolve())

    def _move_files(self, ready: Path, target: Path) -> None:
        """File by file, with the mark of completion away meanwhile. It can be repeated after a kill."""
        files = sorted(files_in(ready), key=_is_mark)
        for mark in filter(_is_mark, files):
            (target / mark).unlink(missing_ok=True)
        for path in files:
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(ready / path, target / path)
        sync_folder(target)
        shutil.rmtree(ready)

    def delete(self, checkpoint: Path) -> None:
        """Remove a checkpoint, but nothing else that is in its folder."""
        try:
            own = own_files(checkpoint) or set(filter(_is_mark, files_in(checkpoint)))
            if own == files_in(checkpoint):
                self.discard_draft()
                checkpoint.rename(self.draft)
                self.discard_draft()
                return
            for path in sorted(own, key=_is_mark, reverse=True):
                (checkpoint / path).unlink()
            log.warning(
                "%s is no longer a checkpoint, but stays, for files that petapy did not write", checkpoint
            )
        except OSError as error:
            log.warning("could not delete the older checkpoint %s: %s", checkpoint, error.strerror)

    def tidy(self) -> None:
        self.discard_draft()
        if not self.is_moving:
            shutil.rmtree(self.folder, ignore_errors=True)
