"""With `outputFormat: hdf5`, the frames of all layers and connections go to one file."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from petapy.core.state import StateEntry, attribute
from petapy.io.durable import writing
from petapy.io.frames import frames_per_block
from petapy.io.hdf5 import RUN_FILE, Hdf5Writer, hdf5_names, read_hdf5
from petapy.io.pvp.encoding import compress, decompress, extremes
from petapy.io.pvp.header import Kind
from petapy.io.sparse_frames import SparseFrames
from petapy.parallel.team import Ranks
from petapy.storage.outputs import ActivityFile, Comparison, Fit, Outputs, WeightFile, mark_of


class ActivitySeries(ActivityFile):
    """Has no PVP file, but the same checkpoint entries. `writer` is None on ranks that do not write."""

    writer: Hdf5Writer | None = None

    def __init__(self, name: str, shape: tuple[int, ...], sparse: bool) -> None:
        super().__init__(None, name, shape, sparse)
        self.shape = shape

    def begin(self, writer: Hdf5Writer) -> None:
        self.writer = writer
        writer.start(self.name, "sparse" if self.sparse else "dense", self.shape, keep=self.frames)

    def write(self, frames: Iterable[tuple[float, np.ndarray]]) -> None:
        for time, frame in frames:
            self.frames += 1
            if self.writer:
                self.writer.append(self.name, time, frame)

    def write_dense(self, times: np.ndarray, frames: np.ndarray) -> None:
        self._extend(times, np.array(frames, np.float32))

    def write_sparse(self, times: np.ndarray, frames: SparseFrames) -> None:
        self._extend(times, frames)

    def _extend(self, times: np.ndarray, frames: np.ndarray | SparseFrames) -> None:
        self.frames += len(times)
        if self.writer and len(times):
            self.writer.extend(self.name, times, frames)


class WeightSeries(WeightFile):
    """Its shape is known only from its first frame."""

    writer: Hdf5Writer | None = None

    def __init__(self, name: str) -> None:
        super().__init__(None, name)
        self.frames = 0
        self._is_started = False

    def begin(self, writer: Hdf5Writer) -> None:
        self.writer = writer
        if self.name in hdf5_names(writer.path):
            earlier = read_hdf5(writer.path, self.name)
            writer.start(self.name, earlier.kind, earlier.values.shape[1:], keep=self.frames)

    def write(self, times: np.ndarray, data: np.ndarray, **layout: Any) -> None:
        if self.writer is None:
            return
        if not self._is_started:
            kind: Kind = "shared weights" if layout["shared"] else "local weights"
            grid, margin = layout["grid"], layout.get("margin", (0, 0))
            self.writer.start(self.name, kind, data.shape, grid=grid, margin=margin, keep=self.frames)
            self._is_started = True
        used = True if layout.get("in_use") is None else layout["in_use"][..., np.newaxis]
        if layout.get("compressed"):
            limits = extremes(data, used)
            data = decompress(compress(data, *limits, to_nearest=layout["shared"]), *limits)
        frame, together = np.where(used, data, np.float32(0)), frames_per_block(data.nbytes)
        for some in np.split(times, range(together, len(times), together)):
            self.writer.extend(self.name, some, np.broadcast_to(frame, (len(some), *frame.shape)))
        self.frames += len(times)

    def entries(self) -> Iterator[StateEntry]:
        yield attribute(f"{self.name}_numframes", self, "frames", np.int32, optional=True)
        yield from super().entries()


class Hdf5Outputs(Outputs):
    """Text files stay as they are. `model_text` gives the parameters that the run uses."""

    def __init__(self, folder: Path | None, ranks: Ranks, model_text: Callable[[], str]) -> None:
        super().__init__(folder, ranks)
        self._model_text = model_text
        self._series: list[ActivitySeries | WeightSeries] = []
        self._writer: Hdf5Writer | None = None

    def activity(self, name: str, shape: tuple[int, ...], sparse: bool) -> ActivityFile:
        self._series.append(series := ActivitySeries(name, shape, sparse))
        return series

    def weights(self, name: str) -> WeightFile:
        self._series.append(series := WeightSeries(name))
        return series

    def paths(self) -> list[Path]:
        return [*super().paths(), *filter(None, [self.path(RUN_FILE)])]

    def _mark(self, path: Path, series: ActivitySeries | WeightSeries) -> str:
        stored, last = read_hdf5(path, series.name), series.frames - 1
        return mark_of(stored.times[last].tobytes() + np.asarray(stored.values[last]).tobytes())

    def compare(self, marks: Mapping[str, str], time: float) -> list[Comparison]:
        path = self.path(RUN_FILE)
        return [*super().compare(marks, time), *([self._compare(path, marks, time)] if path else [])]

    def _compare(self, path: Path, marks: Mapping[str, str], time: float) -> Comparison:
        begun = [series for series in self._series if series.frames]
        if not (begun and path.is_file()):
            return Comparison(path, "missing" if begun else "new")
        names = hdf5_names(path)
        fit: Fit = "same"
        for series in begun:
            times = read_hdf5(path, series.name).times if series.name in names else np.empty(0)
            if (times[: series.frames] > time).any():
                return Comparison(path, "another")
            if len(times) < series.frames:
                shortfall = f"{len(times)} frames of {series.name}, but had {series.frames}"
                return Comparison(path, "short", shortfall=shortfall)
            if (mark := marks.get(f"{RUN_FILE}:{series.name}")) is None:
                fit = "long enough"
            elif mark != self._mark(path, series):
                return Comparison(path, "another")
        return Comparison(path, fit, path.stat().st_size)

    def open(self, continued: Collection[Path], time: float) -> None:
        super().open(continued, time)
        path = self.path(RUN_FILE)
        if path is None:
            return
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        self._writer = Hdf5Writer(path, self._model_text(), resume=path in continued)
        for name in (
            set(hdf5_names(path)) - {series.name for series in self._series} if path in continued else ()
        ):
            stored = read_hdf5(path, name)
            keep = int(np.count_nonzero(stored.times <= time))
            self._writer.start(name, stored.kind, stored.values.shape[1:], keep=keep)
        for series in self._series:
            series.frames *= path in continued
            series.length = 0  # of a PVP file, which a checkpoint of the other format may have given
            series.begin(self._writer)

    def sync(self) -> dict[str, str]:
        self.close()
        path = self.path(RUN_FILE)
        marks = {f"{RUN_FILE}:{x.name}": self._mark(path, x) for x in self._series if path and x.frames}
        return super().sync() | marks

    def close(self) -> None:
        if self._writer:
            self._writer.flush()
