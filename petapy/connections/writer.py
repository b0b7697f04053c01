"""The part that writes a connection's weights to its output files."""

import copy
from collections.abc import Iterator

import numpy as np

from petapy.connections.parts import ConnectionPart
from petapy.layers.base import EVERY_STEP, WRITES
from petapy.model.schedules import Due, PlannedOutput, Schedule, WriteClock
from petapy.model.state import Numbers, StateEntry
from petapy.params.schema import Flag, Real
from petapy.weights import files


class WeightWriter(ConnectionPart):
    writeStep = Real(EVERY_STEP, "Time between frames of the weight file. Negative: no file.")
    initialWriteTime = Real(0.0, "Time of the first frame.", when=WRITES)
    writeCompressedWeights = Flag(False, "One byte per weight in the weight file.", when=WRITES)
    writeCompressedCheckpoints = Flag(False, "One byte per weight in checkpoints.")

    @property
    def is_idle(self) -> bool:
        return self.writeStep < 0

    def allocate(self) -> None:
        self._clock = WriteClock(self.initialWriteTime, self.writeStep, 0)
        written = {self.owner.name: self.owner.weights}
        for part in self.owner.parts():
            written |= part.written()
        self._files = [(self.column.outputs.weights(name), weights) for name, weights in written.items()]

    def schedules(self) -> list[Schedule]:
        return [self._clock] if self.column.outputs.enabled else []

    def planned_output(self) -> Iterator[PlannedOutput]:
        if self.column.outputs.enabled:
            size = sum(files.frame_bytes(weights, self.writeCompressedWeights) for _, weights in self._files)
            yield PlannedOutput("writeStep", self.initialWriteTime, self.writeStep, size, size)

    def write_output(self, due: Due) -> None:
        if self._clock in due and self._clock.take(self.column.time):
            for file, weights in self._files:
                if frame := files.gather(weights, self.column.ranks.cell):
                    file.write(self.column.time, compressed=self.writeCompressedWeights, **frame)

    def _next_write(self) -> float:
        """In a run without output the clock stands still, so this is where it would have got to."""
        clock = copy.copy(self._clock)
        if not self.column.outputs.enabled:
            clock.skip_to(self.column.time)
        return clock.next

    def _set_next_write(self, saved: np.ndarray) -> None:
        self._clock.next = saved.item()

    def state(self) -> Iterator[StateEntry]:
        yield Numbers(f"{self.owner.name}_nextWrite", np.float64, self._next_write, self._set_next_write)
        for file, _ in self._files:
            yield from file.entries()
