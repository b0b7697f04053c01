"""What every probe has: a trigger, a record of results per batch element, and lines of text."""

import logging
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import PurePath
from typing import Any, ClassVar

import numpy as np

from petapy.core.component import Component
from petapy.core.output_names import OutputName
from petapy.core.records import RECORD_STEPS, Steps
from petapy.core.schedules import ALWAYS, Due, PlannedOutput, Schedule
from petapy.core.schema import Derived, Flag, Real, Reference, Text, on
from petapy.core.state import StateEntry
from petapy.core.variation import SCHEDULES
from petapy.ir.fields import Field, View
from petapy.ir.ops import Op
from petapy.layers.base import Layer, schedule_of_trigger
from petapy.modelfile.text import petavision_bytes

# Lines of probes that have no file.
lines_log = logging.getLogger("petapy.probes")
# In bytes, as far as the room on a disk is concerned.
_SHORTEST_LINE, _LONGEST_LINE = 16, 256
_FIELD = re.compile(r"%[\d.]*[%dfgs]")


def formatted(line: str, *columns: Any) -> str:
    """A printf line for each row of the columns, in one operation. A column may be a single value."""
    waiting, varying = iter(columns), [column for column in columns if np.ndim(column)]

    def filled(field: re.Match[str]) -> str:
        """A single value is formatted once."""
        if field[0] == "%%" or np.ndim(column := next(waiting)):
            return field[0]
        return (field[0] % column).replace("%", "%%")

    return (_FIELD.sub(filled, line) * len(varying[0])) % tuple(np.column_stack(varying).ravel().tolist())


class Probe(Component, abstract=True):
    section = "probes"

    textOutputFlag = Flag(True, "Whether to print at all.")
    probeOutputFile = OutputName(
        "",
        "Under outputPath, with _batchElement_N added. Empty: print to the log.",
        when=on("textOutputFlag"),
    )
    message = Text("", "A label for the lines of stats and quotient probes.", when=on("textOutputFlag"))
    triggerLayerName = Reference("", "Act only when this layer updates.", to="layers")
    triggerOffset = Real(
        0.0, "Act this long before it does.", at_least=0, when=on("triggerLayerName"), varies=SCHEDULES
    )

    # Numbers per batch element and step.
    record_width: ClassVar[int] = 1

    @cached_property
    def schedule(self) -> Schedule:
        return schedule_of_trigger(self, self.triggerOffset) if self.triggerLayerName else ALWAYS

    @property
    def header(self) -> str:
        return ""

    @property
    def is_printed(self) -> bool:
        return self.textOutputFlag and self.context.outputs.enabled

    def per_element(self, name: str, *, scratch: bool = False) -> View:
        shape = (self.context.local_batch, 1, 1, 1)
        return Field(f"{self.name} {name}", shape, np.float64, scratch=scratch).view()

    @cached_property
    def record(self) -> Field:
        shape = (self.context.local_batch, 1, 1, self.record_width)
        return Field(f"{self.name} record", shape, np.float64, slots=RECORD_STEPS)

    def recorded(self, index: int = 0) -> View:
        return self.record.view()[:, :, :, index : index + 1]

    def link(self) -> None:
        for other in list(self.context.components.values())[: self.index]:
            theirs = vars(other).get("probeOutputFile")
            if self.probeOutputFile and theirs and PurePath(theirs) == PurePath(self.probeOutputFile):
                self.report(f"{other.subject} writes to {theirs} too", "probeOutputFile")
        _ = self.schedule

    def attach(self) -> None:
        name, context = self.probeOutputFile, self.context
        self._files = context.outputs.per_element(name, context.elements, self.header) if name else None

    def schedules(self) -> list[Schedule]:
        return [self.schedule]

    def planned_output(self) -> Iterator[PlannedOutput]:
        if self.is_printed and self.probeOutputFile:
            lines = self.context.settings.nbatch
            least = 0 if self.triggerLayerName else lines * _SHORTEST_LINE
            yield PlannedOutput("probeOutputFile", 0, self.context.dt, least, lines * _LONGEST_LINE)

    # The three places of a step where a probe can act.

    def opening_ops(self, due: Due) -> list[Op]:
        """Before any layer updates."""
        return []

    def phase_ops(self, phase: int, due: Due) -> list[Op]:
        """After a phase has published, also at time 0."""
        return []

    def closing_ops(self, due: Due) -> list[Op]:
        """At the end of the step, after those of the probes that it depends on."""
        return []

    @property
    def depth(self) -> int:
        """More than that of each probe whose value it needs at the end of a step."""
        return 0

    def prints(self, due: Due) -> bool:
        return self.schedule in due

    def results(self, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
        """The times of the steps that print, and their records: (time, batch element, number)."""
        printed = steps.where(self.prints)
        records = self.context.backend.read_steps(self.record, steps.first, len(steps.times))
        return steps.times[printed], records[printed, :, 0, 0]

    def lines(self, times: np.ndarray, element: int, records: np.ndarray) -> str:
        raise NotImplementedError

    def flush(self, steps: Steps) -> None:
        if self.is_printed:
            self.print(*self.results(steps))

    def print(self, times: np.ndarray, records: np.ndarray) -> None:
        if len(times) and self.context.ranks.space.leads:
            self.context.backlog.add(self._write_lines, times, records)

    def _write_lines(self, times: np.ndarray, records: np.ndarray) -> None:
        texts = [self.lines(times, element, records[:, b]) for b, element in enumerate(self.context.elements)]
        if self._files:
            for file, text in zip(self._files.files, texts, strict=True):
                file.append([petavision_bytes(text)])
        else:
            lines_log.info("%s", "\n".join(self._in_time_order(texts, len(times))))

    def _in_time_order(self, texts: Sequence[str], steps: int) -> Iterator[str]:
        by_element = [text.splitlines() for text in texts]
        height = len(by_element[0]) // steps
        for start in range(0, steps * height, height):
            yield from (
                self.log_prefix + line for lines in by_element for line in lines[start : start + height]
            )

    @property
    def log_prefix(self) -> str:
        return ""

    def state(self) -> Iterator[StateEntry]:
        return self._files.entries() if self._files else iter(())


class ValueProbe(Probe, abstract=True):
    """Has a value for each batch element, which other probes can use."""

    @cached_property
    def value(self) -> View:
        return self.per_element("value")

    def demand(self) -> None:
        """Another probe needs the value at the end of every step."""

    def reevaluate(self) -> None:
        """After a restart, bring the value back, without printing."""

    @property
    def values(self) -> np.ndarray:
        """The latest value of each of this rank's batch elements."""
        return self.context.read(self.value).reshape(-1)


class LayerProbe(Probe, abstract=True):
    splits_by_neuron = True

    targetName = Reference("", "The old name of targetLayer.", to="layers")
    targetLayer = Reference(Derived("required", lambda probe: probe.targetName), "The layer.", to="layers")

    @cached_property
    def target(self) -> Layer:
        if not self.targetLayer:
            raise self.mistake("targetLayer is required")
        return self.find("targetLayer", Layer)

    def link(self) -> None:
        if self.targetName:
            self.warn("targetName is the old name of targetLayer", "targetName")
        _ = self.target
        super().link()

    @property
    def layer_of_values(self) -> Layer:
        return self.target

    @property
    def neuron_count(self) -> int:
        return int(np.prod(self.target.size))
