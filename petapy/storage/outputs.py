"""The files that grow while a model runs. A restart cuts each back to its length at the checkpoint."""

import hashlib
import os
import struct
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from petapy.core.state import StateEntry, attribute
from petapy.io import pvp
from petapy.io.durable import sync_all, sync_file, writing
from petapy.io.pvp.encoding import activity_frames, at_each_time, sparse_frames
from petapy.io.sparse_frames import SparseFrames
from petapy.modelfile.text import petavision_bytes
from petapy.parallel.team import Ranks

# A checkpoint knows a file again by this many of its last bytes.
_MARKED_BYTES = 4096

# How a file compares with what a checkpoint says of it. A checkpoint of PetaVision's or of 0.1.0 has no
# marks, so by it a file is at best "long enough". It is "new" if the checkpoint measured nothing.
Fit = Literal["new", "missing", "short", "another", "long enough", "same"]


class Comparison(NamedTuple):
    path: Path
    fit: Fit
    # The bytes that a run needs of it to go on.
    length: int = 0
    shortfall: str = ""


def mark_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class OutputFile:
    """A file that is only appended to. `path` is None on ranks that do not write it.

    It is open only while it is written, since a model can have a probe file for each of thousands of elements.
    """

    def __init__(self, path: Path | None, header: bytes = b"") -> None:
        self.path, self.header = path, header
        self.length = 0
        self._is_synced = True

    def mark(self) -> str:
        """Of the bytes before `length`. The header has no part in it, since it counts later frames too."""
        assert self.path
        with self.path.open("rb") as file:
            start = file.seek(max(len(self.header), self.length - _MARKED_BYTES))
            return mark_of(file.read(max(self.length - start, 0)))

    def compare(self, mark: str | None) -> Comparison:
        assert self.path
        if not (self.length and self.path.is_file()):
            return Comparison(self.path, "missing" if self.length else "new")
        if (size := self.path.stat().st_size) < self.length:
            return Comparison(self.path, "short", shortfall=f"{size} bytes, but had {self.length}")
        fit: Fit = "long enough" if mark is None else "same" if mark == self.mark() else "another"
        return Comparison(self.path, fit, self.length)

    def open(self, continued: Collection[Path]) -> None:
        if self.path is None:
            return
        if self.path not in continued:
            self.length = 0
        with writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab") as file:
                file.truncate(self.length)
        if not self.length:
            self.append([self.header])

    def append(self, chunks: Iterable[bytes | memoryview]) -> None:
        if self.path is None:
            for _ in chunks:  # making them may involve other ranks
                pass
            return
        with writing(self.path), self.path.open("ab") as file:
            self.length += sum(map(file.write, chunks))
        self._is_synced = False

    def sync(self) -> None:
        if self.path and not self._is_synced:
            sync_file(self.path)
            self._is_synced = True

    def state(self, name: str) -> Iterator[StateEntry]:
        for stream in ("Read", "Write"):
            yield attribute(f"{name}_FileStream{stream}", self, "length", np.int64)


class ActivityFile(OutputFile):
    def __init__(self, path: Path | None, name: str, shape: tuple[int, ...], sparse: bool) -> None:
        super().__init__(path, pvp.activity_header(shape, 0, sparse=sparse))
        self.name, self.sparse = name, sparse
        self.frames = 0

    def open(self, continued: Collection[Path]) -> None:
        super().open(continued)
        if self.length == len(self.header):
            self.frames = 0
        self._write_frame_count()

    def write(self, frames: Iterable[tuple[float, np.ndarray]]) -> None:
        def encoded() -> Iterator[memoryview]:
            for time, frame in frames:
                self.frames += 1
                yield pvp.activity_frame(time, frame, sparse=self.sparse)

        self.append(encoded())
        self._write_frame_count()

    def write_dense(self, times: np.ndarray, frames: np.ndarray) -> None:
        """Like `write`, but quick for many small frames."""
        self._append_frames(len(times), activity_frames(times, frames))

    def write_sparse(self, times: np.ndarray, frames: SparseFrames) -> None:
        self._append_frames(len(times), sparse_frames(times, frames))

    def _append_frames(self, count: int, data: memoryview) -> None:
        self.frames += count
        self.append([data])
        self._write_frame_count()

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

    def write(self, times: np.ndarray, data: np.ndarray, **layout: Any) -> None:
        """The same weights at each time. Called on the cell's leader only. `layout` is as for `pvp.weight_frame`."""
        self.append(at_each_time(pvp.weight_frame(0, data, **layout), times))

    def entries(self) -> Iterator[StateEntry]:
        return self.state(f"{self.name}_filepos")


class ElementFiles:
    """A text file per batch element, each written by the first rank that has the element."""

    def __init__(self, outputs: "Outputs", name: str, elements: range, header: str) -> None:
        self._cell, self._elements, self._name = outputs.ranks.cell, elements, Path(name)
        writes = outputs.ranks.space.leads
        self.files = [
            outputs.add(OutputFile(outputs.path(self._file(b), writes), petavision_bytes(header)))
            for b in elements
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
        self.folder = folder.absolute() / ranks.cell_folder if folder else None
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

    def _own(self) -> dict[str, OutputFile]:
        """The files that this rank writes, by the names that checkpoints know them by."""
        return {os.path.relpath(file.path, self.folder): file for file in self._files if file.path}

    def paths(self) -> list[Path]:
        return [file.path for file in self._files if file.path]

    def compare(self, marks: Mapping[str, str], time: float) -> list[Comparison]:
        """This rank's files, against the checkpoint of this time whose state has been loaded, if any."""
        return [file.compare(marks.get(name)) for name, file in self._own().items()]

    def open(self, continued: Collection[Path], time: float) -> None:
        """Cut these files back to their length at the checkpoint, and begin the others."""
        for file in self._files:
            file.open(continued)

    def sync(self) -> dict[str, str]:
        """Make all that a checkpoint is about to record survive a crash of the machine, and give its marks."""
        sync_all(OutputFile.sync, self._files)
        return {name: file.mark() for name, file in self._own().items()}

    def close(self) -> None:
        """Nothing stays open between writes."""
