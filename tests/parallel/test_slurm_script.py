import os
import subprocess
import sys

import pytest

from tests.support.models import learning_model
from tests.support.running import ENVIRONMENT, MPIEXEC, ROOT


def submit(folder, srun, **variables):
    """Run the script with stand-ins for Slurm's two commands."""
    for name, line in {"srun": srun, "scontrol": 'echo "scontrol $*"'}.items():
        (folder / name).write_text(f"#!/bin/sh\n{line}\n")
        (folder / name).chmod(0o755)
    environment = {**ENVIRONMENT, "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "SLURM_JOB_ID": "7"}
    command = ["bash", ROOT / "examples/train.slurm", "model.yaml", "--backend", "numpy"]
    return subprocess.run(command, cwd=folder, env=environment | variables, capture_output=True, text=True)


@pytest.mark.mpi
def test_the_script_starts_resumes_and_requeues(tmp_path):
    learning_model(tmp_path)
    runs = [submit(tmp_path, f'exec "{MPIEXEC}" -n 2 "{sys.executable}" -m "$@"') for _ in range(2)]
    assert [(done.returncode, done.stderr) for done in runs] == [(0, "")] * 2
    assert ["Restarting from checkpoints/7/Checkpoint24" in done.stdout for done in runs] == [False, True]
    assert "scontrol" not in runs[0].stdout
    assert submit(tmp_path, "exit 143").stdout == "scontrol requeue 7\n"


@pytest.mark.process
def test_a_task_of_an_array_has_its_own_folders_and_requeues_itself_alone(tmp_path):
    last_task = {"SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "2"}
    command, requeue = submit(tmp_path, 'echo "$@"; exit 143', **last_task).stdout.splitlines()
    assert "-o output/7_2 " in command
    assert "checkpointWriteDir=checkpoints/7_2 " in command
    assert requeue == "scontrol requeue 7_2"
