"""Applies ``--set GROUP.parameter=value`` as though the file had been edited."""

import os
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from petapy.errors import Findings, Location, ModelError, suggestion_or_choices
from petapy.modelfile import yaml_nodes
from petapy.modelfile.document import OVERRIDE_LOCATION, Document, Group
from petapy.modelfile.form_text import ArrayText, FormText, is_array
from petapy.modelfile.text import BadValueError, quoted
from petapy.modelfile.yaml_nodes import Node, Scalar, Sequence, parse_yaml
from petapy.modelfile.yaml_values import Vars

SHORT_FORMS = {"pre": "preLayerName", "post": "postLayerName"}


def override_nodes(
    overrides: Mapping[str, object], findings: Findings, flag: Location = OVERRIDE_LOCATION
) -> dict[str, Node]:
    """Read each value: text as the command line gives it, or a Python value."""
    nodes = {}
    for target, value in overrides.items():
        try:
            is_typed = isinstance(value, str) and not isinstance(value, FormText)
            nodes[target] = _text_node(str(value), findings, flag) if is_typed else python_node(value)
        except BadValueError as error:
            findings.error(flag, target, str(error))
    return nodes


def _text_node(text: str, findings: Findings, flag: Location) -> Node:
    # Anything else is taken whole, so that a path may hold the * or # that YAML would act on.
    if not text.lstrip().startswith(("[", '"', "'")):
        return Scalar(flag, text.strip(), unquoted=bool(text))
    if text.strip() in ('""', "''"):
        return Scalar(flag, "", unquoted=False)
    try:
        return parse_yaml(text, flag.file, findings)
    except ModelError:
        raise BadValueError(f"{quoted(text)} is neither a list such as [1, 2] nor quoted text") from None


def python_node(value: object) -> Node:
    if is_array(value):
        value = ArrayText.of(value)
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if value is None:
        return Scalar(OVERRIDE_LOCATION, "null", unquoted=True)
    if isinstance(value, Real):
        return Scalar(
            OVERRIDE_LOCATION, str(value if isinstance(value, int) else float(value)), unquoted=True
        )
    if isinstance(value, Mapping):
        keys = (str(key.tolist() if hasattr(key, "tolist") else key) for key in value)
        nodes = ((OVERRIDE_LOCATION, python_node(_listed(x))) for x in value.values())
        return yaml_nodes.Mapping(OVERRIDE_LOCATION, dict(zip(keys, nodes, strict=True)))
    if isinstance(value, str | os.PathLike):
        return Scalar(OVERRIDE_LOCATION, os.fspath(value), unquoted=False)
    if isinstance(value, list | tuple | range):
        return Sequence(OVERRIDE_LOCATION, [python_node(element) for element in value])
    raise BadValueError(f"expected a number, text or a list of numbers, but found a {type(value).__name__}")


def _listed(value: Any) -> Any:
    return value.tolist() if is_array(value) else value


def find_target(target: str, groups: Iterable[Group]) -> tuple[Group, str]:
    """Resolve ``GROUP.parameter``. The column also answers to "column", whatever its name."""
    name, _, parameter = target.strip().rpartition(".")
    if not name or not parameter:
        raise BadValueError("name a group and a parameter, as in V1.VThresh or column.stopTime")
    by_name = {group.name: group for group in groups}
    for group in list(by_name.values()):
        if group.keyword == "HyPerCol":
            by_name.setdefault("column", group)
    if name not in by_name:
        raise BadValueError(f"there is no group {quoted(name)}{suggestion_or_choices(name, by_name)}")
    return by_name[name], SHORT_FORMS.get(parameter, parameter)


def apply_overrides(document: Document, nodes: dict[str, Node], variables: Vars, findings: Findings) -> None:
    for target, node in nodes.items():
        flag = Location(node.location.file)
        try:
            group, parameter = find_target(target, document.groups)
            entry = variables.entry(node, flag)
        except BadValueError as error:
            findings.error(flag, target, str(error))
            continue
        if parameter == "type":
            group.keyword = str(entry.value)
            continue
        if parameter == "name" and group.keyword == "HyPerCol":
            group.name = entry.spelling or str(entry.value or "")
            continue
        group.entries[parameter] = entry
        for sweep in list(document.sweeps):
            if (sweep.group, sweep.parameter) == (group.name, parameter):
                document.sweeps.remove(sweep)
                findings.warn(sweep.location, group.name, f"{flag} replaces the sweep of {parameter}")
