"""Checks what holds for every model, whatever its keywords: one column, and usable, unique names."""

import re

from petapy.errors import Findings, ModelError, Problem
from petapy.modelfile.document import Document, Group
from petapy.modelfile.text import FOREIGN_BYTE, NOT_UTF8, quoted

# A name is part of file names, to which checkpoints add some forty characters.
MAX_NAME_BYTES = 200

_UNSAFE_IN_NAME = re.compile(r'[/\\"]')


def check_structure(document: Document, findings: Findings) -> None:
    """Report the faults, and leave a document with one column in front and no name twice."""
    column = next((group for group in document.groups if group.keyword == "HyPerCol"), None)
    if column is None:
        wanted = "a column: section" if document.strict else 'a first group HyPerCol "column" = { ... };'
        raise ModelError(*findings.errors, Problem(document.source, "", f"the model needs {wanted}"))
    if column is not document.groups[0] or column.section not in (None, "column"):
        place = "the column: section" if document.strict else "the first group"
        findings.error(column.location, column.name, f"the HyPerCol must be {place}")
    kept = {column.name: column}
    for group in document.groups:
        _check_name(group, findings)
        if group is column:
            continue
        if group.keyword == "HyPerCol":
            findings.error(group.location, group.name, "a model has only one HyPerCol")
        elif (first := kept.setdefault(group.name, group)) is not group:
            message = f"duplicate name: the {first.keyword} on line {first.location.line} has it too"
            findings.error(group.location, group.name, message)
    document.groups = list(kept.values())


def _check_name(group: Group, findings: Findings) -> None:
    name = group.name
    if FOREIGN_BYTE.search(name):
        findings.error(group.location, "", f"the name {quoted(name)} {NOT_UTF8}")
    elif not name.strip(". ") or not name.isprintable() or _UNSAFE_IN_NAME.search(name):
        message = f'the name {quoted(name)} is used for files, so it needs a letter or digit and no / \\ or "'
        findings.error(group.location, "", message)
    elif len(name.encode()) > MAX_NAME_BYTES:
        findings.error(group.location, "", f"the name {quoted(name)} is longer than {MAX_NAME_BYTES} bytes")
