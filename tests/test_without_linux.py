"""What petapy does where a call of Linux's is missing or differs, as on macOS."""

import ctypes
import ctypes.util
import fcntl
import os
from types import SimpleNamespace

import pytest

from petapy.backends.cuda import presence
from petapy.errors import PetapyError
from petapy.parallel import mpi, resources
from petapy.storage import run_folder
from petapy.storage.checkpoints import folders
from tests.support.counting import COUNTING, count, counting_model, saved_times, sums
from tests.support.running import write_model


def test_without_affinity_or_control_groups_the_whole_machine_counts(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 10)
    monkeypatch.setattr(os, "sysconf", {"SC_PAGE_SIZE": 2**14, "SC_PHYS_PAGES": 2**20}.get)
    monkeypatch.setattr(resources, "_MEMBERSHIPS", tmp_path / "absent")
    assert (resources.available_cores(), resources.total_host_memory()) == (10, 2**34)
    assert resources.available_cores([resources.allowed_cores()]) == 5


def test_without_device_files_there_is_no_gpu(tmp_path, monkeypatch):
    for name in ("PCI_DEVICES", "DEVICE_FILES", "WSL_DRIVER"):
        monkeypatch.setattr(presence, name, tmp_path / "absent")
    assert not presence.gpu_is_present()


def test_without_renameat2_a_checkpoint_replaces_the_last(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "ctypes", SimpleNamespace(CDLL=lambda name: SimpleNamespace()))
    work = counting_model(tmp_path)
    assert count(work, stopTime=2) == count(work, "--resume", stopTime=4) == count(work, "--resume") == 0
    assert (sums(work / "out"), saved_times(work / "out")) == ([*range(7)], [6])


def test_the_drives_cache_is_emptied_before_a_checkpoint_takes_its_place(tmp_path, monkeypatch):
    work, found = counting_model(tmp_path), []

    def full_sync(descriptor, command):
        found.append((command, any(work.rglob("draft/manifest.json")), (work / "out/Last").exists()))
        raise OSError("not every file system can")

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", full_sync)
    assert count(work) == 0
    assert (51, True, False) in found


@pytest.mark.parametrize(("write_step", "name"), [(1, "out/sum.pvp"), (-1, "sum_")])
def test_names_that_differ_only_in_case_are_refused(write_step, name, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(run_folder, "_IGNORES_CASE", True)
    twin = f"  sum: {{type: ANNLayer, writeStep: {write_step}}}\nconnections:"
    write_model(tmp_path, COUNTING.replace("connections:", twin))
    assert count(tmp_path) == 1
    assert f"both named {name}" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("mpich", "open_mpi"), [("libmpi.so.12", "libmpi.so.40"), ("libmpi.12.dylib", "/opt/lib/libmpi.40.dylib")]
)
def test_open_mpis_launcher_gets_its_own_library(mpich, open_mpi, monkeypatch):
    monkeypatch.setenv("MPI4PY_LIBMPI", "")
    monkeypatch.setattr(mpi, "_environment_libraries", lambda: [mpich])
    monkeypatch.setattr(ctypes.util, "find_library", lambda name: open_mpi)
    mpi._prefer_open_mpi()
    assert os.environ["MPI4PY_LIBMPI"] == open_mpi
    monkeypatch.setattr(ctypes.util, "find_library", lambda name: mpich)
    with pytest.raises(PetapyError, match="started MPICH's library"):
        mpi._prefer_open_mpi()
