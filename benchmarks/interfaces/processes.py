"""Whole processes, with their peak memory."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

# An installed package has its bytecode.
ENVIRONMENT = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
# The peak that the system reports of a child is never below its parent's, so the child tells its own.
TELL_PEAK = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"


class Finished(NamedTuple):
    mib: float


def memory_status(field, status=None):
    """In MiB. By default, of this process."""
    return int(re.search(rf"{field}:\s*(\d+)", status or Path("/proc/self/status").read_text())[1]) / 1024


def python(script, *words, **variables):
    def call():
        command = [sys.executable, "-c", TELL_PEAK + script, *words]
        finished = subprocess.run(command, env=ENVIRONMENT | variables, capture_output=True, text=True)
        if finished.returncode:
            sys.exit(f"{' '.join(words) or script} failed: {finished.stderr[-400:]}")
        return Finished(memory_status("VmHWM", finished.stdout))

    return call


def command(line, *words, **variables):
    return python(
        "from petapy.cli.main import program; raise SystemExit(program())", *line.split(), *words, **variables
    )
