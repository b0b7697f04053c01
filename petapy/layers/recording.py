"""A layer's output file."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from petapy.model.records import RECORD_STEPS, Steps
from petapy.model.schedules import Due, PlannedOutput, Schedule, WriteClock
from petapy.model.state import StateEntry, attribute
from petapy.program.fields import Field
from petapy.program.ops import Op, assign

if TYPE_CHECKING:
    from petapy.layers.base import Layer

# A small layer that is written often keeps its frames in a ring, so that writing does not interrupt the steps.
_FREQUENT_STEPS = 4
_HISTORY_BYTES = 16 << 20
# The bytes before a frame's values.
_HEAD, _SPARSE_HEAD = 8, 12


class Recording:
    def __init__(self, layer: "Layer") -> None:
        self.layer, self.column = layer, layer.column
        dt, extent = self.column.dt, layer.extent
        self.clock = WriteClock(layer.initialWriteTime, layer.writeStep, dt / 2)
        self.file = None
        if layer.writeStep >= 0:
            shape = self.column.ranks.cell.whole_shape(extent.local, extent.spread)[1:]
            self.file = self.column.outputs.activity(layer.name, shape, layer.sparseLayer)
        self.is_on = self.file is not None and self.column.outputs.enabled
        history = Field(f"{layer.name} history", extent.local, slots=RECORD_STEPS)
        in_bulk = layer.writeStep <= _FREQUENT_STEPS * dt and history.nbytes <= _HISTORY_BYTES
        self.history = history if self.is_on and in_bulk else None

    def schedules(self) -> list[Schedule]:
        return [self.clock] if self.is_on and not self.history else []

    def planned_output(self) -> Iterator[PlannedOutput]:
        layer, frames = self.layer, self.column.settings.nbatch
        dense = 4 * math.prod(layer.size)
        least, most = (_SPARSE_HEAD, _SPARSE_HEAD + 2 * dense) if layer.sparseLayer else (_HEAD + dense,) * 2
        if self.is_on:
            yield PlannedOutput(
                "writeStep", layer.initialWriteTime, layer.writeStep, frames * least, frames * most
            )

    def ops(self) -> list[Op]:
        return [assign(self.history.view(), self.layer.published.interior())] if self.history else []

    def write_if_due(self, due: Due) -> None:
        if self.clock in due and self.clock.take(self.column.time):
            self._write([(self.column.time, self.column.read(self.layer.published.interior()))])

    def flush(self, steps: Steps) -> None:
        if not self.history:
            return
        times = steps.times
        for values in self.column.backend.borrow_steps(self.history, steps.first, len(times)):
            self._write_due_steps(times[: len(values)], values)
            times = times[len(values) :]

    def _write_due_steps(self, times: np.ndarray, values: np.ndarray) -> None:
        assert self.file
        if not all(is_due := [self.clock.take(time) for time in times.tolist()]):
            times, values = times[is_due], values[is_due]
        if self.column.ranks.cell.is_alone:
            self.file.write_many(np.repeat(times, values.shape[1]), values.reshape(-1, *values.shape[2:]))
        else:
            self._write(list(zip(times.tolist(), values, strict=True)))

    def _write(self, batches: list[tuple[float, np.ndarray]]) -> None:
        assert self.file
        team, spread = self.column.ranks.cell, self.layer.extent.spread
        self.file.write((time, frame) for time, batch in batches for frame in team.frames(batch, spread))

    def state(self) -> Iterator[StateEntry]:
        if self.file and not self.is_on:
            self.clock.skip_to(self.column.time)
        yield attribute(f"{self.layer.name}_nextWrite", self.clock, "next")
        if self.file:
            yield from self.file.entries()
