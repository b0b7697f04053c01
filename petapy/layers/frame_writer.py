"""A layer's output file."""

import math
from collections.abc import Iterator

import numpy as np

from petapy.core.records import Recorder
from petapy.core.schedules import Due, PlannedOutput, Schedule, WriteClock
from petapy.core.state import StateEntry, next_write
from petapy.io.sparse_frames import SparseFrames
from petapy.layers.recorders import FrameRecorder, SpikeRecorder
from petapy.layers.spike_lists import SpikeHistory

# A layer that is written this often is recorded in every step, so that writing does not interrupt the steps.
_FREQUENT_STEPS = 4
# The bytes before a frame's values.
_HEAD, _SPARSE_HEAD = 8, 12


class FrameWriter:
    """A negative `interval` means no file."""

    def __init__(self, spikes: SpikeHistory, first: float, interval: float, is_sparse: bool) -> None:
        self._spikes, activity = spikes, spikes.published
        self._activity, self.context, self._is_sparse = activity, activity.context, is_sparse
        dt, extent, name = self.context.dt, activity.extent, activity.name
        self._first, self.clock = first, WriteClock(first, interval, dt / 2, self.context.settings.exactTimes)
        self.file = None
        if interval >= 0:
            shape = self.context.ranks.cell.whole_shape(extent.local, extent.spread)[1:]
            self.file = self.context.outputs.activity(name, shape, is_sparse)
        self.is_on = self.file is not None and self.context.outputs.enabled
        self._recorder = self._new_recorder() if self.is_on and interval <= _FREQUENT_STEPS * dt else None
        if self._recorder:
            self.context.recorders.append(self._recorder)

    def _new_recorder(self) -> Recorder | None:
        if self._is_sparse:
            return SpikeRecorder(self._spikes, self.context.ranks.cell, self._write_spikes)
        recorder = FrameRecorder(self._activity, self._write_steps)
        return recorder if recorder.room >= _FREQUENT_STEPS else None

    def schedules(self) -> list[Schedule]:
        return [self.clock] if self.is_on and not self._recorder else []

    def planned_output(self) -> Iterator[PlannedOutput]:
        frames, dense = self.context.settings.nbatch, 4 * math.prod(self._activity.extent.whole[1:])
        least, most = (_SPARSE_HEAD, _SPARSE_HEAD + 2 * dense) if self._is_sparse else (_HEAD + dense,) * 2
        if self.is_on:
            yield PlannedOutput("writeStep", self._first, self.clock.interval, frames * least, frames * most)

    def write_if_due(self, due: Due) -> None:
        if self.clock in due:
            self._write([(self.context.time, self.context.read(self._activity.interior()))])

    def _write_spikes(self, times: np.ndarray, frames: SparseFrames) -> None:
        assert self.file
        is_due, batch = self.clock.take_each(times), len(frames.counts) // len(times)
        self.context.backlog.add(
            self.file.write_sparse, times[is_due].repeat(batch), frames.only(is_due.repeat(batch))
        )

    def _write_steps(self, times: np.ndarray, values: np.ndarray) -> None:
        assert self.file
        if not (is_due := self.clock.take_each(times)).all():
            times, values = times[is_due], values[is_due]
        if self.context.ranks.cell.is_alone:
            frames = values.reshape(-1, *values.shape[2:])
            self.context.backlog.add(self.file.write_dense, times.repeat(values.shape[1]), frames)
        else:
            self._write(list(zip(times.tolist(), values, strict=True)))

    def _write(self, batches: list[tuple[float, np.ndarray]]) -> None:
        assert self.file
        team, spread = self.context.ranks.cell, self._activity.extent.spread
        frames = ((time, frame) for time, batch in batches for frame in team.frames(batch, spread))
        if team.is_alone:
            self.context.backlog.add(self.file.write, frames)
        else:
            self.file.write(frames)

    def state(self) -> Iterator[StateEntry]:
        yield next_write(self._activity.name, self.context, self.clock)
        if self.file:
            yield from self.file.entries()
