"""The folder of a sweep, and opening a folder that may be one."""

import logging
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from petapy.analysis.diagnosis import failures
from petapy.analysis.measures import Measure, measures
from petapy.analysis.run import Run, single_run
from petapy.analysis.survey import Survey
from petapy.errors import DataError
from petapy.modelfile.form_text import form_text
from petapy.modelfile.runs import FOLDERS
from petapy.modelfile.text import value_text
from petapy.paths import user_path
from petapy.storage.inventory import read_inventory
from petapy.storage.record import find_record
from petapy.storage.sweep_folders import members_in

log = logging.getLogger("petapy")


class SweepRuns:
    """The runs of a sweep that have begun. `sweep[i]` is one of them, as `open_run` gives it."""

    def __init__(self, folder: Path, members: list[Path]) -> None:
        self.folder = folder
        self.runs = [Run(member) for member in members]

    def __repr__(self) -> str:
        return f"<Sweep {self.folder}: {len(self)} runs over {list(self.values[0])}>"

    def __len__(self) -> int:
        return len(self.runs)

    def __iter__(self) -> Iterator[Run]:
        return iter(self.runs)

    def __getitem__(self, index: int) -> Run:
        if isinstance(index, str):
            raise KeyError(f"{self.folder} holds a sweep: choose a run first, as in sweep[0][{index!r}]")
        return self.runs[index]

    @cached_property
    def values(self) -> list[dict[str, Any]]:
        """For each run, the parameters in which the runs differ, by GROUP.parameter."""
        every = [
            {
                f"{group}.{name}": value
                for group, parameters in run.parameters.items()
                for name, value in parameters.items()
                if name not in FOLDERS
            }
            for run in self
        ]
        # A parameter that only some runs read follows from one that all do.
        swept = [
            name
            for name, value in every[0].items()
            if all(name in x for x in every) and any(x[name] != value for x in every)
        ]
        return [{name: x[name] for name in swept} for x in every]

    def table(self) -> list[dict[str, Any]]:
        """A row for each run: its folder's name, its `values`, how far it got, and its measures by the end."""
        return RunComparison(self).rows


class RunComparison:
    """One look at each run of a sweep."""

    def __init__(self, sweep: SweepRuns) -> None:
        self.sweep = sweep
        self.rows: list[dict[str, Any]] = []
        self.measures: list[dict[str, Measure]] = []
        self.ended = 0
        for run, values in zip(sweep, sweep.values, strict=True):
            survey = Survey(run)
            self.measures.append(measures(survey))
            self.ended += survey.has_ended
            self.rows.append(
                {"run": run.folder.name, **values, "time": float(survey.time_reached)}
                | {name: measure.final for name, measure in self.measures[-1].items()}
                | {"warnings": ", ".join(dict.fromkeys(title for title, _ in failures(survey)))}
            )
        self.measured = list(dict.fromkeys(name for found in self.measures for name in found))
        self.headings = ["run", *sweep.values[0], "time", *self.measured, "warnings"]

    @property
    def summary(self) -> str:
        text = f"Runs of the sweep that have begun: {len(self.rows)}. Runs that reach stopTime: {self.ended}."
        return text + " Each measure is a mean over the last tenth of its run." * bool(self.measured)

    def cells(self) -> Iterator[list[str]]:
        for row in self.rows:
            yield [self._text(name, row[name]) if name in row else "" for name in self.headings]

    def labels(self) -> list[str]:
        """Parameters that one var sets alike are named once."""
        columns: dict[tuple[str, ...], str] = {}
        for name in self.sweep.values[0]:
            columns.setdefault(tuple(self._text(name, row[name]) for row in self.rows), name)
        return [
            ", ".join(f"{name} = {texts[index]}" for texts, name in columns.items()) or row["run"]
            for index, row in enumerate(self.rows)
        ]

    def _text(self, heading: str, value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.4g}" if heading in self.measured else f"{value:.7g}"
        return (
            value
            if isinstance(value, str)
            else form_text(value)
            if isinstance(value, dict)
            else value_text(value)
        )


def _written(folder: Path) -> float:
    record = find_record(folder)
    return record.stat().st_mtime if record else 0


def _has_begun(member: Path) -> bool:
    """A folder that a new sweep has yet to reach still holds a run of the sweep before it."""
    inventory = read_inventory(member)
    return bool(find_record(member)) and not (inventory and inventory.is_superseded)


def open_run(folder: str | os.PathLike[str], model: str | os.PathLike[str] | None = None) -> Any:
    """Open the output folder of petapy or of PetaVision. Nothing large is read until it is indexed.

    It gives a `Run`, or `SweepRuns` for the folder of a sweep. `model` stands in for a run's pv.params.
    """
    path = user_path(folder)
    members = list(filter(_has_begun, members_in(path))) if model is None else []
    if not members:
        return single_run(path, model)
    if record := find_record(path):
        if _written(path) > max(map(_written, members)):
            log.warning("%s also holds the runs of an earlier sweep, such as %s", path, members[0])
            return single_run(path)
        log.warning(
            "%s also holds a run from before the sweep. To open that, name %s as its model", path, record
        )
    return SweepRuns(path, members)


def one_run(folder: str | os.PathLike[str]) -> Run:
    """As `open_run`, for a use that a sweep does not have."""
    if isinstance(found := open_run(folder), SweepRuns):
        raise DataError(f"{found.folder} holds a sweep: name one of its runs, such as {found[0].folder}")
    return found
