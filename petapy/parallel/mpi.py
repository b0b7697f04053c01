"""Everything that touches mpi4py."""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from petapy.errors import PetapyError
from petapy.parallel.grid import Grid
from petapy.parallel.layout import LayoutRequest, cell_of
from petapy.parallel.resources import allowed_cores
from petapy.parallel.team import Combination, Ranks, Team
from petapy.parallel.world import (
    JobFailed,
    World,
    hydra_has_crowded_the_host,
    is_under_bare_srun,
    is_under_open_mpi,
    launched_rank,
    launched_size,
)

# How long a rank with an error waits to see whether the others have it too.
_GRACE_SECONDS = 3.0
# On Linux and on macOS.
_MPICH_LIBRARIES = ("libmpi.so.12", "libmpi.12.dylib")


def _import_mpi() -> Any:
    # Waiting ranks then sleep, so as not to starve the working ones. That adds some 100 µs to each exchange.
    if hydra_has_crowded_the_host():
        os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")
    if is_under_open_mpi() and "MPI4PY_LIBMPI" not in os.environ:
        _prefer_open_mpi()
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise PetapyError(
            f"petapy was started by an MPI launcher, but mpi4py cannot be loaded: {error}. "
            "Run pip install mpi4py, and on a machine without MPI also pip install mpich"
        ) from None
    return MPI


def _prefer_open_mpi() -> None:
    """Under Open MPI's launcher, MPICH from a wheel would be loaded first, and abort."""
    from ctypes.util import find_library

    if any(name.startswith(_MPICH_LIBRARIES) for name in _environment_libraries()):
        library = find_library("mpi")
        if not library or os.path.basename(os.path.realpath(library)).startswith(_MPICH_LIBRARIES):
            raise PetapyError(_mismatch("Open MPI's launcher started MPICH's library"))
        os.environ["MPI4PY_LIBMPI"] = library


def _environment_libraries() -> list[str]:
    folder = os.path.join(sys.prefix, "lib")
    return os.listdir(folder) if os.path.isdir(folder) else []


def _mismatch(symptom: str) -> str:
    if is_under_bare_srun():
        return (
            f"the MPI launcher does not match the MPI library: {symptom}. "
            "Give srun the option --mpi=pmix for Open MPI, or --mpi=pmi2 for MPICH; "
            "`srun --mpi=list` shows what it has. For tasks that are runs of their own, "
            "start petapy with `env -u SLURM_STEP_NUM_TASKS`"
        )
    return (
        f"the MPI launcher does not match the MPI library: {symptom}. Use the mpiexec that belongs to the library "
        "(with the package mpich, the one beside Python), or set MPI4PY_LIBMPI to the launcher's libmpi"
    )


class MpiWire:
    def __init__(self, mpi: Any, communicator: Any, traffic: dict[str, list[int]]) -> None:
        self._mpi, self._communicator, self._traffic = mpi, communicator, traffic
        self._operations = {"sum": mpi.SUM, "min": mpi.MIN, "max": mpi.MAX}

    def _count(self, kind: str, size: int) -> None:
        self._traffic[kind][0] += 1
        self._traffic[kind][1] += size

    def combine(self, values: np.ndarray, how: Combination) -> None:
        self._count(f"all-reduce ({how})", values.nbytes)
        self._communicator.Allreduce(self._mpi.IN_PLACE, values, self._operations[how])

    def broadcast(self, value: Any) -> Any:
        return self._communicator.bcast(value)

    def gather(self, value: Any) -> list[Any]:
        return self._communicator.gather(value) or []

    def gather_all(self, value: Any) -> list[Any]:
        return self._communicator.allgather(value)

    def sharing(self, own: np.ndarray, everyones: np.ndarray, kind: str) -> Callable[[], None]:
        """It is called every few steps, so all that can be looked up is looked up here."""
        gather, traffic, size = self._communicator.Allgather, self._traffic[kind], own.nbytes
        sent, received = ([self._mpi.buffer(values), self._mpi.BYTE] for values in (own, everyones))

        def share() -> None:
            traffic[0] += 1
            traffic[1] += size
            gather(sent, received)

        return share

    def send(self, values: np.ndarray, rank: int) -> None:
        self._count("frames", values.nbytes)
        self._communicator.Ssend(values, rank)  # synchronous, so that frames cannot pile up at the leader

    def receive(self, values: np.ndarray, rank: int) -> None:
        self._communicator.Recv(values, rank)

    def swap(self, outgoing: dict[int, np.ndarray], incoming: dict[int, np.ndarray]) -> None:
        sent = {rank: np.ascontiguousarray(values) for rank, values in outgoing.items()}
        for values in sent.values():
            self._count("margins", values.nbytes)
        requests = [self._communicator.Irecv(values, rank) for rank, values in incoming.items()]
        self._mpi.Request.Waitall(requests + [self._communicator.Isend(x, rank) for rank, x in sent.items()])


