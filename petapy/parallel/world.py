"""The processes of a job, and what their launcher's variables say about them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from petapy.parallel.grid import Grid
from petapy.parallel.layout import LayoutRequest, NeuronSplit, choose_grid
from petapy.parallel.resources import available_cores, granted_cores
from petapy.parallel.team import Ranks, Result, led

# Each launcher's variable for the number of ranks. PMIx alone, and Hydra over a port, give only the rank.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_RANK_VARIABLES = (
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "PMI_ID",
    "MV2_COMM_WORLD_RANK",
    "SLURM_PROCID",
)


def _first_number(variables: tuple[str, ...]) -> int | None:
    return next((int(value) for name in variables if (value := os.environ.get(name, "")).isdigit()), None)


def launched_rank() -> int:
    return _first_number(_RANK_VARIABLES) or 0


def launched_size() -> int | None:
    """The number of ranks that the launcher says it started. None if it started some but does not say."""
    size = _first_number(_SIZE_VARIABLES[:-1])
    if (
        size is None and "PMI_ID" in os.environ
    ):  # Hydra starts its helpers with srun, whose count is not the ranks'
        return None
    size = size or _first_number(_SIZE_VARIABLES)
    return None if size is None and "PMIX_RANK" in os.environ else size or 1


def hydra_has_crowded_the_host() -> bool:
    """Whether MPICH's launcher has started more ranks here than there are cores."""
    return (_first_number(("MPI_LOCALNRANKS",)) or 1) > granted_cores()


def is_under_open_mpi() -> bool:
    """Whether Open MPI's own launcher started this process."""
    return "OMPI_COMM_WORLD_SIZE" in os.environ


def is_under_bare_srun() -> bool:
    """Whether srun started this process, and gave MPI no way to find the others."""
    return _first_number(_RANK_VARIABLES[:-1]) is None and "SLURM_STEP_NUM_TASKS" in os.environ


def launcher_words(size: int) -> list[str]:
    """What to put before a command, to start it as this job was started."""
    is_srun = _first_number(("SLURM_STEP_NUM_TASKS",)) == size and not is_under_open_mpi()
    return ["srun" if is_srun else "mpiexec", "-n", str(size)] if size > 1 else []


class World:
    """All the processes of a job. This one is alone."""

    rank, size = 0, 1
    # Among the ranks of this host.
    local_rank, local_size = 0, 1
    # Between looks at signals and the clock, the steps are left alone for about this many seconds.
    patience = 0.5
    _cores_of_neighbours: Sequence[set[int]] = ()

    def cores(self) -> int:
        """This rank's share of the host."""
        return available_cores(self._cores_of_neighbours)

    def broadcast(self, value: Any) -> Any:
        return value

    def led(self, action: Callable[[], Result]) -> Result:
        """Rank 0 does something for all, who get its result or its error."""
        return led(self.rank == 0, self.broadcast, action)

    def arrange(
        self,
        request: LayoutRequest,
        nbatch: int,
        sizes: dict[str, tuple[int, int]],
        by_neuron: NeuronSplit = "useless",
    ) -> Ranks:
        return self._ranks_on(request, choose_grid(request, self.size, nbatch, sizes, by_neuron))

    def _ranks_on(self, request: LayoutRequest, grid: Grid) -> Ranks:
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
