"""The cache of compiled code, as whole processes meet it."""

import os
import shutil
import subprocess
import sys
from collections import deque
from pathlib import Path

import pytest

import petapy
from petapy.backends.cache import cache_folder, cached
from petapy.backends.cpu.codegen.side_by_side import _Helper
from petapy.backends.cpu.team import team_calls

# It ends without closing the back end, whose worker is still waiting.
SCRIPT = """
import sys
import numpy as np
from petapy.backends.cpu import CpuBackend
from petapy.ir.expressions import load
from petapy.ir.fields import Field
from petapy.ir.ops import assign

backend = CpuBackend(2)
backend.announce = lambda message: print(message.split()[0])
length, gain = int(sys.argv[1]), float(sys.argv[2])
view = Field("values", (2, 1, length, 3)).view()
backend.compile([assign(view, np.exp(load(view)) * gain)])(0, 1)
print(*np.unique(backend.read(view)), "numba" in sys.modules)
"""
ROOT = Path(petapy.__file__).parents[1]


def start(folder, length=50_000, gain=2.0):
    environment = os.environ | {"PETAPY_CACHE_DIR": str(folder)}
    command = [sys.executable, "-c", SCRIPT, str(length), str(gain)]
    return subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)


def printed(process):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0
    return output.split()


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    """A cache that two first runs filled at once."""
    folder = tmp_path_factory.mktemp("cache")
    outputs = [printed(process) for process in [start(folder), start(folder)]]
    assert ["compiling", "2.0", "True"] in outputs
    assert [output[-2] for output in outputs] == ["2.0", "2.0"]
    return folder


@pytest.mark.process
def test_other_shapes_and_numbers_need_neither_the_compiler_nor_numba(warm):
    assert printed(start(warm, length=7, gain=0.5)) == ["0.5", "False"]


@pytest.mark.process
def test_damaged_code_is_compiled_again(warm, tmp_path):
    shutil.copytree(warm, tmp_path, dirs_exist_ok=True)
    (entry,) = tmp_path.glob("cpu-map*")
    entry.write_bytes(entry.read_bytes()[:-100])
    assert printed(start(tmp_path)) == ["compiling", "2.0", "False"]
    assert printed(start(tmp_path)) == ["2.0", "False"]


@pytest.mark.process
def test_loops_are_compiled_although_numba_is_told_not_to(warm, tmp_path, monkeypatch):
    shutil.copytree(warm, tmp_path, dirs_exist_ok=True)
    min((x for x in tmp_path.glob("cpu-*") if "-map" not in x.name), key=lambda x: x.stat().st_size).unlink()
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    assert printed(start(tmp_path)) == ["compiling", "2.0", "True"]


def test_a_cache_that_cannot_be_written_costs_one_warning(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PETAPY_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert [cached(name, name.encode) for name in "ab"] == [b"a", b"b"]
    assert caplog.text.count("PETAPY_CACHE_DIR") == 1


def test_the_most_specific_variable_names_the_folder(monkeypatch):
    monkeypatch.setenv("HOME", "/h")
    variables = {"PETAPY_CACHE_DIR": "/p", "NUMBA_CACHE_DIR": "/n", "XDG_CACHE_HOME": "/x"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    folders = []
    for name in variables:
        folders.append(str(cache_folder()))
        monkeypatch.delenv(name)
    assert [*folders, str(cache_folder())] == ["/p", "/n/petapy", "/x/petapy", "/h/.cache/petapy"]


@pytest.mark.process
@pytest.mark.parametrize("processor", [{"NUMBA_CPU_NAME": "generic"}, {"PETAPY_VECTOR_LANES": "16"}])
def test_maps_are_right_with_other_vectors(processor):
    environment = os.environ | processor
    maps = Path(__file__).with_name("test_maps.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(maps), "-k", "cpu"]
    finished = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout


UNGUARDED = """
import sys
import numpy as np
import petapy.ops
print("started", flush=True)
sys.executable = sys.argv[1]
print(petapy.ops.pool2d(np.ones((1, 4, 4, 1), np.float32), 2, stride=2).sum())
"""


@pytest.mark.process
@pytest.mark.parametrize("helper", [sys.executable, "/no/such/python", shutil.which("false")])
def test_a_script_without_a_main_guard_runs_once_whatever_becomes_of_the_helpers(tmp_path, helper):
    (tmp_path / "script.py").write_text(UNGUARDED)
    environment = os.environ | {"PETAPY_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "script.py", helper]
    finished = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (finished.stdout.split(), finished.stderr) == (["started", "4.0"], "")


@pytest.mark.process
def test_a_helper_compiles_what_it_is_sent_into_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PETAPY_CACHE_DIR", str(tmp_path))
    call = team_calls()[1]
    helper = _Helper(deque([call]))
    helper.feeder.start()
    helper.feeder.join()
    helper.end()
    assert [entry.name for entry in tmp_path.iterdir()] == [f"cpu-{call.symbol}.o"]
