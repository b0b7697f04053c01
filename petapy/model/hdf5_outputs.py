"""With `outputFormat: hdf5`, the frames of all layers and connections go to one file."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from petapy.errors import DataError
from petapy.io.durable import writing
from petapy.io.hdf5 import RUN_FILE, Hdf5Writer, hdf5_names, read_hdf5
from petapy.io.pvp.encoding import compress, decompress, extremes
from petapy.io.pvp.header import Kind
from petapy.model.outputs import ActivityFile, Outputs, WeightFile, replaced_file, warn_of_fresh_start
from petapy.model.state import StateEntry, attribute
from petapy.parallel.team import Ranks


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

    def write(self, time: float, data: np.ndarray, **layout: Any) -> None:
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
        self.writer.append(self.name, time, np.where(used, data, 0))
        self.frames += 1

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

    def _is_lost(self, path: Path, time: float) -> bool:
        """Whether the file that the checkpoint of this time measured is gone, or was since begun afresh."""
        if not path.exists():
            return True
        had_frames = any(series.frames for series in self._series)
        return had_frames and not any((read_hdf5(path, x).times[:1] <= time).any() for x in hdf5_names(path))

    def check_resumable(self, time: float) -> None:
        super().check_resumable(time)
        path, begun = self.path(RUN_FILE), [series for series in self._series if series.frames]
        if not (path and begun) or self._is_lost(path, time):
            return
        names = hdf5_names(path)
        for series in begun:
            times = read_hdf5(path, series.name).times if series.name in names else np.empty(0)
            if (times[: series.frames] > time).any():
                raise replaced_file(path)
            if (found := len(times)) < series.frames:
                raise DataError(
                    f"{path} has {found} frames of {series.name}, but had {series.frames} at the checkpoint. "
                    "Restore it, or move it away to start it afresh"
                )

    def open(self, restart_time: float | None) -> None:
        super().open(restart_time)
        path = self.path(RUN_FILE)
        if path is None:
            return
        if restart_time is not None and self._is_lost(path, restart_time):
            warn_of_fresh_start(path)
            for series in self._series:
                series.frames = 0
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        self._writer = Hdf5Writer(path, self._model_text(), resume=restart_time is not None)
        for series in self._series:
            series.length = 0  # of a PVP file, which a checkpoint of the other format may have given
            series.begin(self._writer)

    def sync(self, time: float) -> None:
        super().sync(time)
        self.close()

    def close(self) -> None:
        if self._writer:
            self._writer.flush()
