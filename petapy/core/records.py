"""Rings in which ops leave a result per step, for the host to read many steps later."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from petapy.core.schedules import Due
from petapy.ir.expressions import Expression
from petapy.ir.fields import Field
from petapy.ir.ops import Map, reduce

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
