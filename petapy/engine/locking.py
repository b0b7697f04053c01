"""Two runs must not write to one folder. The kernel holds the lock, so a killed run leaves none behind."""

import errno
import fcntl
import logging
import os
import tempfile
from pathlib import Path

from petapy.errors import PetapyError
from petapy.io.durable import writing

log = logging.getLogger("petapy")


def require_writable(folder: Path) -> None:
    with writing(folder):
        tempfile.TemporaryFile(dir=folder).close()


class FolderLocks:
    def __init__(self) -> None:
        self._descriptors: dict[Path, int] = {}

    def take(self, folder: Path, guards: Path | None = None) -> None:
        """Make a folder, see that it can be written, and lock it. `guards` is what the user knows it as."""
        folder, known_as = folder.resolve(), guards or folder
        if folder in self._descriptors:
            return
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
        self._descriptors[folder] = descriptor

    def holds(self, folder: Path) -> bool:
        return folder.resolve() in self._descriptors

    def release(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])
