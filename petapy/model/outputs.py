"""The files that grow while a model runs. A restart cuts each back to its length at the checkpoint."""

import itertools
import logging
import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from petapy.errors import DataError
from petapy.io import pvp
from petapy.io.durable import writing
from petapy.io.pvp.encoding import sparse_frames
from petapy.model.late_start import LateStart
from petapy.model.state import StateEntry, attribute
from petapy.parallel.team import Ranks

log = logging.getLogger("petapy")


def warn_of_fresh_start(path: Path) -> None:
    reason = "began after the checkpoint" if path.exists() else "is missing"
    log.warning("%s %s, so it starts afresh at the checkpoint's time", path, reason)


def replaced_file(path: Path) -> DataError:
    return DataError(
        f"{path} was started afresh after the checkpoint had measured it. "
        "Restore the original, or move it away to start it afresh again"
    )


class OutputFile:
    """A file that is only appended to. `path` is None on ranks that do not write it.

    It is open only while it is written, since a model can have a probe file for each of thousands of elements.
    """

    def __init__(self, path: Path | None, header: bytes = b"") -> None:
        self.path, self.header = path, header
        self.length = 0
        self._is_synced = True
        # The time at which a restart began the file afresh, until its first bytes are noted.
        self._late_start: float | None = None

    def _is_lost(self, time: float) -> bool:
        """Whether the file that the checkpoint of this time measured is gone, or was since begun afresh."""
        assert self.path
        began = LateStart(self.path, len(self.header)).time()
        return not self.path.exists() or (began is not None and began >= time)

    def check_resumable(self, time: float) -> None:
        if not (self.path and self.length) or self._is_lost(time):
            return
        late_start = LateStart(self.path, len(self.header))
        if late_start.time() is not None and not late_start.was_measured(time, self.length):
            raise replaced_file(self.path)
        if self.path.stat().st_size < self.length:
            raise DataError(
                f"{self.path} has {self.path.stat().st_size} bytes, but had {self.length} at the checkpoint. "
                "Restore it, or move it away to start it afresh"
            )

    def open(self, restart_time: float | None) -> None:
        if self.path is None:
            return
        is_lost = restart_time is not None and self.length and self._is_lost(restart_time)
        if is_lost:
            warn_of_fresh_start(self.path)
            self.length = 0
        with writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab") as file:
                file.truncate(self.length)
        if not self.length:
            self.append([self.header])
        if restart_time is not None and self.length == len(self.header):
            late_start = LateStart(self.path, len(self.header))
            if is_lost or late_start.time() is not None:
                late_start.note(restart_time)
                self._late_start = restart_time

    def append(self, chunks: Iterable[bytes]) -> None:
        if self.path is None:
            for _ in chunks:  # making them may involve other ranks
                pass
            return
        chunks = iter(chunks)
        if self._late_start is not None and (first := next(filter(None, chunks), None)):
            LateStart(self.path, len(self.header)).note(self._late_start, first)
            self._late_start, chunks = None, itertools.chain([first], chunks)
        with writing(self.path), self.path.open("ab") as file:
            self.length += sum(map(file.write, chunks))
        self._is_synced = False

    def sync(self, time: float) -> None:
        if self.path is None:
            return
        if not self._is_synced:
            with writing(self.path), self.path.open("ab") as file:
                os.fsync(file.fileno())
            self._is_synced = True
        LateStart(self.path, len(self.header)).note_checkpoint(time, self.length)

    def state(self, name: str) -> Iterator[StateEntry]:
        for stream in ("Read", "Write"):
            yield attribute(f"{name}_FileStream{stream}", self, "length", np.int64)


