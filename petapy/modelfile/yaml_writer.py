"""Writes a model as YAML that is pleasant to read: a group on one line where it fits."""

import json
import re
from collections.abc import Mapping, Sequence

from petapy.modelfile.document import GROUP_SECTIONS, Document, Group, Value
from petapy.modelfile.form_text import FormText
from petapy.modelfile.overrides import SHORT_FORMS
from petapy.modelfile.text import BadValueError, escaped, value_text
from petapy.modelfile.yaml_values import unquoted_value

LINE_WIDTH = 110

_NEEDS_NO_QUOTES = re.compile(r"[\w./][\w./+-]{0,200}( [\w./+-]+){0,20}")
_SHORT_FORM_OF = {long: short for short, long in SHORT_FORMS.items()}


def yaml_text(
    document: Document, comment: str = "", remarks: Mapping[str, Sequence[str]] | None = None
) -> str:
    """`remarks` holds comment lines for groups, by name."""
    remarks = remarks or {}
    column, *others = document.groups
    blocks = [[f"# {line}".rstrip() for line in escaped(comment).splitlines()]]
    if document.plugins:
        blocks.append(_list_lines("plugins", [_key(str(entry.value)) for entry in document.plugins]))
    blocks.append(_group_lines("column", column, "", remarks.get(column.name, ())))
    written = []
    for section in GROUP_SECTIONS:
        groups = [group for group in others if _section(group) == section]
        written += groups
        lines = [
            line
            for group in groups
            for line in _group_lines(_key(group.name), group, "  ", remarks.get(group.name, ()))
        ]
        blocks.append([f"{section}:", *lines] if lines else [])
    blocks.append(_order_lines([group.name for group in others], [group.name for group in written]))
    if document.sweeps:
        blocks.append(["sweeps:"])
    for sweep in document.sweeps:
        values = [_scalar(entry.value) for entry in sweep.entries]
        blocks[-1] += _list_lines(_key(f"{sweep.group}.{sweep.parameter}"), values, "  ")
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _section(group: Group) -> str:
    if group.section is not None:
        return group.section
    if group.keyword.endswith("Conn"):
        return "connections"
    return "probes" if group.keyword.endswith("Probe") else "layers"


def _group_lines(key: str, group: Group, indent: str, remarks: Sequence[str]) -> list[str]:
    if group.keyword != "HyPerCol":
        pairs = [f"type: {group.keyword}"]
    else:
        pairs = [] if group.name == "column" else [f"name: {_scalar(group.name)}"]
    pairs += [
        f"{_SHORT_FORM_OF.get(name, name)}: {_scalar(each.value)}" for name, each in group.entries.items()
    ]
    one_line = f"{indent}{key}: {{{', '.join(pairs)}}}"
    if len(one_line) <= LINE_WIDTH and not remarks:
        return [one_line]
    lines = [*pairs, *(f"# {escaped(remark)}" for remark in remarks)]
    return [f"{indent}{key}:", *(f"{indent}  {line}" for line in lines)]


def _order_lines(wanted: list[str], written: list[str]) -> list[str]:
    """The shortest `order` that gives the wanted sequence: the groups that it omits follow as written."""
    position = {name: index for index, name in enumerate(written)}
    count = max(len(wanted) - 1, 0)
    while count and position[wanted[count - 1]] < position[wanted[count]]:
        count -= 1
    if not count:
        return []
    names = [_key(name) for name in wanted[:count]]
    return ["# The order of the groups decides their random seeds.", *_list_lines("order", names)]


def _list_lines(key: str, items: list[str], indent: str = "") -> list[str]:
    lines = [f"{indent}{key}: ["]
    for item in items:
        if len(lines[-1]) + len(item) >= LINE_WIDTH and not lines[-1].endswith("["):
            lines[-1] = lines[-1].rstrip()
            lines.append(f"{indent}    ")
        lines[-1] += f"{item}, "
    lines[-1] = lines[-1].removesuffix(", ") + "]"
    return lines


def _scalar(value: Value) -> str:
    if value is None:
        return "null"
    if isinstance(value, FormText):
        return value
    return _key(value.replace("${", "$${")) if isinstance(value, str) else value_text(value)


def _key(text: str) -> str:
    try:
        stays_text = _NEEDS_NO_QUOTES.fullmatch(text) and unquoted_value(text) == text
    except BadValueError:
        stays_text = False
    return text if stays_text else json.dumps(text, ensure_ascii=not text.isprintable())
