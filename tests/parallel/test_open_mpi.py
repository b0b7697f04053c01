"""Open MPI's launcher, which differs from MPICH's in how it starts and stops its ranks."""

import shutil
import subprocess

import pytest

from petapy import shipped
from petapy.backends.choice import BackendChoice
from petapy.gpu_check import model_checks
from petapy.gpu_check.outcome import Setup
from tests.support.counting import RUN, counting_model, sums
from tests.support.running import ENVIRONMENT, PETAPY

LAUNCHER = shutil.which("mpiexec.openmpi")
pytestmark = [pytest.mark.mpi, pytest.mark.skipif(not LAUNCHER, reason="needs Open MPI")]


def test_a_job_says_how_to_stop_it_safely(tmp_path):
    command = [LAUNCHER, "--allow-run-as-root", "--oversubscribe", "-n", "2", *PETAPY, *RUN]
    done = subprocess.run(
        command, cwd=counting_model(tmp_path), env=ENVIRONMENT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("To stop safely, send SIGUSR2 to mpiexec") == 1
    assert sums(tmp_path / "out") == [*range(7)]


def test_gpu_check_starts_its_ranks_also_as_root(tmp_path, monkeypatch):
    monkeypatch.setattr(model_checks, "_launcher", lambda: LAUNCHER)
    monkeypatch.delenv("OMPI_ALLOW_RUN_AS_ROOT", raising=False)
    monkeypatch.setenv("OMPI_MCA_rmaps_base_oversubscribe", "1")
    setup = Setup(BackendChoice("numpy"), small=True)
    outcome = model_checks.compare_ranks(shipped.models()["lca"], "-batchwidth", setup, tmp_path)
    assert outcome.verdict == "passed", outcome