class MpiWorld(World):
    def __init__(self, mpi: Any) -> None:
        self._mpi, self._everyone = mpi, mpi.COMM_WORLD
        if is_under_open_mpi():  # its launcher kills the ranks a second after it has asked them to stop
            self.patience = 0.1
        self._errors = self._everyone.Dup()
        self.rank, self.size = self._everyone.rank, self._everyone.size
        host = self._everyone.Split_type(mpi.COMM_TYPE_SHARED)
        self.local_rank, self.local_size = host.rank, host.size
        cores = host.allgather(allowed_cores())
        self._cores_of_neighbours = cores[: host.rank] + cores[host.rank + 1 :]
        host.Free()
        self._traffic: dict[str, list[int]] = defaultdict(lambda: [0, 0])
        # Communicators are few, and a sweep asks for the same ones in every run.
        self._ranks = cache(self._split)

    @classmethod
    def join(cls) -> "MpiWorld":
        mpi, expected = _import_mpi(), launched_size()
        is_lost = expected is None and mpi.COMM_WORLD.rank != launched_rank()
        if is_lost or expected not in (None, mpi.COMM_WORLD.size):
            raise PetapyError(
                _mismatch(f"it started {expected or 'several'} ranks, but each finds itself alone")
            )
        return cls(mpi)

    def broadcast(self, value: Any) -> Any:
        return self._everyone.bcast(value)

    def _team(self, grid: Grid, colour: int) -> Team:
        communicator = self._everyone.Split(colour, self.rank)
        return Team(grid, communicator.rank, MpiWire(self._mpi, communicator, self._traffic))

    def _ranks_on(self, request: LayoutRequest, grid: Grid) -> Ranks:
        return self._ranks(grid, cell_of(request, grid))

    def _split(self, grid: Grid, cell: Grid) -> Ranks:
        place = grid.place(self.rank)
        block = place.batch // cell.batch_width, place.row // cell.rows, place.column // cell.columns
        return Ranks(
            everyone=self._team(grid, 0),
            space=self._team(replace(grid, batch_width=1), place.batch),
            batch=self._team(Grid(grid.batch_width), grid.rank(*place._replace(batch=0))),
            cell=self._team(cell, grid.rank(*block)),
            cell_folder="" if cell == grid else f"block_col{block[2]}row{block[1]}elem{block[0]}",
        )

    def traffic(self) -> dict[str, tuple[int, int]]:
        return {kind: (messages, size) for kind, (messages, size) in self._traffic.items()}

    @contextmanager
    def failing_together(self, report: Callable[[Exception], None]) -> Iterator[None]:
        """If all ranks fail, rank 0 reports. If only some do, the first of them reports and aborts the job."""
        try:
            yield
        except Exception as error:
            if _comes_true(self._errors.Ibarrier().Test, _GRACE_SECONDS):
                if self.rank == 0:
                    report(error)
                raise JobFailed from error
            for rank in range(self.rank + 1, self.size):
                self._errors.Isend(b"", rank).Free()
            if _comes_true(self._errors.Iprobe, _GRACE_SECONDS / 3):
                time.sleep(10 * _GRACE_SECONDS)  # an earlier rank has failed too, and will end the job
            try:
                report(error)
                sys.stdout.flush()
                sys.stderr.flush()
                time.sleep(0.2)  # for the launcher to pass the message on
            finally:  # printing can fail too, and the others must not be left waiting
                self._everyone.Abort(1)


def _comes_true(test: Callable[[], Any], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not test():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True
