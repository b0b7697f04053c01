"""The tables of keywords and kernels say what importing everything finds."""

import importlib
import json
import pkgutil
import subprocess
import sys
from collections import defaultdict

import pytest

from petapy.backends import registry
from petapy.core.component import Component, defined_under
from petapy.engine.keyword_table import MODULE_OF_KEYWORD
from petapy.engine.keywords import built_in_keywords
from petapy.modelfile.document import GROUP_SECTIONS
from tests.support.running import ENVIRONMENT, write_model


def test_the_table_has_every_keyword_and_its_module():
    defined = {}
    for section in GROUP_SECTIONS:
        defined |= defined_under(f"petapy.{section}", Component)
    assert {name: keyword.__module__ for name, keyword in defined.items()} == MODULE_OF_KEYWORD
    assert built_in_keywords() == defined


@pytest.mark.parametrize("backend", ["numpy", "cpu", "cuda"])
def test_the_table_has_every_kernel_and_its_module(backend):
    package = importlib.import_module(f"petapy.backends.{backend}.kernels")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    registered = defaultdict(set)
    for kernel in registry._KERNELS:
        if kernel.backend == backend:
            registered[kernel.lower.__module__.rpartition(".")[2]].add(kernel.operator.__name__)
    assert {module: set(ops) for module, ops in package.OPS_BY_MODULE.items()} == registered


@pytest.mark.process
def test_a_model_imports_only_what_it_uses(tmp_path):
    write_model(tmp_path, {"column": {"nx": 2, "ny": 2}, "layers": {"Cells": {"type": "ANNLayer"}}})
    script = (
        "import json, sys, petapy; petapy.load('model.yaml', backend='numpy').step();"
        "print(json.dumps(list(sys.modules)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=ENVIRONMENT)
    imported = set(json.loads(printed))
    assert {"petapy.layers.ann", "petapy.backends.numpy.kernels.equations"} <= imported
    assert not {"petapy.layers.resampling", "petapy.backends.numpy.kernels.pooling"} & imported
