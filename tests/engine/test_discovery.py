"""Searching the source finds the same keywords and kernels as importing everything."""

import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

from petapy.backends.registry import kernels
from petapy.engine.keywords import built_in_keywords, keywords_for
from petapy.errors import Location
from petapy.params.document import Document, Group


def test_each_keyword_is_found_alone():
    everything, place = built_in_keywords(), Location("model")
    for name, keyword in everything.items():
        groups = [Group("HyPerCol", "column", place), Group(name, "object", place)]
        found = keywords_for(Document(groups, place, Path(), strict=True))
        assert found[name] is keyword
        assert len(found) < len(everything), f"{name} makes a model import every keyword"


@pytest.mark.parametrize("backend", ["numpy", "cpu", "cuda"])
def test_each_kernel_names_its_op_where_the_search_looks(backend):
    package = importlib.import_module(f"petapy.backends.{backend}.kernels")
    names = [f"{package.__name__}.{module.name}" for module in pkgutil.iter_modules(package.__path__)]
    sources = "\n".join(inspect.getsource(importlib.import_module(name)) for name in names)
    named = re.findall(r"kernel\(\s*(\w+)", sources)
    assert sorted(named) == sorted(kernel.operator.__name__ for kernel in kernels(backend))
