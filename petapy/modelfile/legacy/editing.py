"""Edits groups, and keeps the record from which each kind of change is reported once."""

from collections import defaultdict

from petapy.errors import Findings, Location
from petapy.modelfile.document import Entry, Group, Value
from petapy.modelfile.form_text import as_listed
from petapy.modelfile.text import value_text


class Changes:
    def __init__(self) -> None:
        self.made: defaultdict[str, list[Location]] = defaultdict(list)
        self.dropped: defaultdict[str, list[Location]] = defaultdict(list)

    def __bool__(self) -> bool:
        return bool(self.made or self.dropped)

    def report(self, findings: Findings) -> None:
        for change, places in self.made.items():
            findings.warn(places[0], "", f"translated: {change} ({_groups(places)})")
        if self.dropped:
            first = min((places[0] for places in self.dropped.values()), key=lambda place: place.line)
            counts = ", ".join(f"{name} ({len(places)})" for name, places in self.dropped.items())
            findings.warn(first, "", f"dropped retired parameters that do not change the result: {counts}")


def _groups(places: list[Location]) -> str:
    return "1 group" if len(places) == 1 else f"{len(places)} groups"


class Editor:
    """One group under translation."""

    def __init__(self, group: Group, changes: Changes, findings: Findings) -> None:
        self.group = group
        self.entries = group.entries
        self.old_keyword = group.keyword
        self.changes = changes
        self.findings = findings

    def get(self, name: str, default: Value = None) -> Value:
        return as_listed(self.entries[name].value) if name in self.entries else default

    def number(self, name: str, default: float) -> float:
        value = self.get(name)
        return value if isinstance(value, int | float) else default

    def note(self, change: str, location: Location | None = None) -> None:
        self.changes.made[change].append(location or self.group.location)

    def become(self, keyword: str) -> None:
        self.note(f"{self.group.keyword} to {keyword}")
        self.group.keyword = keyword

    def set(self, name: str, value: Value) -> None:
        location = self.entries[name].location if name in self.entries else self.group.location
        self.entries[name] = Entry(value, location)

    def set_default(self, name: str, value: Value) -> None:
        self.entries[name] = Entry(value, self.group.location, is_default=True)

    def default(self, name: str, value: Value) -> None:
        if name not in self.entries:
            self.set_default(name, value)
            self.note(f"a missing {name} to its old default, {value_text(value)}")

    def rename(self, old: str, new: str) -> None:
        """Where both are set, the new name wins."""
        if old not in self.entries:
            return
        entry = self.entries.pop(old)
        self.note(f"{old} yields to {new}" if new in self.entries else f"{old} to {new}", entry.location)
        self.entries.setdefault(new, entry)

    def drop(self, *names: str) -> None:
        for name in names:
            if name in self.entries:
                self.changes.dropped[name].append(self.entries.pop(name).location)

    def refuse(self, name: str, hint: str) -> None:
        entry = self.entries.pop(name)
        message = f"{name} = {value_text(entry.value)} is retired from PetaVision and cannot be translated"
        self.findings.error(entry.location, self.group.name, f"{message}; {hint}" if hint else message)

    def warn(self, name: str, message: str) -> None:
        location = self.entries[name].location if name in self.entries else self.group.location
        self.findings.warn(location, self.group.name, message)
