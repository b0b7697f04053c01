"""The record of the parameters that a run used: pv.params and its Lua twin."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from petapy.errors import Findings, ModelError
from petapy.modelfile.document import Document, Group, Value
from petapy.modelfile.form_text import ArrayText
from petapy.modelfile.reading import read_model
from petapy.modelfile.text import RECORD_OPENING, petavision_bytes, value_text
from petapy.modelfile.writers import lua_text, params_text
from petapy.storage.checkpoints.folders import parts
from petapy.storage.set_values import SUFFIX, SetValues, set_value_files
from petapy.version import __version__

RECORD = "pv.params"
# Marks a group whose keyword has the name of a built-in one, but is a plugin's.
FROM_PLUGIN = "fromPlugin"
CONVERTED = "Converted from"
_BACKEND = "Back end: "


def array_files(groups: list[Group]) -> dict[str, bytes]:
    """The files that stand for arrays from a program, by name."""
    values = (entry.value for group in groups for entry in group.entries.values())
    return {x.file_name: x.file_bytes() for x in values if isinstance(x, ArrayText)}


def record_texts(
    groups: list[Group], name: str, set_values: SetValues | None = None, backend: str = ""
) -> dict[str, bytes]:
    """By file name. The groups keep their order, since it decides their seeds."""
    comment = f"{RECORD_OPENING} {__version__} read, with defaults filled in."
    comment += f"\n{_BACKEND}{backend}" if backend else ""
    for target, value in sorted((set_values or {}).items()):
        comment += f"\nA program changed this between steps: {target} was {value}. See {name}{SUFFIX}."
    texts = {name: params_text(groups, comment), f"{name}.lua": lua_text(groups)}
    beside = array_files(groups) | set_value_files(set_values or {}, name)
    return {file: petavision_bytes(text) for file, text in texts.items()} | beside


def find_record(folder: Path) -> Path | None:
    """The parameters that a run used. Under any other name than the usual, their Lua twin marks them."""
    for place in dict.fromkeys([folder, parts(folder)[0]]):
        for path in [place / RECORD, *(twin.with_suffix("") for twin in sorted(place.glob("?*.lua")))]:
            if path.is_file() and path.suffix.lower() != ".lua":
                return path
    return None


def is_petapys(record: Path) -> bool:
    """As opposed to PetaVision's, or a user's."""
    return _opens_with(record, RECORD_OPENING)


def _opens_with(path: Path, words: str) -> bool:
    with path.open("rb") as file:
        return words.encode() in file.readline(200)


def recorded_backend(record: Path) -> str:
    """Empty if it names none."""
    with record.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        file.readline()
        return file.readline().partition(f"// {_BACKEND}")[2].strip()


def recorded_groups(record: Path | None) -> list[Group]:
    """Empty if there is no record that can be read."""
    try:
        return read_model(record, Findings(), runs_commands=False).groups if record else []
    except ModelError:
        return []


def recorded_value(group: Group, parameter: str, otherwise: Value = None) -> Value:
    return group.entries[parameter].value if parameter in group.entries else otherwise


def meant_keyword(group: Group) -> str:
    """That of a recorded group, in a form that cannot be taken for a built-in keyword unless it is one."""
    return f"{group.keyword} of a plugin" if FROM_PLUGIN in group.entries else group.keyword


def free_last_checkpoint(document: Document) -> None:
    """A record or a converted model spells out the default, outputPath/Last. That must follow -o all the same."""
    file, column = document.folder / Path(document.source.file).name.removesuffix(".lua"), document.groups[0]
    if document.strict or "lastCheckpointDir" not in column.entries or not file.is_file():
        return
    if is_petapys(file) or _opens_with(file, CONVERTED):
        for recorded in recorded_groups(file)[:1]:
            default = f"{recorded_value(recorded, 'outputPath', 'output')}/Last"
            if recorded_value(column, "lastCheckpointDir") == default:
                del column.entries["lastCheckpointDir"]


class Change(NamedTuple):
    group: str
    parameter: str
    before: str
    now: str

    def __str__(self) -> str:
        return f"{self.group}.{self.parameter} was {self.before}, and is now {self.now}"


def changes(before: list[Group], now: list[Group]) -> Iterator[Change]:
    """What differs between two records. Of the column only dt counts: the rest says where and how long to run."""
    earlier = {group.name: group for group in before}
    for group in (group for group in now if group.name in earlier):
        for name, entry in group.entries.items():
            old = earlier[group.name].entries.get(name)
            counts = old is not None and (group is not now[0] or name == "dt")
            if old and counts and old.value != entry.value:
                yield Change(group.name, name, value_text(old.value), value_text(entry.value))
