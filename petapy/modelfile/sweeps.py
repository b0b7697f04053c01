"""Parameter sweeps. All sweeps of a model advance together, one value for each run."""

from dataclasses import replace

from petapy.errors import Findings, suggestion_or_choices
from petapy.modelfile.document import Document, Sweep

MAX_RUNS = 10_000


def expand(document: Document) -> list[Document]:
    """Return one document for each run, with the swept values in place and no sweeps left."""
    count = len(document.sweeps[0].entries) if document.sweeps else 1
    return [one_run(document, number) for number in range(count)]


def one_run(document: Document, number: int) -> Document:
    groups = [replace(group, entries=dict(group.entries)) for group in document.groups]
    by_name = {group.name: group for group in groups}
    for sweep in document.sweeps:
        by_name[sweep.group].entries[sweep.parameter] = sweep.entries[number]
    return replace(document, groups=groups, sweeps=[])


def collapse(runs: list[Document], document: Document, findings: Findings) -> None:
    """Make `document` expand to `runs`: it takes the first run's groups, and sweeps what differs."""
    declared = {(sweep.group, sweep.parameter): sweep.location for sweep in document.sweeps}
    location = next(iter(declared.values()), document.source)
    document.groups, document.sweeps = runs[0].groups, []
    if any(_outline(run) != _outline(document) for run in runs[1:]):
        findings.error(location, "", "a sweep may change values, but here it changes the model's structure")
        return
    for versions in zip(*(run.groups for run in runs), strict=True):
        name = versions[0].name
        for parameter in versions[0].entries:
            entries = tuple(version.entries[parameter] for version in versions)
            if (name, parameter) in declared or len({entry.value for entry in entries}) > 1:
                document.sweeps.append(
                    Sweep(name, parameter, entries, declared.get((name, parameter), location))
                )
    if len(runs) > 1 and not document.sweeps:
        findings.error(location, "", "the sweep changes no parameter, so all its runs would be the same")


def _outline(document: Document) -> list[tuple[str, str, set[str]]]:
    return [(group.keyword, group.name, set(group.entries)) for group in document.groups]


def check_sweeps(document: Document, findings: Findings) -> None:
    """Report the faulty sweeps and remove them, so that the rest can be expanded and checked."""
    names = {group.name for group in document.groups}
    kept: dict[tuple[str, str], Sweep] = {}
    for sweep in document.sweeps:
        first = next(iter(kept.values()), sweep)
        length = len(sweep.entries)
        if sweep.group not in names:
            fault = f"names a group that does not exist{suggestion_or_choices(sweep.group, names)}"
        elif (sweep.group, sweep.parameter) in kept:
            fault = "is given twice"
        elif not 0 < length <= MAX_RUNS:
            fault = f"needs 1 to {MAX_RUNS} values"
        elif length != len(first.entries):
            fault = (
                f"has {length} values, but that of {first.group}.{first.parameter} has {len(first.entries)}; "
                "sweeps advance together"
            )
        else:
            kept[sweep.group, sweep.parameter] = sweep
            continue
        findings.error(sweep.location, sweep.group, f"the sweep of {sweep.parameter} {fault}")
    document.sweeps = list(kept.values())
