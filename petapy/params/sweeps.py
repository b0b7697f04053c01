"""Parameter sweeps. All sweeps of a model advance together, one value for each run."""

from dataclasses import replace

from petapy.errors import Findings, suggestion
from petapy.params.document import Document, Sweep

MAX_RUNS = 10_000


def expand(document: Document) -> list[Document]:
    """Return one document for each run, with the swept values in place and no sweeps left."""
    runs = []
    for number in range(len(document.sweeps[0].entries) if document.sweeps else 1):
        groups = {group.name: replace(group, entries=dict(group.entries)) for group in document.groups}
        for sweep in document.sweeps:
            groups[sweep.group].entries[sweep.parameter] = sweep.entries[number]
        runs.append(replace(document, groups=list(groups.values()), sweeps=[]))
    return runs


def check_sweeps(document: Document, findings: Findings) -> None:
    """Report the faulty sweeps and remove them, so that the rest can be expanded and checked."""
    names = {group.name for group in document.groups}
    kept: dict[tuple[str, str], Sweep] = {}
    for sweep in document.sweeps:
        first = next(iter(kept.values()), sweep)
        length = len(sweep.entries)
        if sweep.group not in names:
            fault = f"names a group that does not exist{suggestion(sweep.group, names)}"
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
