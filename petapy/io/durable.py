"""Writing that fails with a clear message, and that survives a crash once it has succeeded."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from petapy.errors import PetapyError
from petapy.paths import shown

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
