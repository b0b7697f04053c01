"""Writing that fails with a clear message, and that survives a crash once it has succeeded."""

import errno
import fcntl
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from petapy.errors import PetapyError
from petapy.paths import shown

File = TypeVar("File")
_SYNCS_AT_ONCE = 32
_ADVICE = {
    errno.ENOSPC: "Free some space",
    errno.EDQUOT: "Free some space",
    errno.EFBIG: "Raise the limit on file size",
}


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = _ADVICE.get(error.errno or 0, "Choose a folder that you can write to")
        raise PetapyError(f"cannot write {shown(path)}: {error.strerror or error}. {advice}") from error


def sync_file(path: Path) -> None:
    with writing(path), path.open("ab") as file:
        os.fsync(file.fileno())


def sync_all(sync: Callable[[File], None], files: Iterable[File]) -> None:
    """Each sync waits for the disk, and those that wait together share one commit of its journal."""
    with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
        list(pool.map(sync, files))


def sync_folder(folder: Path) -> None:
    """Make the folder's list of names durable, where the file system can."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):
            os.fsync(descriptor)
        # On macOS, fsync leaves data in the drive's cache. This empties it, also of the files synced before.
        if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
            with suppress(OSError):
                fcntl.fcntl(descriptor, full_sync)
    finally:
        os.close(descriptor)
