"""Compiled code, kept on disk. Whatever goes wrong here costs only the time to compile again."""

import functools
import hashlib
import logging
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

log = logging.getLogger("petapy")

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    if chosen := os.environ.get("PETAPY_CACHE_DIR"):
        return Path(chosen)
    shared = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return Path(shared or os.path.expanduser("~/.cache"), "petapy")


def digest(*parts: str) -> str:
    """A name for whatever is made from these parts."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]


def can_store() -> bool:
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
    return os.access(cache_folder(), os.W_OK)


def cached(name: str, make: Callable[[], bytes]) -> bytes:
    """The entry with this file name. If it is missing or damaged, `make()` replaces it."""
    path = cache_folder() / name
    try:
        entry = path.read_bytes()
    except OSError:
        entry = b""
    checksum, contents = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
    if checksum == hashlib.sha256(contents).digest():
        return contents
    contents = make()
    try:
        _store(path, hashlib.sha256(contents).digest() + contents)
    except OSError as error:
        _warn_once(path.parent, error.strerror)
    return contents


def _store(path: Path, entry: bytes) -> None:
    """Other processes see the whole entry or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(entry)
        draft.replace(path)


@functools.cache
def _warn_once(folder: Path, reason: str) -> None:
    log.warning(
        "cannot keep compiled code in %s (%s), so each run compiles again; "
        "set PETAPY_CACHE_DIR to a folder that you can write",
        folder,
        reason,
    )
