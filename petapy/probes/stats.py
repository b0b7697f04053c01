"""Probes that describe the distribution of a layer's values."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from petapy.core.context import Failure
from petapy.core.records import Steps
from petapy.core.schedules import Due, Schedule, WithHost
from petapy.core.schema import Choice, Flag, Real, on
from petapy.core.state import StateEntry, attribute
from petapy.core.variation import FREELY
from petapy.ir.expressions import load
from petapy.ir.ops import Op, reduce
from petapy.parallel.team import Combination
from petapy.probes.base import LayerProbe, formatted

_STATISTICS: dict[str, Combination] = {
    "total": "sum",
    "squares": "sum",
    "nnz": "sum",
    "min": "min",
    "max": "max",
}


class StatsProbe(LayerProbe):
    """Prints the total, extremes, mean, deviation and number of non-zero values."""

    buffer = Choice(
        "Activity",
        "What to look at.",
        of=["Activity", "V"],
        aliases={"A": "Activity", "MembranePotential": "V"},
    )
    nnzThreshold = Real(0.0, "A value counts as non-zero if its magnitude is greater.", varies=FREELY)
    immediateMPIAssembly = Flag(False, "Without effect on the file.")

    record_width: ClassVar = len(_STATISTICS)

    def link(self) -> None:
        super().link()
        if self.buffer == "V" and self.target.potential is None:
            raise self.mistake(f"{self.target.subject} has no V", "buffer")

    @property
    def is_measured(self) -> bool:
        return self.is_printed

    def phase_ops(self, phase: int, due: Due) -> list[Op]:
        if phase != self.target.phase or self.schedule not in due or not self.is_measured:
            return []
        x = load(
            self.target.potential
            if self.buffer == "V" and self.target.potential
            else self.target.published.interior()
        )
        wide, is_nonzero = x.astype(np.float64), ~(abs(x) <= self.nnzThreshold)
        values = {"total": wide, "squares": wide * wide, "nnz": is_nonzero, "min": wide, "max": wide}
        return [
            reduce(how, self.recorded(i), values[name]) for i, (name, how) in enumerate(_STATISTICS.items())
        ]

    def results(self, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
        times, records = super().results(steps)
        if self.target.extent.is_split:
            for index, how in enumerate(_STATISTICS.values()):
                records[..., index] = self.context.ranks.space.combine(records[..., index], how)
        return times, records

    def lines(self, times: np.ndarray, element: int, records: np.ndarray) -> str:
        total, squares, nnz, least, most = records.T
        with np.errstate(invalid="ignore"):
            mean = total / self.neuron_count
            sigma = np.sqrt(np.maximum(squares / self.neuron_count - mean * mean, 0))
        is_rate = self.buffer == "Activity" and self.target.sparseLayer
        label, unit = f"{self.message}:" if self.message else "", " Hz (/dt ms)" if is_rate else ""
        line = "t==%6.1f b==%d N==%d Total==%f Min==%f Avg==%f%s Max==%f sigma==%f nnz==%d\n"
        average = mean * (1000 if is_rate else 1)
        columns = times, element, self.neuron_count, total, least, average, unit, most, sigma, nnz
        return formatted(label.replace("%", "%%") + line, *columns)


class RequireAllZeroActivityProbe(StatsProbe):
    """A StatsProbe that makes the run fail if any activity is not zero."""

    immediateMPIAssembly = Flag(True, "Must be true.")
    exitOnFailure = Flag(True, "Write no final checkpoint after a failure.")
    immediateExitOnFailure = Flag(True, "Stop at the first failure.", when=on("exitOnFailure"))

    is_measured = True

    def link(self) -> None:
        super().link()
        if self.buffer != "Activity" or not self.immediateMPIAssembly:
            raise self.mistake("buffer must be Activity, and immediateMPIAssembly true", "buffer")

    def allocate(self) -> None:
        super().allocate()
        self._has_failed = False
        # When a failure happened that waits for the end of the run. Negative if none did.
        self._deferred_time = -1.0
        self._is_immediate = self.exitOnFailure and self.immediateExitOnFailure
        self._stops = WithHost(self.schedule)

    def schedules(self) -> list[Schedule]:
        return [*super().schedules(), *([self._stops] if self._is_immediate else [])]

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        yield attribute(f"{self.name}_failureTime", self, "_deferred_time", optional=True)

    def restored(self) -> None:
        if self._deferred_time >= 0:
            self._fail(self._deferred_time, "found before the restart")

    def flush(self, steps: Steps) -> None:
        times, records = self.results(steps)
        if self.is_printed:
            self.print(times, records)
        found = [
            (times[step], self.context.elements[element], *records[step, element, 2:])
            for step, element in np.argwhere(records[..., 2] > 0)
        ]
        failures = sorted(failure for part in self.context.ranks.batch.gather_all(found) for failure in part)
        if not failures or self._has_failed:
            return
        first_time = failures[0][0]
        details = "; ".join(
            f"{count:.0f} values in batch element {element}, from {least:g} to {most:g}"
            for time, element, count, least, most in failures
            if time == first_time
        )
        self._fail(first_time, details)

    def _fail(self, time: float, details: str) -> None:
        self._has_failed = True
        if not self._is_immediate:
            self._deferred_time = time
        message = f"{self.subject}: {self.target.name} is not zero at t = {time:g}: {details}"
        self.context.failures.append(
            Failure(f"{self.location()}: {message}", self.exitOnFailure, self._is_immediate)
        )
