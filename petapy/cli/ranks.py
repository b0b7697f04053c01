"""Running a command on every rank of a job, so that an error is reported once."""

import time
import traceback
from collections.abc import Callable

from petapy.cli.console import show_error
from petapy.errors import PetapyError
from petapy.parallel.joining import join_world
from petapy.parallel.world import JobFailed, World, launched_rank


def on_every_rank(command: Callable[[World], int]) -> int:
    try:
        world = join_world()
    except PetapyError:
        if launched_rank() == 0:
            raise
        time.sleep(1)  # or the launcher would end rank 0 before it has said why
        return 1
    try:
        with world.failing_together(_report):
            return command(world)
    except JobFailed:
        return 1


def _report(error: Exception) -> None:
    if isinstance(error, PetapyError | MemoryError | OSError):
        show_error(error)
    else:
        traceback.print_exception(error)
