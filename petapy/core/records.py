"""Rings in which ops leave a result per step, for the host to read many steps later."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from petapy.core.schedules import Due
from petapy.ir.expressions import Expression
from petapy.ir.fields import Field
from petapy.ir.ops import Map, Op, reduce

# The most steps that can pass before the host reads the records.
RECORD_STEPS = 512


@dataclass(frozen=True)
class Steps:
    """Consecutive steps, and what was due in them: each pair gives a number of steps in a row."""

    first: int
    times: np.ndarray
    runs: list[tuple[Due, int]]

    def where(self, condition: Callable[[Due], bool]) -> np.ndarray:
        return np.repeat([condition(due) for due, _ in self.runs], [count for _, count in self.runs])


def steps_within(budget: int, bytes_per_step: int, most: int = RECORD_STEPS) -> int:
    return min(max(budget // bytes_per_step, 1), most)


class Recorder:
    """Its ops keep something of a layer on the back end, after the layer's phase, for up to `room` steps.

    No stretch is longer than that, so the room must be the same on all ranks.
    """

    def __init__(self, layer: str, room: int) -> None:
        self.layer, self.room = layer, room
        self._unread: list[np.ndarray] = []
        self.unread_steps = self._last_step = 0

    def ops(self) -> list[Op]:
        raise NotImplementedError

    def read(self, first_step: int, times: np.ndarray) -> None:
        """Take what the latest steps left."""
        raise NotImplementedError

    def before_steps(self, first_step: int, count: int) -> None:
        if self.unread_steps + count > self.room:
            self.flush()

    def passed(self, last_step: int, times: np.ndarray) -> None:
        self._unread.append(times)
        self.unread_steps, self._last_step = self.unread_steps + len(times), last_step

    def flush(self) -> None:
        if self._unread:
            times, self._unread, self.unread_steps = np.concatenate(self._unread), [], 0
            self.read(self._last_step + 1 - len(times), times)


class Alarm:
    """Calls `sound(time, local batch element)` once, for the first step in which a condition held."""

    def __init__(self, name: str, batch: int, sound: Callable[[float, int], None], phase: float) -> None:
        # Alarms of one step sound in the order of their phases.
        self.phase = phase
        self.flags = Field(name, (batch, 1, 1, 1), np.int32, slots=RECORD_STEPS)
        self.sound = sound
        self.has_sounded = False

    def watch(self, condition: Expression) -> Map:
        return reduce("any", self.flags.view(), condition)
