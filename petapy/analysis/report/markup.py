"""Markup as a tree, so that text is escaped where it is written out and can never become a tag."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element


def tag(name: str, /, *content: "Element | str", **attributes: object) -> Element:
    """Underscores in an attribute's name stand for hyphens, and a final one is dropped, as in `class_`."""
    element = Element(name, {key.rstrip("_").replace("_", "-"): str(x) for key, x in attributes.items()})
    for part in content:
        if not isinstance(part, str):
            element.append(part)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + part
        else:
            element.text = (element.text or "") + part
    return element


def table(headings: Sequence[str], rows: Iterable[Sequence["Element | str"]]) -> Element:
    head = tag("tr", *(tag("th", heading) for heading in headings))
    return tag("table", head, *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
