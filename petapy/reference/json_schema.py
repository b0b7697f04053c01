"""A JSON Schema of YAML models, in draft 7, which editors know best.

It checks each value alone. Names, sizes and whatever `${...}` computes are left to `petapy check`.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from petapy.core import schema
from petapy.core.component import Component
from petapy.core.schema import REQUIRED, Choice, Derived, Param, TwoDefaults, Variant, documented
from petapy.core.settings import ColumnSettings
from petapy.modelfile.document import GROUP_SECTIONS, INFINITY
from petapy.modelfile.form_text import DISTRIBUTIONS, TIME_FORMS
from petapy.modelfile.overrides import SHORT_FORMS
from petapy.reference.wording import default_text, description, meaning

Schema = dict[str, Any]

_LIMITS = {
    "at least": "minimum",
    "at most": "maximum",
    "above": "exclusiveMinimum",
    "below": "exclusiveMaximum",
}
_COMPUTED = {"type": "string", "pattern": r"\$\{"}
# Some YAML readers take 1e-3 and infinity for text.
_SPELT_NUMBER = {"type": "string", "pattern": r"^[-+]?([0-9_.]+[eE][-+]?[0-9]+|\.?[iI]nf(inity)?)$"}
_SPELT_FLAG = {"type": "string", "pattern": "^([yY]es|[nN]o|[oO]n|[oO]ff)$"}
# JavaScript refuses a backslash before any other character, so `re.escape` will not do.
_PATTERN_SYNTAX = r"^$\.*+?()[]{}|"
_NAMES = {"type": ["array", "string", "null"], "items": {"type": ["string", "number"]}}


def _in_any_case(words: Iterable[str]) -> Schema:
    """JSON Schema's patterns have no flag for that."""

    def either_case(character: str) -> str:
        if character.isalpha():
            return f"[{character.lower()}{character.upper()}]"
        return f"\\{character}" if character in _PATTERN_SYNTAX else character

    return {"type": "string", "pattern": f"^({'|'.join(''.join(map(either_case, x)) for x in words)})$"}


def _choices(choices: Iterable[str], aliases: Iterable[str]) -> list[Schema]:
    spellings = [*choices, *aliases]
    return [{"enum": [*choices, *[None] * ("" in spellings)]}, _in_any_case(spellings)]


def _forms(parameter: Param[Any]) -> list[Schema]:
    """The ways to write its value."""
    if isinstance(parameter, Choice):
        return _choices(parameter.choices, parameter.aliases)
    if isinstance(parameter, Variant):
        return _choices(parameter.classes, getattr(parameter.family, "aliases", ()))
    if isinstance(parameter, schema.Flag):
        return [{"type": "boolean"}, {"enum": [0, 1]}, _SPELT_FLAG]
    if not isinstance(parameter, schema.Real | schema.Integer | schema.NumberList | schema.PerSynapse):
        return [{"type": ["string", "number", "boolean", "null"]}]
    limits = {_LIMITS[word]: limit for word, limit in parameter.limits.items()}
    forms: list[Schema] = [
        {"type": "integer" if type(parameter) is schema.Integer else "number", **limits},
        _SPELT_NUMBER,
    ]
    if isinstance(parameter, schema.NumberList | schema.PerSynapse):
        forms.append({"type": "array", "items": {"anyOf": [*forms, _COMPUTED]}})
    if isinstance(parameter, schema.NumberList):
        forms.append({"type": "object", "properties": {"file": {"type": "string"}}, "required": ["file"]})
    if isinstance(parameter, schema.PerSynapse):
        forms.append({"$ref": "#/definitions/values"})
    if isinstance(parameter, schema.Real):
        variation = parameter.variation
        ways = {"course": variation.in_time, "values": variation.by_neuron}
        forms += [{"$ref": f"#/definitions/{way}"} for way, is_allowed in ways.items() if is_allowed]
    return forms


def _varying_forms() -> dict[str, Schema]:
    number = {"anyOf": [{"type": "number"}, _SPELT_NUMBER, _COMPUTED]}
    points = {"type": "object", "minProperties": 1, "additionalProperties": number}
    pair = {"type": "array", "items": number, "minItems": 2, "maxItems": 2}

    def form(key: str, value: Schema, **others: Schema) -> Schema:
        properties = {key: {"anyOf": [value, _COMPUTED]}, **others}
        return {"type": "object", "properties": properties, "required": [key], "additionalProperties": False}

    drawn = [form(kind, pair, min=number, max=number, redraw={"type": "boolean"}) for kind in DISTRIBUTIONS]
    return {
        "course": {
            "description": "Times, each with a value.",
            "anyOf": [form(x, points) for x in TIME_FORMS],
        },
        "values": {
            "description": "A value for each neuron or synapse.",
            "anyOf": [*drawn, form("file", {"type": "string"})],
        },
    }


