"""Tries a GPU in another process. This one then has no driver running if it stays on the CPU, whatever went wrong."""

import json
import os
import subprocess
import sys
from typing import NamedTuple

# -P keeps the working folder's files from being imported.
COMMAND = [sys.executable, "-P", "-m", "petapy.gpu_check.self_test"]
TRIAL_SECONDS = 120


class Trial(NamedTuple):
    # Why the GPU must not be used. Empty if it passed.
    obstacle: str = ""
    # Equal for ranks that share a GPU.
    place: str = ""
    free_bytes: float = 0
    # The driver shows this process no GPU at all, as in a cluster's job that asked for none.
    is_hidden: bool = False


def try_gpu(device: int | None, local_rank: int, precision: str) -> Trial:
    try:
        job = subprocess.run(
            [*COMMAND, json.dumps([device, local_rank, precision])],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="backslashreplace",
            timeout=TRIAL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return Trial(f"its self-test did not end within {TRIAL_SECONDS} s. Run `petapy gpu-check`")
    except OSError as error:
        return Trial(f"its self-test could not start: {error}")
    if job.returncode:
        last_words = job.stderr.strip().rpartition("\n")[2] or f"exit code {job.returncode}"
        return Trial(f"its self-test crashed ({last_words}). Run `petapy gpu-check`")
    return Trial(*json.loads(job.stdout.splitlines()[-1]))
