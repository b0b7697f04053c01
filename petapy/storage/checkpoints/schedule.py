"""When checkpoints are due, and where they go."""

import math
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from petapy.core.context import Context
from petapy.core.settings import SECONDS_PER_UNIT
from petapy.core.state import StateEntry, attribute
from petapy.core.ticks import Ticks


class CheckpointSchedule:
    def __init__(self, context: Context) -> None:
        self.context, self.settings = context, context.settings
        self.mode = self.settings.checkpointWriteTriggerMode if self.settings.checkpointWrite else None
        self.next_step, self.next_time = 0, 0.0
        # The step at which `next_time` last moved on, so that a restart there does not move it again.
        self.last_test = -1
        # A run that goes by the clock begins with a checkpoint, as in PetaVision. `Last` can wait.
        self._next_clock = -math.inf if self.mode == "clock" else time.monotonic() + self._clock_seconds
        self._place = self.settings.checkpoint_place

    @property
    def _clock_seconds(self) -> float:
        settings = self.settings
        if self.mode == "clock":
            return settings.checkpointWriteClockInterval * SECONDS_PER_UNIT[settings.checkpointWriteClockUnit]
        return math.inf if self.mode else settings.lastCheckpointInterval or math.inf

    def folder(self) -> Path | None:
        """Where a checkpoint of the present step goes."""
        settings = self.settings
        if not (self.mode and self._place):
            return self._place
        width = settings.checkpointIndexWidth
        if width < 0:
            width = len(str(max(0, round(settings.stopTime / settings.dt))))
        return self._place / f"Checkpoint{self.context.step:0{width}d}"

    def clock_is_due(self) -> bool:
        return time.monotonic() >= self._next_clock

    def take(self, clock_is_due: bool) -> bool:
        """Whether a checkpoint is due before the next step. If so, the schedule moves on."""
        context, settings = self.context, self.settings
        if self.last_test == context.step:
            return False
        if self.mode == "step" and context.step % settings.checkpointWriteStepInterval == 0:
            self.next_step = context.step + settings.checkpointWriteStepInterval
        elif self.mode == "time" and context.time >= self.next_time:
            ticks = Ticks(0.0, settings.checkpointWriteTimeInterval, settings.exactTimes)
            self.next_time = ticks.next(self.next_time)
            self.last_test = context.step
        elif clock_is_due:
            self._next_clock = time.monotonic() + self._clock_seconds
        else:
            return False
        return True

    def steps_until_due(self, times: np.ndarray) -> int:
        """How many of the steps with these times can run before the schedule must be consulted."""
        if self.mode == "step":
            interval = self.settings.checkpointWriteStepInterval
            return min(len(times), interval - self.context.step % interval)
        if self.mode == "time":
            return min(len(times), int(np.searchsorted(times, self.next_time)) + 1)
        return len(times)

    def state(self) -> Iterator[StateEntry]:
        name = self.settings.group.name
        if self.mode == "step":
            yield attribute(f"{name}_nextCheckpointStep", self, "next_step", np.int64, optional=True)
        if self.mode == "time":
            yield attribute(f"{name}_nextCheckpointTime", self, "next_time", optional=True)
            yield attribute(f"{name}_lastCheckpointTest", self, "last_test", np.int64, optional=True)
