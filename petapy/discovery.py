"""Finding the modules of a package. Importing only those that a model needs shortens each start."""

import importlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType


@cache
def _sources(package_name: str) -> dict[str, str]:
    package = importlib.import_module(package_name)
    sources = {}
    for folder in getattr(package, "__path__", []):
        for path in sorted(Path(folder).rglob("*.py")):
            parts = path.relative_to(folder).with_suffix("").parts
            sources[".".join([package_name, *parts]).removesuffix(".__init__")] = path.read_text("utf-8")
    return sources


def modules_with(package_name: str, pattern: str) -> Iterator[ModuleType]:
    """Import each module under the package whose source matches a regular expression."""
    for name, source in _sources(package_name).items():
        if re.search(pattern, source):
            yield importlib.import_module(name)
