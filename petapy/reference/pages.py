"""The parameter reference, as Markdown. A parameter is described under the class that has it, not under its heirs."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from petapy.core.schema import (
    REQUIRED,
    Choice,
    Derived,
    Param,
    Real,
    Reference,
    TwoDefaults,
    Variant,
    documented,
)
from petapy.core.settings import ColumnSettings
from petapy.engine.keywords import built_in_keywords
from petapy.modelfile.document import GROUP_SECTIONS
from petapy.modelfile.text import value_text
from petapy.reference.wording import default_text, description, meaning, variation_text

COMMAND = "python -m petapy.reference docs"
_NOTICE = f"<!-- Generated from the declarations by `{COMMAND}`. Edit those, not this page. -->"
_INTRODUCTION = """\
A model has one [column](#hypercol), and any number of [layers](reference-layers.md),
[connections](reference-connections.md) and [probes](reference-probes.md). Each keyword's entry
lists its own parameters, and links to those that it shares with others. [Model files](model-files.md) describes
the syntax, and `petapy schema` gives the same facts to [an editor](results.md#completion-in-an-editor).
A number that "varies" can be [set between steps, follow a course in time, or differ by neuron](parameters.md)."""


def _escaped(text: str) -> str:
    return re.sub(r"([|*<])", r"\\\1", text)


def _link(title: str) -> str:
    return f"[{title}](#{title.lower().replace(' ', '-')})"


def _codes(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _own(cls: type) -> dict[str, Param[Any]]:
    return {name: parameter for name, parameter in documented(cls).items() if name in vars(cls)}


def _values(parameter: Param[Any]) -> str:
    if isinstance(parameter, Choice):
        return _codes(parameter.choices)
    if isinstance(parameter, Variant):
        return f"one of {_link(f'{parameter.name} choices')}"
    if isinstance(parameter, Reference):
        return f"a {parameter.to.removesuffix('s')}'s name"
    kind = ", ".join(filter(None, [parameter.type_name, getattr(parameter, "range_text", "")]))
    return f"{kind}; {variation_text(parameter)}" if isinstance(parameter, Real) else kind


def _default(parameter: Param[Any]) -> str:
    text = default_text(parameter)
    if parameter.default is REQUIRED:
        return "**required**"
    if isinstance(parameter.default, TwoDefaults):
        other = parameter.default.petavision
        return f"`{text}`; in .params and .lua, `{other if isinstance(other, str) else value_text(other)}`"
    return _escaped(text) if isinstance(parameter.default, Derived) else f"`{text}`" if text else "none"


def _table(parameters: Mapping[str, Param[Any]]) -> str:
    rows = [
        f"| `{name}` | {_values(x)} | {_default(x)} | {_escaped(meaning(x))} |"
        for name, x in parameters.items()
    ]
    return (
        "\n".join(["| Parameter | Values | Default | Meaning |", "|---|---|---|---|", *rows]) if rows else ""
    )


class _Family:
    """Classes that a model can name, and the bases from which they have their parameters."""

    def __init__(self, named: Mapping[str, type], level: str) -> None:
        self.named, self.level = dict(sorted(named.items(), key=lambda item: item[0].lower())), level
        self.titles = {cls: name for name, cls in self.named.items()}
        bases = (base for cls in named.values() for base in reversed(cls.__mro__))
        self.shared = [base for base in dict.fromkeys(bases) if base not in self.titles and _own(base)]
        self.titles |= {base: f"{base.__name__} parameters" for base in self.shared}

    def _sources(self, cls: type) -> list[type]:
        """The nearest bases that have an entry. The entries of those link to the others."""
        bases = [base for base in cls.__mro__[1:] if base in self.titles and documented(base)]
        return [
            base
            for base in bases
            if not any(other is not base and issubclass(other, base) for other in bases)
        ]

    def _entry(self, cls: type) -> Iterator[str]:
        sources, words = self._sources(cls), [] if cls in self.shared else [_escaped(description(cls))]
        if sources:
            inherited = {name: None for base in sources for name in documented(base)}
            dropped = [name for name in inherited if name not in documented(cls)]
            links = " and ".join(_link(self.titles[base]) for base in sources)
            words.append(f"Takes all of {links}{f', except {_codes(dropped)}' if dropped else ''}.")
        yield from (f"{self.level} {self.titles[cls]}", " ".join(filter(None, words)), _table(_own(cls)))

    def entries(self) -> Iterator[str]:
        yield ", ".join(map(_link, self.named))
        for cls in [*self.shared, *self.named.values()]:
            yield from self._entry(cls)


def _section(section: str) -> Iterator[str]:
    keywords = {name: cls for name, cls in built_in_keywords().items() if cls.section == section}
    yield f"# Reference: {section}"
    yield from _Family(keywords, "##").entries()
    variants = {
        x.name: x for cls in keywords.values() for x in documented(cls).values() if isinstance(x, Variant)
    }
    for name, parameter in variants.items():
        yield f"## {name} choices"
        yield from _Family(parameter.classes, "###").entries()


def _index() -> Iterator[str]:
    yield from ("# Parameter reference", _INTRODUCTION)
    yield from ("## HyPerCol", description(ColumnSettings), _table(documented(ColumnSettings)))


def reference_pages() -> dict[str, str]:
    """The text of each page, by file name."""
    pages = {
        "reference.md": _index(),
        **{f"reference-{section}.md": _section(section) for section in GROUP_SECTIONS},
    }
    return {name: "\n\n".join(filter(None, [*blocks, _NOTICE])) + "\n" for name, blocks in pages.items()}
