"""Converts a model between .params or Lua and YAML. The result is read back and compared before it is kept."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from petapy.core.checking import parameters_of
from petapy.core.random import effective_seed
from petapy.core.schema import Derived, NumberList, Param, TwoDefaults
from petapy.core.varying import with_file_read
from petapy.datasets.moving import moved_entry
from petapy.engine.building import build_model
from petapy.engine.keywords import built_in_keywords
from petapy.errors import Findings, ModelError, PetapyError, Problem
from petapy.io.replacing import replacing
from petapy.modelfile.document import Document, Entry, Sweep, Value
from petapy.modelfile.reading import YAML_SUFFIXES, read_model
from petapy.modelfile.runs import runs_of
from petapy.modelfile.seeds import LEAST_SEED
from petapy.modelfile.text import FOREIGN_BYTE, petavision_bytes, quoted, value_text
from petapy.modelfile.writers import params_text
from petapy.modelfile.yaml_writer import yaml_text
from petapy.storage.record import CONVERTED

# petapy has defaults for these, but PetaVision has none, so a .params file spells them out.
_NEEDED_BY_PETAVISION = ("lastCheckpointDir", "scale", "wGaussMean", "wGaussStdev", "triggerResetLayerName")

# A group's name and a parameter's.
Key = tuple[str, str]


@dataclass
class _Meaning:
    """What checking makes of a document: the values of each run, and the declarations that read them."""

    runs: list[dict[Key, Value]]
    declarations: dict[Key, list[Param[Any]]]


def convert_model(
    source: Path,
    target: Path,
    findings: Findings,
    script_arguments: Sequence[str] = (),
    runs_commands: bool = False,
) -> None:
    """Write `source` in the format that the suffix of `target` names."""
    to_yaml = target.suffix.lower() in YAML_SUFFIXES
    if not to_yaml and target.suffix.lower() != ".params":
        raise PetapyError(f"{target}: a model converts to a .yaml or .params file")
    document = read_model(source, findings, script_arguments=script_arguments, runs_commands=runs_commands)
    if document.lacks_commands:
        raise PetapyError(f"{source} is not converted, since the result could be wrong; add --plugins")
    if document.strict and to_yaml:
        raise PetapyError(f"{source} is YAML already; it converts to a .params file")
    if document.plugins:
        raise ModelError(Problem(document.plugins[0].location, "", "a .params file cannot name plugins"))
    if not to_yaml:
        document = _with_large_seed(document)
    meaning = _meaning(document, findings)
    _spell_out(document, meaning, _with_two_defaults(meaning))
    document = _moved(_with_plain_values(document, meaning), meaning, target, findings)
    meaning = _meaning(document, Findings())
    comment = f"{CONVERTED} {source.name}"
    if to_yaml:
        document, remarks = _without_unread(document, meaning)
        _require_utf8(document)
        _arrange(document, meaning)
        text = yaml_text(_shortened(document, meaning), comment, remarks)
    else:
        _complete(document, meaning)
        text = params_text(document.groups, comment, document.sweeps)
    _verify(text, target, meaning)
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as draft:
        draft.write_bytes(petavision_bytes(text))


def _meaning(document: Document, findings: Findings) -> _Meaning:
    runs = []
    declarations: dict[Key, list[Param[Any]]] = defaultdict(list)
    # Without a seed, chance would make two readings differ.
    column, *others = document.groups
    column = replace(column, entries={"randomSeed": Entry(LEAST_SEED, document.source)} | column.entries)
    for run in runs_of(replace(document, groups=[column, *others])):
        model = build_model(run, findings)
        runs.append({(g.name, name): entry.value for g in model.record for name, entry in g.entries.items()})
        for owner in (model.context.settings, *model.components):
            for parameter, _ in parameters_of(owner):
                declarations[owner.group.name, parameter.name].append(parameter)
    return _Meaning(runs, declarations)


def _edited(document: Document, edit: Callable[[Key, Entry], Entry | None]) -> Document:
    """A copy with `edit(key, entry)` in place of each entry, swept or not. None removes a group's entry."""
    groups = []
    for group in document.groups:
        entries = {name: edit((group.name, name), entry) for name, entry in group.entries.items()}
        groups.append(replace(group, entries={name: entry for name, entry in entries.items() if entry}))
    sweeps = [
        replace(sweep, entries=tuple(edit((sweep.group, sweep.parameter), x) or x for x in sweep.entries))
        for sweep in document.sweeps
    ]
    return replace(document, groups=groups, sweeps=sweeps)


def _with_large_seed(document: Document) -> Document:
    """PetaVision refuses a small seed, so it gets the large one that this stands for."""

    def large(key: Key, entry: Entry) -> Entry:
        is_seed, seed = key == (document.groups[0].name, "randomSeed"), entry.value
        if is_seed and isinstance(seed, int | float) and 0 <= seed < LEAST_SEED and seed == int(seed):
            return Entry(effective_seed(int(seed)), entry.location)
        return entry

    return _edited(document, large)


def _converted(key: Key, entry: Entry, meaning: _Meaning) -> Value:
    """Raises ValueError for an entry that no run reads, or whose type is wrong."""
    if not any(key in run for run in meaning.runs):
        raise ValueError
    parameter = meaning.declarations[key][0]
    return parameter.recorded(parameter.convert(entry))


def _is_read(key: Key, entry: Entry, meaning: _Meaning) -> bool:
    try:
        _converted(key, entry, meaning)
    except ValueError:
        return False
    return True


