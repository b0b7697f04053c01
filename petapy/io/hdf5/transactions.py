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
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from petapy.errors import DataError, reason_of
from petapy.io.replacing import replacing

Result = TypeVar("Result")
Patch = tuple[int, bytes]

USER_BLOCK_SIZE = 512
COMMIT_COUNT = struct.Struct("<q")
PATCH_HEAD = struct.Struct("<qq")  # place and length
# A read looks only at the patches of its own pages.
_PAGE_BYTES = 2**15
_JOURNAL_SUFFIX = ".journal"
# What h5py raises for a damaged file.
HDF5_ERRORS = (OSError, KeyError, ValueError, RuntimeError, TypeError)


def _pages(place: int, length: int) -> range:
    return range(place // _PAGE_BYTES, -(-(place + length) // _PAGE_BYTES))


class PatchedFile(io.RawIOBase):
    """A file as it would be with `patches` applied. Writes to its present bytes become further patches."""

    def __init__(self, file: BinaryIO, patches: list[Patch]) -> None:
        self.file, self.patches, self._place = file, list[Patch](), 0
        self._by_page: dict[int, list[Patch]] = defaultdict(list)
        for patch in patches:
            self._hold(*patch)
        self._old_size = os.fstat(file.fileno()).st_size
        self.failure: OSError | None = None

    def _hold(self, place: int, data: bytes) -> None:
        self.patches.append((place, data))
        for page in _pages(place, len(data)):
            self._by_page[page].append((place, data))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence != os.SEEK_SET:
            offset += self._place if whence == os.SEEK_CUR else os.fstat(self.file.fileno()).st_size
        self._place = offset
        return self._place

    def tell(self) -> int:
        return self._place

    def readinto(self, buffer: Any) -> int:
        start, data = self._place, memoryview(buffer).cast("B")
        found, size = 0, len(data)
        while found < size and (count := os.preadv(self.file.fileno(), [data[found:]], start + found)):
            found += count
        if found < size:
            data[found:] = bytes(size - found)
        self._place += size
        for page in _pages(start, size):
            low, high = max(start, page * _PAGE_BYTES), min(start + size, (page + 1) * _PAGE_BYTES)
            for place, patch in self._by_page.get(page, ()):
                first, stop = max(place, low), min(place + len(patch), high)
                if first < stop:
                    data[first - start : stop - start] = patch[first - place : stop - place]
        return size

    def write(self, buffer: Any) -> int:
        start, data = self._place, bytes(buffer)
        self._place += len(data)
        held = data[: max(self._old_size - start, 0)]
        if held:
            self._hold(start, held)
        with self._deferred_failure():
            _write_at(self.file, start + len(held), data[len(held) :])
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        """Only grow: bytes past the end that HDF5 has recorded do no harm."""
        if size is not None and size > os.fstat(self.file.fileno()).st_size:
            with self._deferred_failure():
                self.file.truncate(size)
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


class ConsistentReader:
    """Reads a file as of one commit, again if a running simulation made another.

    Opening takes the library far longer than reading a small frame, so it stays open while the file is unchanged.
    It holds no file of the system's between reads, so there is nothing to close. `look_up` finds what is to be read.
    """

    def __init__(
        self, path: Path, look_up: Callable[[Any, PatchedFile], Any] = lambda hdf5, file: hdf5
    ) -> None:
        self._path, self._look_up = path, look_up
        self._lock = threading.Lock()
        self._version: Any = None
        self.close: Callable[[], Any] = lambda: None

    def __call__(self, read: Callable[[Any], Result]) -> Result:
        path = self._path
        with self._lock, _reported(path, "read"), path.open("rb", buffering=0) as file:
            while True:
                state = _state(path, file)
                try:
                    result = read(self._opened(file, state))
                except HDF5_ERRORS:
                    self._version = None
                    if _state(path, file) == state:
                        raise
                else:
                    if _state(path, file) == state:
                        return result

    def _opened(self, file: BinaryIO, state: tuple[list[Patch], int]) -> Any:
        status = os.fstat(file.fileno())
        version = (state, status.st_ino, status.st_size, status.st_mtime_ns)
        if version != self._version:
            import h5py

            self.close()
            self._version, self._patched = None, PatchedFile(file, state[0])
            hdf5 = h5py.File(self._patched, "r")
            # Also at exit: the library must not call a file object once the interpreter is gone.
            self.close = weakref.finalize(self, hdf5.close)
            self._found, self._version = self._look_up(hdf5, self._patched), version
        self._patched.file = file
        return self._found


def read_consistently(path: Path, read: Callable[[Any], Result]) -> Result:
    """Call `read` with the `h5py.File` as of one commit."""
    reader = ConsistentReader(path)
    try:
        return reader(read)
    finally:
        reader.close()


@contextmanager
def _reported(path: Path, action: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except HDF5_ERRORS as error:
        raise DataError(f"{path}: cannot be {action} as HDF5: {reason_of(error)}") from None


def _journal_path(path: Path) -> Path:
    return path.with_name(path.name + _JOURNAL_SUFFIX)


def _commit_count(file: BinaryIO) -> int:
    file.seek(0)
    return int.from_bytes(file.read(COMMIT_COUNT.size), "little")


def _state(path: Path, file: BinaryIO) -> tuple[list[Patch], int]:
    """The patches of an unfinished commit, and the commit count. The journal must be looked at first."""
    try:
        with open(f"{path}{_JOURNAL_SUFFIX}", "rb") as saved:
            journal = io.BytesIO(saved.read())
    except FileNotFoundError:
        return [], _commit_count(file)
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
