"""The part that says whether a connection learns, and in which steps."""

import math
import sys
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from petapy.connections.parts import ConnectionPart
from petapy.core.schedules import ALWAYS, NEVER, START, Constant, Due, Periodic, Schedule
from petapy.core.schema import REQUIRED, Flag, Real, Reference, When, on
from petapy.core.state import StateEntry, attribute
from petapy.core.variation import SCHEDULES, SETS_CLOCK
from petapy.layers.base import schedule_of_trigger

PLASTIC = on("plasticityFlag")
BY_PERIOD = When(
    "plasticityFlag is set and there is no trigger", lambda c: c.plasticityFlag and not c.triggerLayerName
)


class LearningClock(ConnectionPart):
    """Due in every step. Whatever learns, or follows from learning, asks `is_due`."""

    plasticityFlag = Flag(True, "Whether the weights learn.")

    # Due while a program has switched learning off. None until it first does.
    _pause: Constant | None = None

    @cached_property
    def is_idle(self) -> bool:
        """Whether it has never learned, which decides what is allocated and saved."""
        return not self.plasticityFlag

    def settle(self, learns: bool) -> None:
        self.forget()
        self.is_idle = not learns

    def note_switch(self) -> None:
        self._pause = self._pause or Constant(False)
        self._pause.answer = not self.plasticityFlag
        for part in self.owner.parts() if self._pause.answer else ():
            part.paused()

    @cached_property
    def schedule(self) -> Schedule:
        return NEVER if self.is_idle else self.when_plastic()

    def when_plastic(self) -> Schedule:
        return ALWAYS

    def link(self) -> None:
        _ = self.schedule

    def schedules(self) -> list[Schedule]:
        return [self.schedule, *filter(None, [self._pause])]

    def is_due(self, due: Due) -> bool:
        return self.schedule in due and START not in due and self._pause not in due


class UpdateClock(LearningClock):
    """Due periodically, or with a trigger layer."""

    triggerLayerName = Reference("", "Learn when this layer updates.", to="layers", when=PLASTIC)
    triggerOffset = Real(
        0.0, "Learn this long before it does.", at_least=0, when=on("triggerLayerName"), varies=SCHEDULES
    )
    weightUpdatePeriod = Real(REQUIRED, "Time between updates.", when=BY_PERIOD, varies=SCHEDULES)
    initialWeightUpdateTime = Real(0.0, "Sets the phase of the updates.", when=BY_PERIOD, varies=SETS_CLOCK)

    def when_plastic(self) -> Schedule:
        if self.triggerLayerName:
            return schedule_of_trigger(self.owner, self.triggerOffset)
        period, dt = self.weightUpdatePeriod, self.context.dt
        if period <= 0:
            return NEVER
        if period < dt or (period == dt and self.initialWeightUpdateTime == 0):
            return ALWAYS
        return Periodic(period, self.initialWeightUpdateTime, dt)

    def link(self) -> None:
        if self.triggerLayerName and self.given("weightUpdatePeriod"):
            self.report("give either triggerLayerName or weightUpdatePeriod, not both", "weightUpdatePeriod")
        if not self.triggerLayerName and self.weightUpdatePeriod <= 0:
            self.warn(
                "weightUpdatePeriod is not positive, so the weights never learn. Set it above 0, or set "
                "plasticityFlag to false",
                "weightUpdatePeriod",
            )
        super().link()

    def allocate(self) -> None:
        self.last_update_time = self.next_update_time = self.initialWeightUpdateTime
        if self.next_update_time < 0:
            self._raise_next_update_time(0)

    def _raise_next_update_time(self, above: float) -> None:
        if (period := self.weightUpdatePeriod) > 0 and self.next_update_time <= above:
            periods = (above - self.next_update_time) / period
            self.next_update_time += period * (math.floor(min(periods, sys.float_info.max)) + 1)

    def _count_from_last_update(self) -> None:
        if isinstance(self.schedule, Periodic) and not self.triggerLayerName:
            self.schedule.last = self.last_update_time

    def after_steps(self, due: Due, times: np.ndarray) -> None:
        if self.is_due(due) and not self.triggerLayerName:
            for time in times.tolist():
                self._raise_next_update_time(time)
            self.last_update_time = float(times[-1])
            self._count_from_last_update()

    def restored(self) -> None:
        self._count_from_last_update()

    def state(self) -> Iterator[StateEntry]:
        if not self.triggerLayerName:
            yield attribute(f"{self.owner.name}_lastUpdateTime", self, "last_update_time")
            yield attribute(f"{self.owner.name}_weightUpdateTime", self, "next_update_time")
