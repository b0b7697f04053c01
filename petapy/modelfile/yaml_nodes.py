"""Turns YAML text into a tree that remembers lines, with merges done and its size bounded.

PyYAML's own loaders drop duplicate keys in silence and put no limit on aliases or depth.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import yaml

from petapy.errors import Findings, Location
from petapy.modelfile.text import NOT_UTF8, fatal, quoted

MAX_DEPTH = 20
# An alias counts as everything that it stands for.
MAX_NODES = 500_000

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_INDENTATION = re.compile(r"^[ \t]+", re.MULTILINE)


@dataclass
class Scalar:
    location: Location
    text: str
    # Only an unquoted scalar can be a number, a boolean or null.
    unquoted: bool


@dataclass
class Sequence:
    location: Location
    items: list["Node"] = field(default_factory=list)


@dataclass
class Mapping:
    location: Location
    # Each key's own location, and its value.
    items: dict[str, tuple[Location, "Node"]] = field(default_factory=dict)


Node = Scalar | Sequence | Mapping


def parse_yaml(text: str, file: str, findings: Findings) -> Node:
    # YAML forbids the tabs with which many editors indent.
    text = _INDENTATION.sub(lambda match: match[0].expandtabs(), text)
    try:
        return _Composer(yaml.parse(text, _LOADER), file, findings).document()
    except yaml.MarkedYAMLError as error:
        raise fatal(*_describe(error, text, file)) from None
    except UnicodeEncodeError:
        raise fatal(Location(file), NOT_UTF8) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character))) + 1
        message = f"holds the control character U+{error.character:04X}; remove it"
        raise fatal(Location(file, line), message if error.character else NOT_UTF8) from None


def _describe(error: yaml.MarkedYAMLError, text: str, file: str) -> tuple[Location, str]:
    lines = text.split("\n")
    mark = error.problem_mark
    line = min(mark.line + 1, len(lines)) if mark else 1
    message = f"is not valid YAML: {error.problem}" + (f" (column {mark.column + 1})" if mark else "")
    if error.context_mark and error.context_mark.line + 1 != line:
        message += f", {error.context} from line {error.context_mark.line + 1}"
    if re.search(r"""(?<!["'])\$\{""", lines[line - 1]):
        message += '; between { } or [ ], an expression needs quotes: "${...}"'
    return Location(file, line), message


class _Composer:
    def __init__(self, events: Iterator[yaml.Event], file: str, findings: Findings) -> None:
        self.events = events
        self.file = file
        self.findings = findings
        # Each anchor's node and the number of nodes in it.
        self.anchors: dict[str, tuple[Node, int]] = {}
        self.node_count = 0

    def document(self) -> Node:
        roots = []
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                root = self.node(event, depth=0)
                if not (isinstance(root, Scalar) and root.text == ""):
                    roots.append(root)
        if len(roots) > 1:
            raise fatal(roots[1].location, "a file holds one model; remove the --- above this line")
        return roots[0] if roots else Mapping(Location(self.file))

    def node(self, event: yaml.NodeEvent, depth: int) -> Node:
        location = Location(self.file, event.start_mark.line + 1 if event.start_mark else 0)
        if depth > MAX_DEPTH:
            raise fatal(location, f"is nested deeper than the limit of {MAX_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event.anchor or "", location)
        count_before = self.node_count
        self.count(1, location)
        tag = getattr(event, "tag", None)
        if tag not in (None, "tag:yaml.org,2002:str"):
            self.findings.error(location, "", f"the YAML tag {quoted(str(tag))} is not supported; remove it")
        node: Node
        if isinstance(event, yaml.ScalarEvent):
            # Text pasted from a web page brings no-break spaces, which YAML does not strip.
            text = event.value if event.style else event.value.strip()
            node = Scalar(location, text, unquoted=not event.style and tag is None)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Sequence(location, list(self.children(depth)))
        else:
            node = self.mapping(location, self.children(depth))
        if event.anchor:
            self.anchors[event.anchor] = (node, self.node_count - count_before)
        return node

    def children(self, depth: int) -> Iterator[Node]:
        while isinstance(event := next(self.events), yaml.NodeEvent):
            yield self.node(event, depth + 1)

    def alias(self, anchor: str, location: Location) -> Node:
        if anchor not in self.anchors:
            raise fatal(location, f"*{anchor} needs a complete &{anchor} further up")
        node, size = self.anchors[anchor]
        self.count(size, location)
        return node

    def count(self, nodes: int, location: Location) -> None:
        self.node_count += nodes
        if self.node_count > MAX_NODES:
            raise fatal(location, f"holds more than the limit of {MAX_NODES} values, counting aliases")

    def mapping(self, location: Location, children: Iterator[Node]) -> Mapping:
        own: dict[str, tuple[Location, Node]] = {}
        merged: dict[str, tuple[Location, Node]] = {}
        for key in children:
            value = next(children)
            if not isinstance(key, Scalar):
                self.findings.error(key.location, "", "a key must be a name")
            elif key.text == "<<" and key.unquoted:
                self.merge(value, merged, key.location)
            elif key.text in own:
                message = f"duplicate key {quoted(key.text)}: it is also on line {own[key.text][0].line}"
                self.findings.error(key.location, "", message)
            else:
                own[key.text] = (key.location, value)
        return Mapping(location, merged | own)

    def merge(self, value: Node, merged: dict[str, tuple[Location, Node]], location: Location) -> None:
        for source in value.items if isinstance(value, Sequence) else [value]:
            if not isinstance(source, Mapping):
                self.findings.error(location, "", "<< merges a group's parameters: write <<: *anchor")
                continue
            for name, item in source.items.items():
                merged.setdefault(name, item)
