"""A run's output folder."""

import logging
import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from petapy.analysis.checkpoint import Checkpoint
from petapy.analysis.folders import Catalogue, Output, Wanted, arrays_in
from petapy.analysis.network import Network, RecordedGroup
from petapy.analysis.probes import ProbeFiles
from petapy.analysis.traces import Trace, read_trace
from petapy.errors import DataError, Findings, suggestion
from petapy.modelfile.reading import read_model
from petapy.paths import user_path
from petapy.probes.state import StateProbe
from petapy.storage.checkpoints.folders import is_complete, numbered, parts
from petapy.storage.holdings import checkpoints_of, run_in
from petapy.storage.inventory import INVENTORY, name_in, read_inventory
from petapy.storage.record import RECORD, find_record
from petapy.storage.set_values import SetValues, read_set_values

log = logging.getLogger("petapy")

_ELEMENT_FILE = re.compile(r"(.*)_batchElement_(\d+)(\.[^.]*)?")


class Run:
    """What a run wrote. Every look-up sees the folder as it is then, so the run may still be going.

    `run[name]` is one of `traces`, `outputs` or `probes`.
    """

    def __init__(self, folder: Path, model: Path | None = None) -> None:
        self.folder = folder
        self.model_path = model or _record_of(folder)
        # None if the folder has no record of the parameters.
        self.network = recorded_network(self.model_path)
        self._listed: list[Catalogue[Any]] = []
        self._listed_at: object = None

    def __repr__(self) -> str:
        return f"<Run {self.folder}: outputs {list(self.outputs)}, probes {list(self.probes)}>"

    def __getitem__(self, name: str) -> Any:
        if catalogue := self._catalogue_with(name):
            return catalogue[name]
        hint = suggestion(str(name), [*self.outputs, *self.probes])
        raise KeyError(f"{self.folder} has no output or probe file of {name!r}{hint}")

    def __contains__(self, name: object) -> bool:
        return self._catalogue_with(name) is not None

    def _catalogue_with(self, name: object) -> Catalogue[Any] | None:
        """The folder is listed again only if it has changed, or if the name is not in the last list."""
        stamp = [_stamp(self.folder), _stamp(self.folder / INVENTORY)]
        if stamp != self._listed_at or not any(name in catalogue for catalogue in self._listed):
            self._listed_at, self._listed = stamp, [self.traces, self.outputs, self.probes]
        return next((catalogue for catalogue in self._listed if name in catalogue), None)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_listed": []}

    def _setting(self, parameter: str) -> Any:
        return self.network.column.get(parameter) if self.network else None

    @property
    def parameters(self) -> dict[str, dict[str, Any]]:
        """For each object by name, its `type` and the parameters that it used."""
        members = [self.network.column, *self.network.members.values()] if self.network else []
        return {
            member.name: {"type": member.keyword} | {name: member.get(name) for name in member.group.entries}
            for member in members
        }

    @property
    def set_values(self) -> SetValues:
        """What a program changed between steps, by GROUP.parameter."""
        return read_set_values(self.model_path)

    @property
    def outputs(self) -> Catalogue[Output]:
        """The frames of layers and connections, each as `read_pvp` would give them."""
        return arrays_in(self.folder, self.network, self._setting("outputFormat"), self._is_own())

    @property
    def traces(self) -> Catalogue[Trace]:
        """What each StateProbe wrote."""
        declared = [x for x in self.network.probes.values() if x.is_a(StateProbe)] if self.network else []
        outputs: Mapping[str, Output] = self.outputs if declared else {}

        def read(probe: RecordedGroup) -> Trace:
            return read_trace(outputs[probe.name], probe)

        return Catalogue(self.folder, {x.name: partial(read, x) for x in declared if x.name in outputs})

    @property
    def probes(self) -> Catalogue[ProbeFiles]:
        """By the probe's name, or by the stem of its file's name if the model is not known."""
        declared = self.network.probes.values() if self.network else []
        names = {Path(file): probe.name for probe in declared if (file := probe.get("probeOutputFile"))}
        nbatch, is_own = self._setting("nbatch") or math.inf, self._is_own()
        files: dict[str, dict[int, Path]] = {}
        for part in parts(self.folder):
            for below in {Path(), *(file.parent for file in names)}:
                for path in filter(is_own, sorted((part / below).glob("*_batchElement_*"))):
                    match = _ELEMENT_FILE.fullmatch(path.name)
                    if not match or int(match[2]) >= nbatch:
                        continue  # not a probe's, or left by an earlier run with a larger batch
                    name = names.get(below / (match[1] + (match[3] or ""))) if self.network else match[1]
                    if name:
                        files.setdefault(name, {})[int(match[2])] = path
        return Catalogue(
            self.folder,
            {name: partial(ProbeFiles, [paths[b] for b in sorted(paths)]) for name, paths in files.items()},
        )

    @property
    def checkpoints(self) -> list[Checkpoint]:
        """The complete ones, in the order of time."""
        listed = checkpoints_of(self.folder, run_in(self.folder))
        here = self.folder.resolve()
        paths = [
            self.folder / path.relative_to(here) if path.is_relative_to(here) else path for path in listed
        ]
        if not read_inventory(self.folder):
            children = [x for x in self.folder.glob("[!.]*") if x.is_dir() and x not in parts(self.folder)]
            paths += [path for child in children for path in [child, *numbered(child)]]
        candidates = {path.resolve(): path for path in paths}
        found = []
        for path in filter(is_complete, candidates.values()):
            try:
                found.append(Checkpoint(path, self.network))
            except (DataError, OSError) as error:
                log.warning("leaving out the checkpoint %s: %s", path, error)
        return sorted(found, key=lambda checkpoint: (checkpoint.time, checkpoint.path))

    def _is_own(self) -> Wanted:
        """Tells the run's files from others. A folder of PetaVision's or of 0.1.0 has no list of them."""
        inventory = read_inventory(self.folder)
        names = set(inventory.files) if inventory else None
        return lambda path: names is None or name_in(self.folder, path) in names


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return (status := path.stat()).st_ino, status.st_mtime_ns
    return None


def _record_of(folder: Path) -> Path | None:
    inventory = read_inventory(folder)
    return (
        folder / inventory.record
        if inventory and (folder / inventory.record).is_file()
        else find_record(folder)
    )


def recorded_network(record: Path | None) -> Network | None:
    if not record:
        return None
    return Network(read_model(record, Findings(), runs_commands=False), read_set_values(record))


def single_run(folder: str | os.PathLike[str], model: str | os.PathLike[str] | None = None) -> Run:
    """The run in the folder itself, whatever sweep lies below it."""
    path = user_path(folder)
    if not path.is_dir():
        raise DataError(f"{path} is not a folder; name a run's outputPath")
    run = Run(path, None if model is None else user_path(model))
    if not (run.network or run.outputs or run.probes or run.checkpoints):
        inner = sorted(record.parent for record in path.glob(f"*/{RECORD}"))
        hint = f"; did you mean {inner[0]}?" if inner else ""
        raise DataError(f"{path} holds no output of a run{hint}")
    return run
