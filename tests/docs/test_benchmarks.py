"""The benchmarks are not timed here, but the names that they import from petapy must exist."""

import ast
import importlib
import pkgutil

import pytest

from tests.support.running import ROOT


@pytest.mark.parametrize("script", sorted((ROOT / "benchmarks").glob("*.py")), ids=lambda path: path.stem)
def test_a_benchmark_finds_its_imports(script):
    imports = [node for node in ast.walk(ast.parse(script.read_bytes())) if isinstance(node, ast.ImportFrom)]
    missing = []
    for node in imports:
        if node.module.partition(".")[0] == "petapy" and not node.module.startswith("petapy.torch"):
            module = importlib.import_module(node.module)
            submodules = {found.name for found in pkgutil.iter_modules(getattr(module, "__path__", []))}
            missing += [
                x.name for x in node.names if x.name not in submodules and not hasattr(module, x.name)
            ]
    assert missing == []
