"""Compiled code is kept only as long as all its source is the same."""

import shutil
import subprocess
import sys

import numba
import pytest

from petapy.backends.cpu.codegen.fingerprint import kernel_sources, numba_sources
from tests.support.source import FILES, PACKAGE, imports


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


@pytest.mark.process
@pytest.mark.parametrize("edited", ["petapy/ir/pooling.py", "numba/_version.py"])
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