class _Definitions:
    """Each declaration is defined once, however many keywords inherit it."""

    def __init__(self) -> None:
        self.schemas = _varying_forms()
        self._keys: dict[Param[Any], str] = {}

    def refer(self, key: str, definition: Schema) -> Schema:
        self.schemas[key] = definition
        return {"$ref": f"#/definitions/{key}"}

    def parameter(self, parameter: Param[Any]) -> Schema:
        key = self._keys.setdefault(parameter, f"{parameter.name}-{len(self._keys)}")
        definition = {"description": meaning(parameter), "anyOf": [*_forms(parameter), _COMPUTED]}
        default = parameter.default
        if isinstance(default, Derived) or (isinstance(default, float) and abs(default) >= INFINITY):
            definition["description"] = f"{meaning(parameter)} Default: {default_text(parameter)}."
        elif isinstance(default, TwoDefaults):
            definition["default"] = default.petapy
        elif default is not None:
            definition["default"] = default
        return self.refer(key, definition)

    def properties(self, cls: type) -> Schema:
        """Its own parameters, and those of all its variants."""
        found = {name: self.parameter(parameter) for name, parameter in documented(cls).items()}
        alternatives: dict[str, list[Schema]] = {}
        for parameter in documented(cls).values():
            for variant in parameter.classes.values() if isinstance(parameter, Variant) else []:
                for name, form in self.properties(variant).items():
                    if form not in alternatives.setdefault(name, []):
                        alternatives[name].append(form)
        shared = {
            name: forms[0] if len(forms) == 1 else {"anyOf": forms} for name, forms in alternatives.items()
        }
        return shared | found | {short: found[name] for short, name in SHORT_FORMS.items() if name in found}

    def group(self, cls: type, extra: Schema) -> Schema:
        required = [name for name, x in documented(cls).items() if x.default is REQUIRED and not x.when]
        return {
            "description": description(cls),
            "type": "object",
            "properties": extra | self.properties(cls),
            "required": required,
            "additionalProperties": False,
        }

    def section(self, keywords: Mapping[str, type[Component]]) -> Schema:
        types = [{"const": name, "description": description(cls)} for name, cls in keywords.items()]
        cases = [
            {
                "if": {"properties": {"type": {"const": name}}, "required": ["type"]},
                "then": self.refer(name, self.group(cls, {"type": True})),
            }
            for name, cls in keywords.items()
        ]
        # Any text is a type here, since a plugin may define it. The known ones are listed for completion.
        properties = {"type": {"anyOf": [*types, {"type": "string"}]}}
        member = {"type": "object", "required": ["type"], "properties": properties, "allOf": cases}
        return {"type": ["object", "null"], "additionalProperties": member}


def json_schema(keywords: Mapping[str, type[Component]]) -> Schema:
    definitions = _Definitions()
    by_section = {
        section: {name: cls for name, cls in sorted(keywords.items()) if cls.section == section}
        for section in GROUP_SECTIONS
    }
    known_types = {
        section: {"additionalProperties": {"properties": {"type": {"anyOf": [{"enum": list(x)}, _COMPUTED]}}}}
        for section, x in by_section.items()
    }
    column = definitions.group(ColumnSettings, {"type": {"const": "HyPerCol"}, "name": {"type": "string"}})
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A petapy model",
        "type": "object",
        "properties": {
            "vars": {"description": "Numbers, text, lists and forms for ${...}.", "type": ["object", "null"]},
            "column": column,
            **{section: definitions.section(members) for section, members in by_section.items()},
            "order": {"description": "The objects that are made first.", **_NAMES},
            "sweeps": {
                "description": "A list of values for each GROUP.parameter or vars.name.",
                "type": ["object", "null"],
                "additionalProperties": {"type": "array"},
            },
            "plugins": {"description": "Python files that define further keywords.", **_NAMES},
        },
        "required": ["column"],
        "additionalProperties": False,
        "if": {"required": ["plugins"]},
        "else": {"properties": known_types},
        "definitions": definitions.schemas,
    }
