"""Two runs must not write to one folder. The kernel holds the lock, so a killed run leaves none behind."""

import errno
import fcntl
import logging
import os
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from petapy.errors import PetapyError
from petapy.io.durable import writing

log = logging.getLogger("petapy")

_holders: "weakref.WeakValueDictionary[Path, FolderLocks]" = weakref.WeakValueDictionary()


def require_writable(folder: Path) -> None:
    with writing(folder):
        tempfile.TemporaryFile(dir=folder).close()


def has_idle_column(folder: Path) -> bool:
    """Whether a column of this process holds the folder, and would hand it over."""
    return bool((holder := _holders.get(folder.resolve())) and holder.hand_over)


class FolderLocks:
    def __init__(self) -> None:
        self._descriptors: dict[Path, int] = {}
        # If set, another run of this process may call it to have the folders released.
        self.hand_over: Callable[[], None] | None = None

    def take(self, folder: Path, guards: Path | None = None, *, takes_over: bool = False) -> None:
        """Make a folder, see that it can be written, and lock it. `guards` is what the user knows it as."""
        folder, known_as = folder.resolve(), guards or folder
        if folder in self._descriptors:
            return
        if takes_over and (holder := _holders.get(folder)) and holder.hand_over:
            holder.hand_over()
        with writing(known_as):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                os.close(descriptor)
                raise PetapyError(
                    f"another run is writing to {known_as}. Wait for it, or use another folder"
                ) from None
            log.warning(
                "%s cannot be locked (%s): see that no other run writes there", known_as, error.strerror
            )
        self._descriptors[folder], _holders[folder] = descriptor, self

    def reserve(self, folder: Path, guards: Path | None = None) -> None:
        """Lock a folder without changing anything: not if it is missing, or if its holder would hand it over."""
        if folder.is_dir() and not has_idle_column(folder):
            self.take(folder, guards)

    def holds(self, folder: Path) -> bool:
        return folder.resolve() in self._descriptors

    def release(self, *, unlocks: bool = True) -> None:
        while self._descriptors:
            folder, descriptor = self._descriptors.popitem()
            _holders.pop(folder, None)
            if unlocks:  # closing is not enough while a child that was just forked has the descriptor too
                with suppress(OSError):
                    fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)


def _leave_to_parent() -> None:
    for holder in list(_holders.values()):
        holder.release(unlocks=False)


os.register_at_fork(after_in_child=_leave_to_parent)
