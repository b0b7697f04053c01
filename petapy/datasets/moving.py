"""What becomes of an input when its model moves."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from petapy.core.forms import ValuesFile, parse_form, text_of
from petapy.core.schema import InputPath, NumberList, Param, PerSynapse, Real
from petapy.datasets.lists import read_list
from petapy.errors import DataError, Findings
from petapy.modelfile.document import Document, Entry
from petapy.modelfile.form_text import FormText
from petapy.modelfile.relocating import relocated

_LIST_ENTRIES_COMPARED = 100


def moved_entry(
    entry: Entry, declarations: Iterable[Param[Any]], here: Document, there: Document, findings: Findings
) -> Entry:
    """Any entry, for the model `there`."""
    for parameter in declarations:
        if isinstance(parameter, InputPath):
            return _moved_input(entry, here, there, findings)
        if isinstance(parameter, Real | PerSynapse | NumberList) and isinstance(entry.value, FormText):
            if isinstance(form := parse_form(entry.value), ValuesFile):
                path = relocated(Entry(form.path, entry.location), here, there, findings).value
                return Entry(text_of(ValuesFile(str(path))), entry.location)
            break
    return entry


def _moved_input(entry: Entry, here: Document, there: Document, findings: Findings) -> Entry:
    """The path for the model `there`. A list's own entries cannot be adjusted, so those draw a warning."""
    path = str(entry.value)
    if path.lower().endswith(".txt") and (stray := _lost_list_entry(here.find(path), here, there)):
        message = f"{path} lists {stray}, which the converted model looks for elsewhere"
        findings.warn(entry.location, "", f"{message}; make the list's entries relative to the list")
    return relocated(entry, here, there, findings)


def _lost_list_entry(list_path: Path, here: Document, there: Document) -> str | None:
    try:
        items = read_list(list_path)[:_LIST_ENTRIES_COMPARED]
    except DataError:
        return None
    for item in items:
        before, after = (document.find(item, list_path.parent) for document in (here, there))
        if before.exists() and before.resolve() != after.resolve():
            return item
    return None
