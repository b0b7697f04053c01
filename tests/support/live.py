"""A run in a process of its own, to send signals to."""

import contextlib
import os
import signal
import subprocess
import time

from tests.support.running import ENVIRONMENT, MPIEXEC, PETAPY


@contextlib.contextmanager
def live_run(folder, *words, ranks=1):
    """Gives the process once its steps have begun."""
    command = [*([MPIEXEC, "-n", str(ranks)] if ranks > 1 else []), *PETAPY, *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, start_new_session=True, **pipes) as run:
        try:
            assert any(line.startswith("Back end") for line in run.stdout)
            yield run
        finally:
            if run.poll() is None:
                os.killpg(run.pid, signal.SIGKILL)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def rank_processes(launcher):
    """The ids of a launcher's ranks, in their order."""
    found, pending = {}, [launcher.pid]
    while pending:
        with open(f"/proc/{(process := pending.pop())}/environ", "rb") as file:
            variables = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0"))
        if rank := variables.get(b"PMI_RANK") or variables.get(b"OMPI_COMM_WORLD_RANK"):
            found[int(rank)] = process
        else:
            with open(f"/proc/{process}/task/{process}/children") as file:
                pending += map(int, file.read().split())
    return [found[rank] for rank in sorted(found)]
