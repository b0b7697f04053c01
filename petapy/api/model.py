"""A model that a program puts together from classes."""

import copy
import inspect
import logging
import math
import numbers
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from petapy.api.arguments import on_host
from petapy.core.checking import declarations_of
from petapy.core.component import Component, name_in_model
from petapy.core.schema import NumberList
from petapy.datasets.moving import moved_entry
from petapy.engine.building import build_model
from petapy.engine.keyword_table import MODULE_OF_KEYWORD
from petapy.errors import Findings, Location
from petapy.io.replacing import replacing
from petapy.modelfile.document import INFINITY, Document, Entry, Group, Value
from petapy.modelfile.form_text import ArrayText, is_array, shortened
from petapy.modelfile.overrides import SHORT_FORMS, python_node
from petapy.modelfile.reading import YAML_SUFFIXES
from petapy.modelfile.structure import check_structure
from petapy.modelfile.text import BadValueError
from petapy.modelfile.yaml_values import Vars
from petapy.modelfile.yaml_writer import yaml_text
from petapy.paths import user_path
from petapy.storage.record import array_files

log = logging.getLogger("petapy")


class Model:
    """The description of a network. `petapy.load` brings it to life, as often as wanted.

    The arguments are the column's parameters, as in the `column:` section of a model file.
    """

    def __init__(self, **parameters: Any) -> None:
        here = _caller()
        column = Group("HyPerCol", "column", here, _entries(parameters, here), "column")
        self._document = Document([column], Location(here.file), Path.cwd(), strict=True)
        self._classes: dict[str, type[Component]] = {}
        self._names = {column.name}

    def __repr__(self) -> str:
        return f"<Model of {', '.join(group.name for group in self._document.groups[1:]) or 'nothing'}>"

    def add(self, kind: type[Component], name: str, /, **parameters: Any) -> str:
        """Add a layer, connection or probe, with parameters as in a model file. Returns its name."""
        keyword, here = keyword_of(kind), _caller()
        if not isinstance(name, str):
            raise TypeError(f"the name of a {keyword} must be text, not {name!r}")
        if name in self._names:
            raise ValueError(f"the model has an object named {name!r} already")
        entries = _entries(parameters, here)
        if self._classes.setdefault(keyword, kind) is not kind:
            raise ValueError(f"the model has another class named {keyword} already")
        self._document.groups.append(Group(keyword, name, here, entries, kind.section))
        self._names.add(name)
        return name

    def save(self, path: str | os.PathLike[str]) -> None:
        """Check the model, and write it as YAML. The files that define your own classes become its plugins.

        Each array or long list that is a parameter's value goes into a .npy file beside it.
        """
        path, findings = user_path(path), Findings()
        if path.suffix.lower() not in YAML_SUFFIXES:
            raise ValueError(f"{path}: a model is saved as a .yaml file")
        document, classes = contents_of(self, findings)
        built = build_model(document, findings, writes_output=False, is_steered=True, extra_keywords=classes)
        there = replace(document, folder=path.absolute().parent)
        for group in document.groups:
            for name, entry in group.entries.items():
                own = [x for _, x in declarations_of(built.readers[group.name].owner) if x.name == name]
                if isinstance(entry.value, ArrayText) and any(isinstance(x, NumberList) for x in own):
                    entry = Entry(own[0].convert(entry), entry.location)
                entry = replace(entry, value=shortened(entry.value))
                group.entries[name] = moved_entry(entry, own, document, there, findings)
        files = dict.fromkeys(filter(None, map(_plugin_file, classes.values())))
        there.plugins = [Entry(os.path.relpath(file, there.folder.resolve()), there.source) for file in files]
        for warning in findings.warnings:
            log.warning("%s", warning)
        there.folder.mkdir(parents=True, exist_ok=True)
        for name, content in array_files(there.groups).items():
            with replacing(there.folder / name) as draft:
                draft.write_bytes(content)
        with replacing(path) as draft:
            draft.write_text(yaml_text(there), encoding="utf-8")


def contents_of(model: Model, findings: Findings) -> tuple[Document, dict[str, type[Component]]]:
    """A copy of the model's document, and the classes that are not built-in keywords."""
    document = copy.deepcopy(model._document)
    check_structure(document, findings)
    return document, {
        x: kind for x, kind in model._classes.items() if MODULE_OF_KEYWORD.get(x) != kind.__module__
    }


def keyword_of(kind: Any) -> str:
    if not (inspect.isclass(kind) and issubclass(kind, Component)) or kind.is_abstract:
        raise TypeError(
            f"expected a class of layer, connection or probe, such as petapy.ANNLayer, not {kind!r}"
        )
    return name_in_model(kind)


def _plugin_file(kind: type) -> Path | None:
    """None for a class of the running script or notebook, which loading the model must not run again."""
    file = getattr(inspect.getmodule(kind), "__file__", None)
    if file and kind.__module__ != "__main__" and kind.__qualname__ == kind.__name__:
        return Path(file).resolve()
    log.warning(
        "the saved model loads only with keywords=[%s]. For `petapy run`, move that class to a file of its own",
        kind.__name__,
    )
    return None


def _caller() -> Location:
    """The line that called a method of Model, so that a mistake is reported there."""
    frame = sys._getframe(2)
    return Location(frame.f_code.co_filename, frame.f_lineno)


def _entries(parameters: dict[str, Any], location: Location) -> dict[str, Entry]:
    for short, long in SHORT_FORMS.items():
        if short in parameters and long in parameters:
            raise TypeError(f"give either {short} or {long}, not both")
    return {SHORT_FORMS.get(name, name): Entry(_value(name, x), location) for name, x in parameters.items()}


def _value(name: str, value: Any) -> Value:
    if is_array(value) or isinstance(value, Mapping):
        try:
            return Vars({}).entry(python_node(on_host(value)), Location("")).value
        except BadValueError as error:
            raise TypeError(f"{name} must be a number, an array or a form: {error}") from None
    value = value.tolist() if hasattr(value, "tolist") else value
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, numbers.Real):
        return _finite(value)
    if isinstance(value, list | tuple | range) and all(isinstance(x, numbers.Real) for x in value):
        return tuple(map(_finite, value))
    raise TypeError(f"{name} must be a number, text or a list of numbers, not {value!r}")


def _finite(number: Any) -> float:
    return math.copysign(INFINITY, number) if math.isinf(number) else float(number)
