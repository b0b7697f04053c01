"""Finding out whether MPI started this process, without importing it otherwise."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from petapy.parallel.layout import LayoutRequest, choose_grid
from petapy.parallel.resources import available_cores
from petapy.parallel.team import Ranks

# Each launcher's variable for the number of ranks. PMIx alone gives only the rank.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "MV2_COMM_WORLD_RANK", "SLURM_PROCID")


def _first_number(variables: tuple[str, ...]) -> int | None:
    return next((int(value) for name in variables if (value := os.environ.get(name, "")).isdigit()), None)


def launched_rank() -> int:
    return _first_number(_RANK_VARIABLES) or 0


def launched_size() -> int | None:
    """The number of ranks that the launcher says it started. None if it started some but does not say."""
    size = _first_number(_SIZE_VARIABLES)
    return None if size is None and "PMIX_RANK" in os.environ else size or 1


class World:
    """All the processes of a job. This one is alone."""

    rank, size = 0, 1
    # Among the ranks of this host.
    local_rank, local_size = 0, 1
    _cores_of_neighbours: Sequence[set[int]] = ()

    def cores(self) -> int:
        """This rank's share of the host."""
        return available_cores(self._cores_of_neighbours)

    def broadcast(self, value: Any) -> Any:
        return value

    def arrange(self, request: LayoutRequest, nbatch: int, sizes: dict[str, tuple[int, int]]) -> Ranks:
        choose_grid(request, self.size, nbatch, sizes)
        return Ranks.alone()

    def traffic(self) -> dict[str, tuple[int, int]]:
        """Messages and bytes that this rank has sent, by kind."""
        return {}

    @contextmanager
    def failing_together(self, report: Any) -> Iterator[None]:
        """Let an exception end the whole job, with `report(error)` called on one rank."""
        try:
            yield
        except Exception as error:
            report(error)
            raise JobFailed from error


class JobFailed(Exception):
    """The error has been reported."""


@cache
def join_world() -> World:
    if launched_size() == 1:
        return World()
    from petapy.parallel.mpi import MpiWorld

    return MpiWorld.join()
