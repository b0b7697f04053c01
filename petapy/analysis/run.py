"""A run's output folder."""

import logging
import math
import os
import re
from functools import partial
from pathlib import Path
from typing import Any

from petapy.analysis.checkpoint import Checkpoint
from petapy.analysis.folders import Catalogue, Output, arrays_in, parts
from petapy.analysis.network import Network
from petapy.analysis.probes import ProbeFiles
from petapy.engine.checkpoints.folders import is_complete, numbered
from petapy.errors import DataError, Findings, suggestion
from petapy.params.reading import read_model
from petapy.paths import user_path

log = logging.getLogger("petapy")

_RECORD = "pv.params"
_ELEMENT_FILE = re.compile(r"(.*)_batchElement_(\d+)(\.[^.]*)?")


class Run:
    """What a run wrote. Every look-up sees the folder as it is then, so the run may still be going.

    `run[name]` is one of `outputs`, or else one of `probes`.
    """

    def __init__(self, folder: Path, model: Path | None = None) -> None:
        self.folder = folder
        self.model_path = model or find_record(folder)
        # None if the folder has no record of the parameters.
        self.network = recorded_network(self.model_path)

    def __repr__(self) -> str:
        return f"<Run {self.folder}: outputs {list(self.outputs)}, probes {list(self.probes)}>"

    def __getitem__(self, name: str) -> Any:
        outputs, probes = self.outputs, self.probes
        if name not in outputs and name not in probes:
            hint = suggestion(str(name), [*outputs, *probes])
            raise KeyError(f"{self.folder} has no output or probe file of {name!r}{hint}")
        return outputs[name] if name in outputs else probes[name]

    def __contains__(self, name: object) -> bool:
        return name in self.outputs or name in self.probes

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
    def outputs(self) -> Catalogue[Output]:
        """The frames of layers and connections, each as `read_pvp` would give them."""
        return arrays_in(self.folder, self.network, self._setting("outputFormat"))

    @property
    def probes(self) -> Catalogue[ProbeFiles]:
        """By the probe's name, or by the stem of its file's name if the model is not known."""
        declared = self.network.probes.values() if self.network else []
        names = {Path(file): probe.name for probe in declared if (file := probe.get("probeOutputFile"))}
        nbatch = self._setting("nbatch") or math.inf
        files: dict[str, dict[int, Path]] = {}
        for part in parts(self.folder):
            for below in {Path(), *(file.parent for file in names)}:
                for path in sorted((part / below).glob("*_batchElement_*")):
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
        children = [
            path for path in self.folder.glob("[!.]*") if path.is_dir() and path not in parts(self.folder)
        ]
        places = [*children, *self._declared_checkpoint_folder()]
        candidates = {path.resolve(): path for place in places for path in [place, *numbered(place)]}
        found = []
        for path in filter(is_complete, candidates.values()):
            try:
                found.append(Checkpoint(path, self.network))
            except (DataError, OSError) as error:
                log.warning("leaving out the checkpoint %s: %s", path, error)
        return sorted(found, key=lambda checkpoint: (checkpoint.time, checkpoint.path))

    def _declared_checkpoint_folder(self) -> list[Path]:
        """The record's paths start at the run's working directory, of which only outputPath tells."""
        written = self._setting(
            "checkpointWriteDir" if self._setting("checkpointWrite") else "lastCheckpointDir"
        )
        if not written:
            return []
        folder, output = user_path(written), user_path(self._setting("outputPath"))
        if folder.is_relative_to(output):
            return [self.folder / folder.relative_to(output)]
        here = self.folder.absolute()
        starts = [
            start for start in [Path(), here, *here.parents] if (start / output).resolve() == here.resolve()
        ]
        return [start / folder for start in starts[:1]]


def find_record(folder: Path) -> Path | None:
    """The parameters that a run used. Under any other name than the usual, their Lua twin marks them."""
    for place in dict.fromkeys([folder, parts(folder)[0]]):
        for path in [place / _RECORD, *(twin.with_suffix("") for twin in sorted(place.glob("?*.lua")))]:
            if path.is_file() and path.suffix.lower() != ".lua":
                return path
    return None


def recorded_network(record: Path | None) -> Network | None:
    return Network(read_model(record, Findings())) if record else None


def open_run(folder: str | os.PathLike[str], model: str | os.PathLike[str] | None = None) -> Run:
    """Open the output folder of petapy or of PetaVision. Nothing large is read until it is indexed.

    `model` stands in for the folder's pv.params, if that is lost.
    """
    path = user_path(folder)
    if not path.is_dir():
        raise DataError(f"{path} is not a folder; name a run's outputPath")
    run = Run(path, None if model is None else user_path(model))
    if not (run.network or run.outputs or run.probes or run.checkpoints):
        inner = sorted(record.parent for record in path.glob(f"*/{_RECORD}"))
        hint = f"; did you mean {inner[0]}?" if inner else ""
        raise DataError(f"{path} holds no output of a run{hint}")
    return run
