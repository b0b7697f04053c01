"""Reads a YAML model: its sections, the order of its groups, and its sweeps."""

from collections.abc import Iterator
from pathlib import Path

from petapy.errors import Findings, Location, suggestion
from petapy.params.document import Document, Entry, Group, Sweep
from petapy.params.overrides import OVERRIDE_LOCATION, SHORT_FORMS, apply_overrides, find_target
from petapy.params.text import BadValueError, fatal, quoted, read_text
from petapy.params.yaml_nodes import Mapping, Node, Scalar, Sequence, parse_yaml
from petapy.params.yaml_values import Vars

GROUP_SECTIONS = ("layers", "connections", "probes")
SECTIONS = ("vars", "column", *GROUP_SECTIONS, "order", "sweeps", "plugins")
# Each run of such a sweep computes the whole model again.
MAX_VAR_SWEEP_RUNS = 1000

_VAR_PREFIX = "vars."


def read_yaml(path: Path, findings: Findings, overrides: dict[str, Node]) -> Document:
    root = parse_yaml(read_text(path), str(path), findings)
    if not isinstance(root, Mapping):
        raise fatal(
            root.location, "a model is made of the sections column:, layers:, connections: and probes:"
        )
    return _Reader(path, root, overrides, findings).read()


class _Reader:
    def __init__(self, path: Path, root: Mapping, overrides: dict[str, Node], findings: Findings) -> None:
        self.path = path
        self.findings = findings
        self.sections = root.items
        self.var_nodes = {name: node for name, _, node in self.section("vars")}
        self.overrides = overrides

    def read(self) -> Document:
        for name, (location, _) in self.sections.items():
            if name not in SECTIONS:
                hint = suggestion(name, SECTIONS) or f"; the sections are {', '.join(SECTIONS)}"
                self.findings.error(location, "", f"unknown section {quoted(name)}{hint}")
        for target, node in self.overrides.items():
            if target.startswith(_VAR_PREFIX) and (name := self.var_name(target, OVERRIDE_LOCATION)):
                self.var_nodes[name] = node
        variables = Vars(self.var_nodes)
        for name, location, node in self.section("vars"):
            self.entry(variables, "vars", name, self.var_nodes[name], location)
            if not name.isidentifier():
                self.findings.error(node.location, "vars", f"{quoted(name)} must be letters, digits and _")
        document = self.document(variables)
        document.sweeps += self.sweeps_through_vars(document)
        return document

    def document(self, variables: Vars) -> Document:
        groups = self.ordered(list(self.groups(variables)))
        document = Document(groups, Location(str(self.path)), self.path.absolute().parent, strict=True)
        document.plugins = [Entry(item.text, item.location) for item in self.names("plugins")]
        document.sweeps = list(self.sweeps(groups, variables))
        on_groups = {name: node for name, node in self.overrides.items() if not name.startswith(_VAR_PREFIX)}
        apply_overrides(document, on_groups, variables, self.findings)
        return document

    def groups(self, variables: Vars) -> Iterator[Group]:
        if "column" in self.sections:
            location, node = self.sections["column"]
            column = self.group("column", location, node, "column", variables)
            column.keyword = column.keyword or "HyPerCol"
            if name := column.entries.pop("name", None):
                column.name = name.spelling or str(name.value or "")
            yield column
        for section in self.sections:
            for name, location, node in self.section(section) if section in GROUP_SECTIONS else ():
                group = self.group(name, location, node, section, variables)
                if group.keyword:
                    yield group
                elif isinstance(node, Mapping) or _is_empty(node):
                    self.findings.error(location, name, "needs a type, such as type: ANNLayer")

    def group(self, name: str, location: Location, node: Node, section: str, variables: Vars) -> Group:
        group = Group("", name, location, section=section)
        for key, key_location, value in self.pairs(node, name):
            parameter = SHORT_FORMS.get(key, key)
            if parameter in group.entries:
                self.findings.error(key_location, name, f"{parameter} is given twice, once by its short form")
            elif entry := self.entry(variables, name, key, value, key_location):
                group.entries[parameter] = entry
        if keyword := group.entries.pop("type", None):
            group.keyword = str(keyword.value or "")
        return group

    def ordered(self, groups: list[Group]) -> list[Group]:
        """The column, then the groups that `order` names, then the others as they were written."""
        names = {group.name for group in groups}
        positions: dict[str, int] = {}
        for item in self.names("order"):
            if item.text not in names:
                message = f"there is no group {quoted(item.text)}{suggestion(item.text, names)}"
                self.findings.error(item.location, "order", message)
            elif item.text in positions:
                self.findings.error(item.location, "order", f"{item.text} is named twice")
            positions.setdefault(item.text, len(positions))
        last = len(positions)
        return sorted(groups, key=lambda group: (group.section != "column", positions.get(group.name, last)))

    def sweeps(self, groups: list[Group], variables: Vars) -> Iterator[Sweep]:
        for target, location, node in self.section("sweeps"):
            try:
                if not isinstance(node, Sequence):
                    raise BadValueError("expected a list with one value for each run")
                if not target.startswith(_VAR_PREFIX):
                    group, parameter = find_target(target, groups)
                    entries = tuple(variables.entry(item, item.location) for item in node.items)
                    yield Sweep(group.name, parameter, entries, location)
            except BadValueError as error:
                self.findings.error(location, target, str(error))

    def sweeps_through_vars(self, document: Document) -> list[Sweep]:
        """Turn sweeps of vars into sweeps of the parameters that use them."""
        swept = self.swept_vars()
        if not swept:
            return []
        location = self.sections["sweeps"][0]
        lengths = {len(values) for values in swept.values()} | {len(each.entries) for each in document.sweeps}
        if len(lengths) > 1 or not 0 < max(lengths) <= MAX_VAR_SWEEP_RUNS:
            message = (
                f"sweeps advance together: give each the same number of values, 1 to {MAX_VAR_SWEEP_RUNS}"
            )
            self.findings.error(location, "", message)
            return []
        runs = [
            self.document(Vars(self.var_nodes | dict(zip(swept, values, strict=True))))
            for values in zip(*swept.values(), strict=True)
        ]
        if self.findings.errors:
            return []
        sweeps = list(_differences(document, runs, location))
        if not sweeps and len(runs) > 1:
            self.findings.error(location, "", f"sweeping {', '.join(swept)} changes no parameter")
        return sweeps

    def swept_vars(self) -> dict[str, list[Node]]:
        swept = {}
        for target, location, node in self.section("sweeps"):
            if not (target.startswith(_VAR_PREFIX) and isinstance(node, Sequence)):
                continue
            if target in self.overrides:
                self.findings.warn(location, "", f"--set replaces the sweep of {target}")
            elif name := self.var_name(target, location):
                swept[name] = node.items
        return swept

    def var_name(self, target: str, location: Location) -> str | None:
        name = target.removeprefix(_VAR_PREFIX)
        if name in self.var_nodes:
            return name
        self.findings.error(location, target, f"there is no var {name}{suggestion(name, self.var_nodes)}")
        return None

    def entry(self, variables: Vars, subject: str, key: str, node: Node, location: Location) -> Entry | None:
        try:
            return variables.entry(node, location)
        except BadValueError as error:
            self.findings.error(location, subject, f"{key}: {error}")
            return None

    def section(self, name: str) -> list[tuple[str, Location, Node]]:
        return self.pairs(self.sections[name][1], name) if name in self.sections else []

    def pairs(self, node: Node, subject: str) -> list[tuple[str, Location, Node]]:
        if isinstance(node, Mapping):
            return [(key, location, value) for key, (location, value) in node.items.items()]
        if not _is_empty(node):
            self.findings.error(
                node.location, subject, "expected name: value pairs, with a space after the colon"
            )
        return []

    def names(self, section: str) -> list[Scalar]:
        if section not in self.sections or _is_empty(node := self.sections[section][1]):
            return []
        items = node.items if isinstance(node, Sequence) else [node]
        names = [item for item in items if isinstance(item, Scalar)]
        if len(names) < len(items):
            self.findings.error(node.location, section, "expected a list of names")
        return names


def _is_empty(node: Node) -> bool:
    if isinstance(node, Scalar):
        return node.unquoted and node.text.lower() in ("", "~", "null")
    return not node.items


def _differences(document: Document, runs: list[Document], location: Location) -> Iterator[Sweep]:
    """A sweep for each parameter that some run changes. A parameter's own sweep goes before that."""
    for index, sweep in enumerate(document.sweeps):
        entries = tuple(run.sweeps[index].entries[number] for number, run in enumerate(runs))
        document.sweeps[index] = Sweep(sweep.group, sweep.parameter, entries, sweep.location)
    already_swept = {(sweep.group, sweep.parameter) for sweep in document.sweeps}
    for index, group in enumerate(document.groups):
        if any(run.groups[index].keyword != group.keyword for run in runs):
            raise fatal(group.location, f"the type of {group.name} cannot be swept")
        for parameter, entry in group.entries.items():
            entries = tuple(run.groups[index].entries[parameter] for run in runs)
            changes = any(each.value != entry.value for each in entries)
            if changes and (group.name, parameter) not in already_swept:
                yield Sweep(group.name, parameter, entries, location)
