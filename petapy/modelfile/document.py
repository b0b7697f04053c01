"""A model as it was written, before any keyword has given it meaning. Every reader produces this."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from petapy.errors import Location
from petapy.paths import user_path

# What `infinity` means in a model file: the largest float32.
INFINITY = 3.4028234663852886e38
GROUP_SECTIONS = ("layers", "connections", "probes")
# Where a value from the command line was written.
OVERRIDE_LOCATION, SWEEP_LOCATION = Location("--set"), Location("--sweep")
OVERRIDING_FLAGS = (OVERRIDE_LOCATION.file, SWEEP_LOCATION.file)

# None is NULL. A number and a boolean can stand for each other.
Value = bool | int | float | str | tuple[float, ...] | None


@dataclass(frozen=True)
class Entry:
    value: Value
    location: Location
    # An unquoted YAML scalar as it was spelt, so that `inputPath: 2024` can still be read as text.
    spelling: str | None = None
    # Not the author's, but the default that an old version of PetaVision had.
    is_default: bool = False
    # The YAML node that it was computed from, if that uses vars.
    formula: Any = field(default=None, compare=False, repr=False)


@dataclass
class Group:
    keyword: str
    name: str
    location: Location
    entries: dict[str, Entry] = field(default_factory=dict)
    # The YAML section that held it: "column", "layers", "connections" or "probes".
    section: str | None = None


@dataclass(frozen=True)
class Sweep:
    group: str
    parameter: str
    entries: tuple[Entry, ...]
    location: Location


@dataclass
class Document:
    """The groups in the order that decides their seeds. The column comes first."""

    groups: list[Group]
    source: Location
    # The absolute folder of the model file.
    folder: Path
    # True for YAML: unknown parameters are errors, and input paths try `folder` first.
    strict: bool
    sweeps: list[Sweep] = field(default_factory=list)
    # Python files that define further keywords.
    plugins: list[Entry] = field(default_factory=list)
    # The model may not be the real one, since it depends on commands of its script that were not run.
    lacks_commands: bool = False
    # At a restart, the parameters that the checkpoint was written with, if it has them.
    recorded: list[Group] | None = None
    # The back end that their record names, if any.
    recorded_backend: str = ""
    # The YAML nodes of its vars.
    var_nodes: dict[str, Any] = field(default_factory=dict)

    def find(self, path: str, beside: Path | None = None) -> Path:
        """Locate an input. `beside` is the folder of the list that names it.

        If it exists nowhere, return the place that was tried first.
        """
        candidates = [folder / user_path(path) for folder in self.search_folders(beside)]
        return next((candidate for candidate in candidates if candidate.exists()), candidates[0])

    def search_folders(self, beside: Path | None = None) -> list[Path]:
        own = [self.folder] if beside is None else [beside, self.folder]
        return [*own, Path()] if self.strict else [Path(), *own]