def _with_plain_values(document: Document, meaning: _Meaning) -> Document:
    """Spell each value as its type suggests: a flag as true, a choice in its own case, text in quotes.

    A list that comes from a file is written out.
    """

    def plain(key: Key, entry: Entry) -> Entry:
        try:
            for parameter in meaning.declarations.get(key, [])[:1]:
                if (listed := with_file_read(parameter, entry, document)) is not entry:
                    return Entry(parameter.convert(listed), entry.location)
            value = _converted(key, entry, meaning)
        except ValueError:
            return entry
        is_fine = entry.value is None or isinstance(meaning.declarations[key][0], NumberList)
        return entry if is_fine else Entry(value, entry.location)

    return _edited(document, plain)


def _moved(document: Document, meaning: _Meaning, target: Path, findings: Findings) -> Document:
    """The document as a file at `target`, with input paths that lead to the same data from there."""
    there = replace(document, folder=target.absolute().parent, strict=target.suffix.lower() in YAML_SUFFIXES)

    def moved(key: Key, entry: Entry) -> Entry:
        return moved_entry(entry, meaning.declarations[key], document, there, findings)

    return _edited(document, moved)


def _without_unread(document: Document, meaning: _Meaning) -> tuple[Document, dict[str, list[str]]]:
    """YAML would refuse or warn of these entries, so they become comments."""
    remarks = defaultdict(list)

    def if_read(key: Key, entry: Entry) -> Entry | None:
        if _is_read(key, entry, meaning):
            return entry
        remarks[key[0]].append(f"not read: {key[1]} = {value_text(entry.value)}")
        return None

    document = _edited(document, if_read)
    return document, remarks


def _require_utf8(document: Document) -> None:
    def checked(key: Key, entry: Entry) -> Entry:
        if isinstance(entry.value, str) and FOREIGN_BYTE.search(entry.value):
            message = (
                f"{key[1]} = {quoted(entry.value)} is not UTF-8, so YAML cannot hold it; change it first"
            )
            raise ModelError(Problem(entry.location, key[0], message))
        return entry

    _edited(document, checked)


def _arrange(document: Document, meaning: _Meaning) -> None:
    """Give groups their sections, and entries the order of the reference: Lua shuffles them."""
    position = {key: index for index, key in enumerate(meaning.declarations)}
    for group in document.groups:
        names = sorted((position[group.name, name], name) for name in group.entries)
        group.entries = {name: group.entries[name] for _, name in names}
    for group in document.groups[1:]:
        group.section = built_in_keywords()[group.keyword].section


def _shortened(document: Document, meaning: _Meaning) -> Document:
    """Leave out the entries that repeat a default, unless the mere presence of one of them matters."""

    def unless_default(key: Key, entry: Entry) -> Entry | None:
        defaults = [parameter.default for parameter in meaning.declarations[key]]
        is_plain = defaults and not any(isinstance(x, Derived | TwoDefaults) for x in defaults)
        if key[1] in _NEEDED_BY_PETAVISION or not is_plain:
            return entry
        value = _converted(key, entry, meaning)
        return None if all(value == default for default in defaults) else entry

    short = _edited(document, unless_default)
    try:
        return short if _meaning(short, Findings()).runs == meaning.runs else document
    except ModelError:
        return document


def _with_two_defaults(meaning: _Meaning) -> list[Key]:
    return [
        key
        for key, parameters in meaning.declarations.items()
        if any(isinstance(parameter.default, TwoDefaults) for parameter in parameters)
    ]


def _spell_out(document: Document, meaning: _Meaning, keys: Iterable[Key]) -> None:
    """Write out the values that these parameters took from their defaults."""
    groups = {group.name: group for group in document.groups}
    sweeps = {(sweep.group, sweep.parameter): sweep for sweep in document.sweeps}
    for key in keys:
        group, name = groups[key[0]], key[1]
        read = [run[key] for run in meaning.runs if key in run]
        given = (
            sweeps[key].entries if key in sweeps else [group.entries[name]] if name in group.entries else []
        )
        if not read or (given and all(_is_read(key, entry, meaning) for entry in given)):
            continue
        # A run that does not read the parameter can have any value.
        entries = tuple(Entry(run.get(key, read[0]), group.location) for run in meaning.runs)
        group.entries[name] = entries[0]
        if key in sweeps or len(set(read)) > 1:
            sweeps[key] = Sweep(*key, entries, group.location)
    document.sweeps = list(sweeps.values())


def _complete(document: Document, meaning: _Meaning) -> None:
    _spell_out(document, meaning, [key for key in meaning.declarations if key[1] in _NEEDED_BY_PETAVISION])
    if document.sweeps:
        document.groups[0].entries.setdefault("outputPath", Entry("output", document.source))


def _verify(text: str, target: Path, meaning: _Meaning) -> None:
    refusal = f"the model cannot be written as {target.name}"
    with tempfile.TemporaryDirectory() as folder:
        trial, findings = Path(folder, target.name), Findings()
        trial.write_bytes(petavision_bytes(text))
        try:
            runs = _meaning(read_model(trial, findings), findings).runs
        except ModelError as error:
            first = error.problems[0]
            raise PetapyError(f"{refusal}: {first.subject}: {first.message}") from None
    for wanted, found in zip(meaning.runs, runs, strict=True):
        for key in {**wanted, **found}:
            if wanted.get(key) != found.get(key):
                change = f"{value_text(wanted.get(key))} would become {value_text(found.get(key))}"
                raise PetapyError(f"{refusal}: in {'.'.join(key)}, {change}")