class ActivityFile(OutputFile):
    def __init__(self, path: Path | None, name: str, shape: tuple[int, ...], sparse: bool) -> None:
        super().__init__(path, pvp.activity_header(shape, 0, sparse=sparse))
        self.name, self.sparse = name, sparse
        self.frames = 0

    def open(self, restart_time: float | None) -> None:
        super().open(restart_time)
        if self.length == len(self.header):
            self.frames = 0
        self._write_frame_count()

    def write(self, frames: Iterable[tuple[float, np.ndarray]]) -> None:
        def encoded() -> Iterator[bytes]:
            for time, frame in frames:
                self.frames += 1
                yield pvp.activity_frame(time, frame, sparse=self.sparse)

        self.append(encoded())
        self._write_frame_count()

    def write_many(self, times: np.ndarray, frames: np.ndarray) -> None:
        """Like `write`, but quick for the many small frames of a spiking layer."""
        if self.sparse and self.path:
            self.frames += len(frames)
            self.append([sparse_frames(times, frames)])
            self._write_frame_count()
        else:
            self.write(zip(times.tolist(), frames, strict=True))

    def _write_frame_count(self) -> None:
        if self.path:
            with writing(self.path), self.path.open("r+b") as file:
                file.seek(pvp.FRAME_COUNT_OFFSET)
                file.write(struct.pack("<i", self.frames))

    def entries(self) -> Iterator[StateEntry]:
        yield attribute(f"{self.name}_numframes{'_sparse' * self.sparse}", self, "frames", np.int32)
        yield from self.state(f"{self.name}_filepos")


class WeightFile(OutputFile):
    def __init__(self, path: Path | None, name: str) -> None:
        super().__init__(path)
        self.name = name

    def write(self, time: float, data: np.ndarray, **layout: Any) -> None:
        """Called on the cell's leader only. `layout` is as for `pvp.weight_frame`."""
        self.append([pvp.weight_frame(time, data, **layout)])

    def entries(self) -> Iterator[StateEntry]:
        return self.state(f"{self.name}_filepos")


class ElementFiles:
    """A text file per batch element, each written by the first rank that has the element."""

    def __init__(self, outputs: "Outputs", name: str, elements: range, header: str) -> None:
        self._cell, self._elements, self._name = outputs.ranks.cell, elements, Path(name)
        writes = outputs.ranks.space.leads
        self.files = [
            outputs.add(OutputFile(outputs.path(self._file(b), writes), header.encode())) for b in elements
        ]

    def _file(self, element: int) -> str:
        return str(self._name.with_name(f"{self._name.stem}_batchElement_{element}{self._name.suffix}"))

    def entries(self) -> Iterator[StateEntry]:
        """Every rank of the cell must call this."""
        mine = dict(zip(self._elements, self.files, strict=True))
        lengths: dict[int, int] = {}
        for part in reversed(self._cell.gather_all({element: file.length for element, file in mine.items()})):
            lengths.update(part)
        for element, length in sorted(lengths.items()):
            file = mine.get(element) or OutputFile(None)
            file.length = length
            yield from file.state(f"{self._file(element).replace('/', '_')}_filepos")


class Outputs:
    """Makes the files of one column. Nothing is touched before `open`, and never if there is no folder."""

    def __init__(self, folder: Path | None, ranks: Ranks) -> None:
        self.folder = folder / ranks.cell_folder if folder else None
        self.ranks = ranks
        self._files: list[OutputFile] = []

    @property
    def enabled(self) -> bool:
        return self.folder is not None

    def path(self, name: str, writes: bool | None = None) -> Path | None:
        """Where a file goes, if this rank writes it. By default the cell's leader does."""
        return (
            self.folder / name
            if self.folder and (self.ranks.cell.leads if writes is None else writes)
            else None
        )

    def add(self, file: Any) -> Any:
        self._files.append(file)
        return file

    def text(self, name: str) -> OutputFile:
        return self.add(OutputFile(self.path(name)))

    def per_element(self, name: str, elements: range, header: str = "") -> ElementFiles:
        return ElementFiles(self, name, elements, header)

    def activity(self, name: str, shape: tuple[int, ...], sparse: bool) -> ActivityFile:
        """`shape` is that of the cell's frames: (ny, nx, nf)."""
        return self.add(ActivityFile(self.path(f"{name}.pvp"), name, shape, sparse))

    def weights(self, name: str) -> WeightFile:
        return self.add(WeightFile(self.path(f"{name}.pvp"), name))

    def paths(self) -> list[Path]:
        """The files that this rank writes."""
        return [file.path for file in self._files if file.path]

    def check_resumable(self, time: float) -> None:
        for file in self._files:
            file.check_resumable(time)

    def open(self, restart_time: float | None) -> None:
        for file in self._files:
            file.open(restart_time)

    def sync(self, time: float) -> None:
        """Make all that a checkpoint is about to record survive a crash of the machine."""
        for file in self._files:
            file.sync(time)

    def close(self) -> None:
        """Nothing stays open between writes."""
