"""When things happen. A schedule depends on time alone, so the host knows many steps ahead."""

from typing import Any, NamedTuple

import numpy as np

from petapy.core.ticks import Ticks


class Schedule:
    # True if a step in which this is due needs the host, and so runs alone.
    needs_host = False
    # True if the records must be read right after such a step.
    needs_records = False

    def due(self, times: Any) -> Any:
        """For one time, or for an array of coming times. Right until a schedule that needs the host is due."""
        raise NotImplementedError

    def passed(self) -> None:
        """Steps in which it was due are over, and their output is written."""


class Constant(Schedule):
    def __init__(self, answer: bool) -> None:
        self.answer = answer

    def due(self, times: Any) -> Any:
        return self.answer


ALWAYS = Constant(True)
NEVER = Constant(False)
# Counts as due at time 0 only, when nothing updates but output is written.
START = Constant(False)

# The schedules that are due in a step. They decide its ops.
Due = frozenset[Schedule]


class Periodic(Schedule):
    """Due when the time since `last` is within half a step of a whole number of periods. Its owner moves `last`."""

    def __init__(self, period: float, last: float, dt: float, needs_host: bool = True) -> None:
        self.period, self.last, self.dt, self.needs_host = period, last, dt, needs_host

    def due(self, times: Any) -> Any:
        periods = (times - self.last) / self.period
        return abs(periods - np.rint(periods)) * self.period < self.dt / 2


class Once(Schedule):
    needs_host = True

    def __init__(self, time: float, dt: float) -> None:
        self.time, self.dt = time, dt

    def due(self, times: Any) -> Any:
        return abs(times - self.time) < self.dt / 2


class Ahead(Schedule):
    """Due `offset` before another schedule."""

    def __init__(self, other: Schedule, offset: float) -> None:
        self.other, self.offset = other, offset

    def due(self, times: Any) -> Any:
        return self.other.due(times + self.offset)


class WithHost(Ahead):
    """Due with another schedule, but its steps run alone, and their records are read at once."""

    needs_host = needs_records = True

    def __init__(self, other: Schedule) -> None:
        super().__init__(other, 0)


def ahead(schedule: Schedule, offset: float) -> Schedule:
    return Ahead(schedule, offset) if offset and not isinstance(schedule, Constant) else schedule


class PlannedOutput(NamedTuple):
    """What an object writes again and again, over all ranks. `parameter` is the one that says how often."""

    parameter: str
    first: float
    interval: float
    least_bytes: int
    most_bytes: int

    def writes(self, start: float, stop: float, dt: float) -> float:
        return max(0, stop - max(start, self.first)) // max(self.interval, dt)


class WriteClock(Schedule):
    """Due from `next`, less the allowance. Each write adds the interval once."""

    needs_host = True

    def __init__(self, first: float, interval: float, allowance: float, exact: bool = False) -> None:
        if first < 0 < interval:
            first += interval * np.ceil(-first / interval)
        self.next, self.interval, self.allowance = float(first), interval, allowance
        self._ticks = Ticks(self.next, interval, exact)

    def due(self, times: Any) -> Any:
        return times >= self.next - self.allowance

    def take_each(self, times: np.ndarray) -> np.ndarray:
        """In which of these coming steps to write. The clock moves on past them."""
        marks = np.append(self.next, self._ticks.after(self.next, len(times)))
        is_due = times >= marks[:-1] - self.allowance
        if not is_due.all():
            # A write waits for its time, and for the step after that of the write before.
            writes = np.arange(len(marks))
            steps = np.maximum.accumulate(times.searchsorted(marks - self.allowance) - writes) + writes
            is_due = np.isin(writes[:-1], steps)
        self.next = float(marks[np.count_nonzero(is_due)])
        return is_due

    def passed(self) -> None:
        self.next = self._ticks.next(self.next)

    def next_after(self, time: float) -> float:
        """Where it would stand if every write up to this time had been made."""
        if self.interval > 0 and self.due(time):
            last = self.next + self.interval * ((time + self.allowance - self.next) // self.interval)
            following = self._ticks.next(last)
            # The quotient may have been rounded to just below a whole number.
            return self._ticks.next(following) if following - self.allowance <= time else following
        return self.next
