"""Gives YAML nodes their values: numbers, booleans, text and lists, with ``${...}`` computed from `vars`."""

import re
from typing import Any

from petapy.errors import Location, suggestion, suggestion_or_choices
from petapy.modelfile.document import INFINITY, Entry, Value
from petapy.modelfile.expressions import substitute
from petapy.modelfile.form_text import FORMS, FormText, form_text
from petapy.modelfile.text import (
    NUMBER_PATTERN,
    BadValueError,
    checked_text,
    number_text,
    parse_number,
    quoted,
)
from petapy.modelfile.yaml_nodes import Mapping, Node, Scalar, Sequence

MAX_VAR_DEPTH = 30

_NUMBER = re.compile(NUMBER_PATTERN)
_DIGIT_SEPARATOR = re.compile(r"(?<=[0-9])_(?=[0-9]{3}(?![0-9]))")
_WORDS: dict[str, Value] = {
    **dict.fromkeys(["true", "yes", "on"], True),
    **dict.fromkeys(["false", "no", "off"], False),
    **dict.fromkeys(["null", "~", ""], None),
    **dict.fromkeys([".inf", "+.inf", "inf", "+inf", "infinity", "+infinity"], INFINITY),
    **dict.fromkeys(["-.inf", "-inf", "-infinity"], -INFINITY),
}


def unquoted_value(text: str) -> Value:
    """What a scalar without quotes means. Unlike in YAML 1.1, 1e-3 is a number and 010 is ten."""
    digits = _DIGIT_SEPARATOR.sub("", text)
    if _NUMBER.fullmatch(digits):
        return parse_number(digits)
    return _WORDS.get(text.lower(), text)


class Vars:
    """A model's `vars`. Each is computed when first used, so they may use one another in any order."""

    def __init__(self, nodes: dict[str, Node]) -> None:
        self.nodes = nodes
        self._values: dict[str, Value] = {}
        self._in_progress: list[str] = []
        self._lookups = 0

    def entry(self, node: Node, location: Location) -> Entry:
        """Raise BadValueError if the node is not a value."""
        lookups_before, value = self._lookups, self._value(node)
        formula = node if self._lookups > lookups_before else None
        if not isinstance(node, Scalar) or not isinstance(value, int | float):
            return Entry(value, location, formula=formula)
        return Entry(value, location, number_text(value) if "${" in node.text else node.text, formula=formula)

    def used_by(self, node: Node) -> frozenset[str]:
        """The vars that a node needs, directly or through others."""
        self._values.clear()
        self._value(node)
        return frozenset(self._values)

    def form_pairs(self, node: Node) -> dict[Any, Any]:
        """Of a form such as {ramp: {0: 1, 10: 2}}."""
        keys = list(node.items) if isinstance(node, Mapping) else []
        if not (isinstance(node, Mapping) and set(keys) & set(FORMS)):
            hint = next(filter(None, (suggestion(key, FORMS) for key in keys)), "")
            raise BadValueError(
                "expected a number, text or a list of numbers, but found name: value pairs "
                f"with none of {', '.join(FORMS)}{hint}"
            )
        return self._pairs(node)

    def _pairs(self, node: Mapping) -> dict[Any, Any]:
        pairs = {}
        for text, (location, item) in node.items.items():
            if (key := self._value(Scalar(location, text, unquoted=True))) in pairs:
                raise BadValueError(f"{text} is given twice")
            pairs[key] = self._pairs(item) if isinstance(item, Mapping) else self._value(item)
        return pairs

    def lookup(self, name: str) -> Value:
        self._lookups += 1
        if name in self._values:
            return self._values[name]
        if name not in self.nodes:
            raise BadValueError(f"there is no var {name}{suggestion_or_choices(name, self.nodes)}")
        if name in self._in_progress:
            raise BadValueError(f"vars depend on themselves: {' -> '.join([*self._in_progress, name])}")
        if len(self._in_progress) >= MAX_VAR_DEPTH:
            raise BadValueError(f"vars depend on one another more than {MAX_VAR_DEPTH} deep")
        self._in_progress.append(name)
        try:
            self._values[name] = self._value(self.nodes[name])
        finally:
            self._in_progress.pop()
        return self._values[name]

    def _value(self, node: Node) -> Value:
        if isinstance(node, Mapping):
            return form_text(self.form_pairs(node))
        if isinstance(node, Sequence):
            return tuple(map(self._element, node.items))
        if isinstance(node.text, FormText):
            return node.text
        # A block scalar ends in a line break that nobody means.
        text = checked_text(node.text.rstrip("\n"))
        if "${" in text:
            return substitute(text, self.lookup)
        return unquoted_value(text) if node.unquoted else text

    def _element(self, node: Node) -> float:
        value = self._value(node) if isinstance(node, Scalar) else None
        if not isinstance(value, int | float):
            found = f", not {quoted(node.text)}" if isinstance(node, Scalar) else ""
            raise BadValueError(f"a list holds only numbers{found}")
        return float(value)
