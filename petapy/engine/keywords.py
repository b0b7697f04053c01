"""The keywords that a model can use: petapy's own, and those of its plugins."""

import ast
import hashlib
import importlib.util
import logging
import sys
import traceback
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from petapy.core.component import Component, defined_in
from petapy.engine.keyword_table import MODULE_OF_KEYWORD
from petapy.errors import Findings
from petapy.modelfile.document import Document

log = logging.getLogger("petapy")


def _imported(keywords: Iterable[str]) -> dict[str, type[Component]]:
    return {name: getattr(importlib.import_module(MODULE_OF_KEYWORD[name]), name) for name in keywords}


@cache
def built_in_keywords() -> dict[str, type[Component]]:
    return _imported(MODULE_OF_KEYWORD)


def keywords_for(document: Document) -> dict[str, type[Component]]:
    """The built-in keywords that a model uses. All of them if it has another, which may be a slip."""
    used = dict.fromkeys(group.keyword for group in document.groups[1:])
    return _imported(used) if used.keys() <= MODULE_OF_KEYWORD.keys() else built_in_keywords()


def plugin_keywords(document: Document, findings: Findings) -> dict[str, type[Component]]:
    """Run the model's plugin files. Their keywords belong to this model alone, and go before built-in ones."""
    found: dict[str, type[Component]] = {}
    for entry in document.plugins:
        path = document.find(str(entry.value)).resolve()
        try:
            keywords = _load(path)
        except Exception as error:  # a user's code can raise anything
            findings.error(entry.location, f"plugin {entry.value}", describe_failure(error, {str(path)}))
            continue
        for name in keywords.keys() & found.keys():
            findings.error(entry.location, f"plugin {entry.value}", f"another plugin defines {name} too")
        log.info("plugin %s defines %s", path, ", ".join(keywords) or "no keyword")
        found |= keywords
    return found


def unshadowed(keywords: dict[str, type[Component]], document: Document) -> dict[str, type[Component]]:
    """For a check that runs no plugin: leave out each keyword for which a plugin has a class of that name."""
    taken = set()
    for entry in document.plugins:
        with suppress(OSError, SyntaxError, ValueError):  # running it will say what is wrong
            tree = ast.parse(document.find(str(entry.value)).read_bytes())
            taken |= {node.name for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}
    return {name: keyword for name, keyword in keywords.items() if name not in taken}


def _load(path: Path) -> dict[str, type[Component]]:
    name = f"petapy_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None:
        raise ValueError("a plugin must be a .py file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))  # leaves no __pycache__ beside the model
    return defined_in(module, Component)


def last_line_in(error: Exception, files: set[str]) -> str:
    """The last line of one of these files that led to the error, or nothing."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
    return f"{frames[-1].filename}:{frames[-1].lineno}" if frames else ""


def describe_failure(error: Exception, files: set[str]) -> str:
    return ": ".join(filter(None, [last_line_in(error, files), type(error).__name__, str(error)]))
