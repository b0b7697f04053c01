"""Reads a YAML model: its sections, the order of its groups, and its sweeps."""

from collections.abc import Iterator
from pathlib import Path

from petapy.errors import Findings, Location, suggestion, suggestion_or_choices
from petapy.modelfile.document import GROUP_SECTIONS, Document, Entry, Group, Sweep
from petapy.modelfile.overrides import SHORT_FORMS, apply_overrides, find_target
from petapy.modelfile.sweeps import check_sweeps, collapse, one_run
from petapy.modelfile.text import BadValueError, fatal, quoted, read_utf8_text
from petapy.modelfile.yaml_nodes import Mapping, Node, Scalar, Sequence, parse_yaml
from petapy.modelfile.yaml_values import Vars

SECTIONS = ("vars", "column", *GROUP_SECTIONS, "order", "sweeps", "plugins")
# Each run of such a sweep computes the whole model again.
MAX_VAR_SWEEP_RUNS = 1000

VAR_PREFIX = "vars."


def read_yaml(path: Path, findings: Findings, overrides: dict[str, Node]) -> Document:
    root = parse_yaml(read_utf8_text(path), str(path), findings)
    if not isinstance(root, Mapping):
        raise fatal(root.location, "expected the sections column:, layers:, connections: and probes:")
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
            if target.startswith(VAR_PREFIX) and (var := self.var_name(target, Location(node.location.file))):
                self.var_nodes[var] = node
        variables = Vars(self.var_nodes)
        for name, location, node in self.section("vars"):
            self.entry(variables, "vars", name, self.var_nodes[name], location)
            if not name.isidentifier():
                self.findings.error(node.location, "vars", f"{quoted(name)} must be letters, digits and _")
        document = self.document(variables)
        if swept := self.swept_vars():
            self.sweep_vars(document, swept)
        return document

    def document(self, variables: Vars) -> Document:
        groups = self.ordered(list(self.groups(variables)))
        document = Document(groups, Location(str(self.path)), self.path.absolute().parent, strict=True)
        document.var_nodes = variables.nodes
        document.plugins = [Entry(item.text, item.location) for item in self.names("plugins")]
        document.sweeps = list(self.sweeps(groups, variables))
        on_groups = {name: node for name, node in self.overrides.items() if not name.startswith(VAR_PREFIX)}
        apply_overrides(document, on_groups, variables, self.findings)
        return document

    def groups(self, variables: Vars) -> Iterator[Group]:
        if "column" in self.sections:
            location, node = self.sections["column"]
            column = self.group("column", location, node, "column", variables)
            column.keyword = column.keyword or "HyPerCol"
            if given := column.entries.pop("name", None):
                column.name = given.spelling or str(given.value or "")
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
                message = f"there is no group {quoted(item.text)}{suggestion_or_choices(item.text, names)}"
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
                if not target.startswith(VAR_PREFIX):
                    group, parameter = find_target(target, groups)
                    entries = tuple(variables.entry(item, item.location) for item in node.items)
                    yield Sweep(group.name, parameter, entries, location)
            except BadValueError as error:
                self.findings.error(location, target, str(error))

    def sweep_vars(self, document: Document, swept: dict[str, list[Node]]) -> None:
        """Turn sweeps of vars into sweeps of the parameters that use them."""
        check_sweeps(document, self.findings)
        lengths = {len(values) for values in swept.values()} | {len(each.entries) for each in document.sweeps}
        if len(lengths) > 1 or not 0 < max(lengths) <= MAX_VAR_SWEEP_RUNS:
            message = f"all sweeps need the same number of values, from 1 to {MAX_VAR_SWEEP_RUNS}"
            self.findings.error(self.sections["sweeps"][0], "", message)
            return
        runs = []
        for number, values in enumerate(zip(*swept.values(), strict=True)):
            if self.findings.errors:
                return
            version = self.document(Vars(self.var_nodes | dict(zip(swept, values, strict=True))))
            runs.append(one_run(version, number))
        if not self.findings.errors:
            collapse(runs, document, self.findings)

    def swept_vars(self) -> dict[str, list[Node]]:
        swept = {}
        for target, location, node in self.section("sweeps"):
            if not (target.startswith(VAR_PREFIX) and isinstance(node, Sequence)):
                continue
            if target in self.overrides:
                self.findings.warn(
                    location, "", f"{self.overrides[target].location.file} replaces the sweep of {target}"
                )
            elif name := self.var_name(target, location):
                swept[name] = node.items
        return swept

    def var_name(self, target: str, location: Location) -> str | None:
        name = target.removeprefix(VAR_PREFIX)
        if name in self.var_nodes:
            return name
        self.findings.error(
            location, target, f"there is no var {name}{suggestion_or_choices(name, self.var_nodes)}"
        )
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
