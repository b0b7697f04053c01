"""How the files of the back ends, the operators and their language depend on each other."""

import ast
import graphlib
import shutil
import subprocess
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

import numba
import pytest

import petapy
from petapy.backends.cpu.codegen.fingerprint import kernel_sources, numba_sources

PACKAGE = Path(petapy.__file__).parent
LOWER_PACKAGES = ("petapy.backends", "petapy.program", "petapy.ops")
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


@cache
def nodes(module):
    return list(ast.walk(ast.parse(FILES[module].read_bytes())))


def imports(module):
    """Of petapy's modules, also inside functions and for type checkers."""
    named = set()
    for node in nodes(module):
        if isinstance(node, ast.Import):
            named |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            inner = [f"{node.module}.{alias.name}" for alias in node.names]
            named |= {name if name in FILES else node.module for name in inner}
    return named & FILES.keys()


def test_no_files_import_each_other_in_a_circle():
    graph = {module: imports(module) for module in FILES if module.startswith(LOWER_PACKAGES)}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= graph.keys()


def test_their_class_names_stand_once_in_petapy():
    places = defaultdict(list)
    for module in FILES:
        for node in nodes(module):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(module)
    repeated = {name: modules for name, modules in places.items() if len(modules) > 1}
    assert not [
        name for name, modules in repeated.items() if any(m.startswith(LOWER_PACKAGES) for m in modules)
    ]


def test_the_fingerprint_covers_all_that_loops_and_generated_code_import():
    reached = [m for m in FILES if m.startswith(("petapy.backends.cpu.loops", "petapy.backends.cpu.codegen"))]
    for module in reached:
        if FILES[module] in kernel_sources():
            reached += imports(module) - set(reached)
    outside = {module for module in reached if FILES[module] not in kernel_sources()}
    # They give the package's folder, an exception and the size of the memory.
    assert outside <= {"petapy", "petapy.errors", "petapy.parallel.resources"}


def test_the_fingerprint_covers_numbas_version():
    assert any(numba.__version__.encode() in path.read_bytes() for path in numba_sources())


def fingerprint_in(folder):
    script = "from petapy.backends.cpu.codegen.fingerprint import fingerprint; print(fingerprint())"
    return subprocess.check_output([sys.executable, "-c", script], cwd=folder)


@pytest.mark.parametrize("edited", ["petapy/program/pooling.py", "numba/_version.py"])
def test_an_edit_changes_the_fingerprint_but_a_move_does_not(tmp_path, edited):
    shutil.copytree(PACKAGE, tmp_path / "petapy", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "numba").mkdir()
    for path in numba_sources():
        shutil.copy(path, tmp_path / "numba")
    before = fingerprint_in(tmp_path)
    assert before == fingerprint_in(PACKAGE.parent)
    with (tmp_path / edited).open("a") as file:
        file.write("NO_WINNER = -2\n")
    assert fingerprint_in(tmp_path) != before
