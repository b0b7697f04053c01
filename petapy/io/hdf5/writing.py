"""Add frames to a run's HDF5 file."""

import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from petapy.errors import DataError
from petapy.io.hdf5.layout import (
    FORMAT,
    FORMAT_VERSION,
    append_frames,
    create_group,
    cut_back,
    require_ours,
    stored_form,
)
from petapy.io.hdf5.transactions import changing, creating, read_consistently
from petapy.io.pvp.header import Kind
from petapy.io.sparse_frames import SparseFrames
from petapy.version import __version__

# Frames wait in memory until there are this many bytes of them, or for this long.
MAX_WAITING_BYTES = 2**23
MAX_WAITING_SECONDS = 1.0
BLOCK_OVERHEAD_BYTES = 500


@dataclass
class _Series:
    kind: Kind
    count: int
    # Of each block of frames that waits.
    times: list[np.ndarray] = field(default_factory=list)
    frames: list[np.ndarray | SparseFrames] = field(default_factory=list)


class Hdf5Writer:
    """Writes so that the file is whole at every moment. It is open only during a `flush`.

    `model` is the model's text. Without `resume`, an existing file is replaced.
    """

    def __init__(self, path: Path, model: str = "", *, resume: bool = False) -> None:
        self.path = path.absolute()
        self._series: dict[str, _Series] = {}
        self._waiting_bytes = 0
        self._lock = threading.RLock()
        self._timer: threading.Timer | None = None
        resume = resume and path.exists()
        if resume:
            read_consistently(path, lambda hdf5: require_ours(hdf5, path))
        with changing(path) if resume else creating(path) as hdf5:
            hdf5.attrs.update(format=FORMAT, format_version=FORMAT_VERSION)
            hdf5.attrs.update(
                petapy_version=__version__, model=model.encode(errors="backslashreplace").decode()
            )

    def start(
        self,
        name: str,
        kind: Kind,
        frame_shape: tuple[int, ...],
        *,
        grid: tuple[int, ...] | None = None,
        margin: tuple[int, ...] = (0, 0),
        keep: int = 0,
    ) -> None:
        """Begin the frames of a layer or connection, after the first `keep` that the file has of it."""
        if "/" in name or name in ("", "."):
            raise DataError(f"{self.path}: {name!r} cannot be the name of an HDF5 group")
        with self._lock, changing(self.path) as hdf5:
            found = len(hdf5[name]["times"]) if name in hdf5 else 0
            if found < keep:
                raise DataError(f"{self.path} has {found} frames of {name}, but the checkpoint counts {keep}")
            if keep:
                group = hdf5[name]
                if (group.attrs["kind"], tuple(group.attrs["frame_shape"])) != (kind, tuple(frame_shape)):
                    raise DataError(f"{self.path}: the frames of {name} are of another kind or size")
                cut_back(group, keep)
            else:
                hdf5.pop(name, None)
                group = create_group(hdf5, name, kind, tuple(frame_shape))
                if "weights" in kind:
                    group.attrs.update(grid=grid or (1, 1, frame_shape[1]), margin=margin)
            self._series[name] = _Series(kind, keep)

    def append(self, name: str, time: float, frame: np.ndarray) -> None:
        self.extend(name, np.array([time]), stored_form(frame[np.newaxis], self._series[name].kind))

    def extend(self, name: str, times: np.ndarray, frames: np.ndarray | SparseFrames) -> None:
        """Many frames at once, in the form of their kind. The arrays must not change afterwards."""
        series, arrays = self._series[name], frames if isinstance(frames, SparseFrames) else [frames]
        with self._lock:
            series.times.append(times)
            series.frames.append(frames)
            series.count += len(times)
            self._waiting_bytes += BLOCK_OVERHEAD_BYTES + sum(part.nbytes for part in (times, *arrays))
            if self._waiting_bytes >= MAX_WAITING_BYTES:
                self.flush()
            elif self._timer is None:
                self._timer = threading.Timer(MAX_WAITING_SECONDS, self._flush_in_background)
                self._timer.start()

    def flush(self) -> None:
        """Put every frame on disk."""
        with self._lock:
            if self._timer is not None:
                self._timer.cancel()
                self._timer = None
            waiting = {name: series for name, series in self._series.items() if series.frames}
            if not waiting:
                return
            with changing(self.path) as hdf5:
                for name, series in waiting.items():
                    times = np.concatenate(series.times)
                    # A commit that was interrupted after its journal may have stored these frames already.
                    cut_back(hdf5[name], series.count - len(times))
                    append_frames(hdf5[name], times, series.frames)
            for series in waiting.values():
                series.times, series.frames = [], []
            self._waiting_bytes = 0

    def _flush_in_background(self) -> None:
        # The frames go on waiting, so the simulation's own next flush reports the failure.
        with suppress(DataError):
            self.flush()
