"""A layer's output file."""

import math
from collections.abc import Iterator

import numpy as np

from petapy.core.records import RECORD_STEPS, Steps
from petapy.core.schedules import Due, PlannedOutput, Schedule, WriteClock
from petapy.core.state import StateEntry, next_write
from petapy.ir.fields import Field
from petapy.ir.ops import Op, assign
from petapy.layers.activity import PublishedActivity

# A small layer that is written often keeps its frames in a ring, so that writing does not interrupt the steps.
_FREQUENT_STEPS = 4
_HISTORY_BYTES = 16 << 20
# The bytes before a frame's values.
_HEAD, _SPARSE_HEAD = 8, 12


class FrameWriter:
    """A negative `interval` means no file."""

    def __init__(self, activity: PublishedActivity, first: float, interval: float, is_sparse: bool) -> None:
        self._activity, self.context, self._is_sparse = activity, activity.context, is_sparse
        dt, extent, name = self.context.dt, activity.extent, activity.name
        self._first, self.clock = first, WriteClock(first, interval, dt / 2)
        self.file = None
        if interval >= 0:
            shape = self.context.ranks.cell.whole_shape(extent.local, extent.spread)[1:]
            self.file = self.context.outputs.activity(name, shape, is_sparse)
        self.is_on = self.file is not None and self.context.outputs.enabled
        history = Field(f"{name} history", extent.local, slots=RECORD_STEPS)
        in_bulk = interval <= _FREQUENT_STEPS * dt and history.nbytes <= _HISTORY_BYTES
        self.history = history if self.is_on and in_bulk else None

    def schedules(self) -> list[Schedule]:
        return [self.clock] if self.is_on and not self.history else []

    def planned_output(self) -> Iterator[PlannedOutput]:
        frames, dense = self.context.settings.nbatch, 4 * math.prod(self._activity.extent.whole[1:])
        least, most = (_SPARSE_HEAD, _SPARSE_HEAD + 2 * dense) if self._is_sparse else (_HEAD + dense,) * 2
        if self.is_on:
            yield PlannedOutput("writeStep", self._first, self.clock.interval, frames * least, frames * most)

    def ops(self) -> list[Op]:
        return [assign(self.history.view(), self._activity.interior())] if self.history else []

    def write_if_due(self, due: Due) -> None:
        if self.clock in due:
            self._write([(self.context.time, self.context.read(self._activity.interior()))])

    def flush(self, steps: Steps) -> None:
        if not self.history:
            return
        times = steps.times
        for values in self.context.backend.borrow_steps(self.history, steps.first, len(times)):
            self._write_due_steps(times[: len(values)], values)
            times = times[len(values) :]

    def _write_due_steps(self, times: np.ndarray, values: np.ndarray) -> None:
        assert self.file
        if not all(is_due := [self.clock.take(time) for time in times.tolist()]):
            times, values = times[is_due], values[is_due]
        if self.context.ranks.cell.is_alone:
            self.file.write_many(np.repeat(times, values.shape[1]), values.reshape(-1, *values.shape[2:]))
        else:
            self._write(list(zip(times.tolist(), values, strict=True)))

    def _write(self, batches: list[tuple[float, np.ndarray]]) -> None:
        assert self.file
        team, spread = self.context.ranks.cell, self._activity.extent.spread
        self.file.write((time, frame) for time, batch in batches for frame in team.frames(batch, spread))

    def state(self) -> Iterator[StateEntry]:
        yield next_write(self._activity.name, self.context, self.clock)
        if self.file:
            yield from self.file.entries()
