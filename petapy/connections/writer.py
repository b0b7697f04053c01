"""The part that writes a connection's weights to its output files."""

from collections.abc import Iterator

import numpy as np

from petapy.connections.parts import ConnectionPart
from petapy.core.schedules import Due, PlannedOutput, Schedule, WriteClock
from petapy.core.schema import Flag, Real
from petapy.core.state import StateEntry, next_write
from petapy.core.variation import SCHEDULES, SETS_CLOCK
from petapy.layers.base import EVERY_STEP, WRITES
from petapy.weights import files


class WeightWriter(ConnectionPart):
    writeStep = Real(
        EVERY_STEP, "Time between frames of the weight file. Negative: no file.", varies=SCHEDULES
    )
    initialWriteTime = Real(0.0, "Time of the first frame.", when=WRITES, varies=SETS_CLOCK)
    writeCompressedWeights = Flag(False, "One byte per weight in the weight file.", when=WRITES)
    writeCompressedCheckpoints = Flag(False, "One byte per weight in checkpoints.")

    # Of the latest stretch.
    _times = np.zeros(1)

    @property
    def is_idle(self) -> bool:
        return self.writeStep < 0

    def allocate(self) -> None:
        self._clock = WriteClock(self.initialWriteTime, self.writeStep, 0, self.context.settings.exactTimes)
        written = {self.owner.name: self.owner.weights}
        for part in self.owner.parts():
            written |= part.written()
        self._files = [(self.context.outputs.weights(name), weights) for name, weights in written.items()]

    def schedules(self) -> list[Schedule]:
        """Fixed weights are the same after a stretch as in each of its steps, so their frames need not cut it."""
        return [self._clock] if self.context.outputs.enabled and self.owner.may_change else []

    def planned_output(self) -> Iterator[PlannedOutput]:
        if self.context.outputs.enabled:
            size = sum(files.frame_bytes(weights, self.writeCompressedWeights) for _, weights in self._files)
            yield PlannedOutput("writeStep", self.initialWriteTime, self.writeStep, size, size)

    def after_steps(self, due: Due, times: np.ndarray) -> None:
        self._times = times

    def write_output(self, due: Due) -> None:
        if self.context.outputs.enabled and self._clock.due(self._times[-1]):
            times = self._times if self._clock in due else self._times[self._clock.take_each(self._times)]
            for file, weights in self._files:
                if frame := files.gather(weights, self.context.ranks.cell):
                    file.write(times, compressed=self.writeCompressedWeights, **frame)

    def state(self) -> Iterator[StateEntry]:
        yield next_write(self.owner.name, self.context, self._clock)
        for file, _ in self._files:
            yield from file.entries()
