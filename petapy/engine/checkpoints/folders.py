"""Putting a finished checkpoint in place, and taking one away, so that a kill at any moment loses nothing."""

import ctypes
import logging
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from petapy.engine.checkpoints.manifest import COMPLETION_MARK, MANIFEST, Damaged, listed_files
from petapy.io.durable import sync_folder, writing

log = logging.getLogger("petapy")

_NUMBERED = re.compile(r"Checkpoint(\d+)")
_CELLS = "block_col*row*elem*"
UNLISTED = "timers.txt"
_AT_CURRENT_FOLDER, _RENAME_EXCHANGE = -100, 2


def numbered(parent: Path) -> list[Path]:
    """The folders named like numbered checkpoints, the latest first."""
    found = [
        (int(m[1]), path) for path in parent.glob("Checkpoint*") if (m := _NUMBERED.fullmatch(path.name))
    ]
    return [path for _, path in sorted(found, reverse=True) if path.is_dir()]


def is_complete(folder: Path) -> bool:
    return (folder / COMPLETION_MARK).exists() or any(folder.glob(f"{_CELLS}/{COMPLETION_MARK}"))


def _files(folder: Path) -> set[str]:
    """Relative paths."""
    found = set()
    for entry in os.scandir(folder):
        inner = _files(Path(entry)) if entry.is_dir(follow_symlinks=False) else None
        found |= {entry.name} if inner is None else {f"{entry.name}/{name}" for name in inner}
    return found


def _own_files(folder: Path) -> set[str]:
    """What petapy is known to have written there. Anything else may be the user's."""
    own = set()
    for part in [folder, *folder.glob(_CELLS)]:
        with suppress(Damaged):
            if (names := listed_files(part)) is not None:
                prefix = "" if part == folder else f"{part.name}/"
                own |= {prefix + name for name in [*names, MANIFEST, UNLISTED]}
    return own & _files(folder)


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
        self._outdated = self.folder / "outdated"

    @classmethod
    def beside(cls, checkpoint: Path) -> "Workshop":
        checkpoint = checkpoint.resolve()
        return cls(
            checkpoint.parent, "checkpoints" if _NUMBERED.fullmatch(checkpoint.name) else checkpoint.name
        )

    def is_moving(self, checkpoint: Path) -> bool:
        """Whether a new version of this checkpoint is on its way into place."""
        return (self._ready / checkpoint.resolve().name).exists()

    @property
    def is_outdated(self) -> bool:
        """Whether a later run than the checkpoint's has begun here, and has not replaced it."""
        return self._outdated.exists()

    def mark_outdated(self, is_outdated: bool) -> None:
        with writing(self._outdated):
            if is_outdated:
                self._outdated.touch()
                sync_folder(self.folder)
            else:
                self._outdated.unlink(missing_ok=True)

    def recover(self) -> None:
        """Finish what a killed run began."""
        for ready in self._ready.glob("*"):
            with writing(self.parent / ready.name):
                self._move_files(ready, self.parent / ready.name)
            self.mark_outdated(False)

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
        self.mark_outdated(False)
        self.discard_draft()

    def _may_swap(self, target: Path) -> bool:
        holds_only_checkpoint = _files(target) <= _own_files(target) | _files(self.draft)
        return holds_only_checkpoint and not Path.cwd().is_relative_to(target.resolve())

    def _move_files(self, ready: Path, target: Path) -> None:
        """File by file, with the mark of completion away meanwhile. It can be repeated after a kill."""
        files = sorted(_files(ready), key=_is_mark)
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
            own = _own_files(checkpoint) or set(filter(_is_mark, _files(checkpoint)))
            if own == _files(checkpoint):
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
        for folder in (self._ready, self.folder):
            with suppress(OSError):
                os.rmdir(folder)
