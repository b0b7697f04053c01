"""Changes to an HDF5 file that happen completely or not at all.

HDF5 rewrites its own indexes in place, so a process that is killed while writing can ruin the whole file.
Here the library sees the file through a `PatchedFile`. New bytes past the old end go to disk, where nothing
refers to them yet. Changes to old bytes are held back, saved in a journal beside the file, and only then
applied. Whoever finds a journal applies it again. The file's user block counts the commits, which tells a
reader whether one came in between, and whether a journal belongs to this file.
"""

import io
import os
import secrets
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from petapy.errors import DataError
from petapy.io.replacing import replacing

Result = TypeVar("Result")
Patch = tuple[int, bytes]

USER_BLOCK_SIZE = 512
COMMIT_COUNT = struct.Struct("<q")
PATCH_HEAD = struct.Struct("<qq")  # place and length
# What h5py raises for a damaged file.
HDF5_ERRORS = (OSError, KeyError, ValueError, RuntimeError, TypeError)


class PatchedFile(io.RawIOBase):
    """A file as it would be with `patches` applied. Writes to its present bytes become further patches."""

    def __init__(self, file: BinaryIO, patches: list[Patch]) -> None:
        self._file, self.patches = file, patches
        self._old_size = os.fstat(file.fileno()).st_size
        self.failure: OSError | None = None

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def readinto(self, buffer: Any) -> int:
        start = self.tell()
        data = bytearray(self._file.read(len(buffer)).ljust(len(buffer), b"\0"))
        for place, patch in self.patches:
            first, stop = max(place, start), min(place + len(patch), start + len(data))
            if first < stop:
                data[first - start : stop - start] = patch[first - place : stop - place]
        memoryview(buffer).cast("B")[:] = data
        return len(data)

    def write(self, buffer: Any) -> int:
        start, data = self.tell(), bytes(buffer)
        held = data[: max(self._old_size - start, 0)]
        if held:
            self.patches.append((start, held))
        with self._deferred_failure():
            _write_at(self._file, start + len(held), data[len(held) :])
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        """Only grow: bytes past the end that HDF5 has recorded do no harm."""
        if size is not None and size > os.fstat(self._file.fileno()).st_size:
            with self._deferred_failure():
                self._file.truncate(size)
        return size or 0

    @contextmanager
    def _deferred_failure(self) -> Iterator[None]:
        """HDF5 cannot close a file after a failed write, so it is not told of a full disk."""
        try:
            yield
        except OSError as error:
            self.failure = error


@contextmanager
def creating(path: Path) -> Iterator[Any]:
    """Give a new `h5py.File`, which takes the place of `path` if the block succeeds."""
    import h5py

    # Chunks that are not yet full get rewritten; a saved list of free space lets later commits reuse theirs.
    options = {"userblock_size": USER_BLOCK_SIZE, "fs_strategy": "fsm", "fs_persist": True}
    image = io.BytesIO()
    with h5py.File(image, "w", track_order=True, **options) as hdf5:
        yield hdf5
    COMMIT_COUNT.pack_into(image.getbuffer(), 0, secrets.randbits(62))
    with replacing(path) as temporary:
        temporary.write_bytes(image.getvalue())
    _journal_path(path).unlink(missing_ok=True)


@contextmanager
def changing(path: Path) -> Iterator[Any]:
    """Give the `h5py.File` to change. The changes count only if the block succeeds."""
    import h5py

    with _reported(path, "written"), path.open("rb+", buffering=0) as file:
        _apply(path, file, _state(path, file)[0])
        patched = PatchedFile(file, [])
        try:
            with h5py.File(patched, "r+") as hdf5:
                yield hdf5
        finally:
            if patched.failure:
                raise patched.failure
        patches = [*patched.patches, (0, COMMIT_COUNT.pack(_commit_count(file) + 1))]
        os.fsync(file.fileno())
        with replacing(_journal_path(path)) as journal:
            journal.write_bytes(b"".join(PATCH_HEAD.pack(place, len(data)) + data for place, data in patches))
        _apply(path, file, patches)


def read_consistently(path: Path, read: Callable[[Any], Result]) -> Result:
    """Call `read` with the `h5py.File` as of one commit, again if a running simulation made another."""
    import h5py

    with _reported(path, "read"), path.open("rb", buffering=0) as file:
        while True:
            state = _state(path, file)
            try:
                with h5py.File(PatchedFile(file, state[0]), "r") as hdf5:
                    result = read(hdf5)
            except HDF5_ERRORS:
                if _state(path, file) == state:
                    raise
            else:
                if _state(path, file) == state:
                    return result


@contextmanager
def _reported(path: Path, action: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except HDF5_ERRORS as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"{path}: cannot be {action} as HDF5: {reason}") from None


def _journal_path(path: Path) -> Path:
    return path.with_name(path.name + ".journal")


def _commit_count(file: BinaryIO) -> int:
    file.seek(0)
    return int.from_bytes(file.read(COMMIT_COUNT.size), "little")


def _state(path: Path, file: BinaryIO) -> tuple[list[Patch], int]:
    """The patches of an unfinished commit, and the commit count. The journal must be looked at first."""
    try:
        journal = io.BytesIO(_journal_path(path).read_bytes())
    except FileNotFoundError:
        journal = io.BytesIO()
    patches = []
    while len(head := journal.read(PATCH_HEAD.size)) == PATCH_HEAD.size:
        place, length = PATCH_HEAD.unpack(head)
        patches.append((place, journal.read(length)))
    count = _commit_count(file)
    # The count is the last patch, so a journal with any other count is finished, or another file's.
    is_pending = patches[-1:] == [(0, (count + 1).to_bytes(COMMIT_COUNT.size + 1, "little")[:-1])]
    return patches if is_pending else [], count


def _apply(path: Path, file: BinaryIO, patches: list[Patch]) -> None:
    for place, data in patches:
        _write_at(file, place, data)
    if patches:
        os.fsync(file.fileno())
        _journal_path(path).unlink()


def _write_at(file: BinaryIO, place: int, data: bytes) -> None:
    file.seek(place)
    remaining = memoryview(data)
    while remaining:
        remaining = remaining[file.write(remaining) :]
