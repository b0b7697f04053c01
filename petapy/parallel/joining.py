"""Joining the job that started this process. MPI is imported only if there is one."""

from functools import cache

from petapy.parallel.world import World, launched_size


@cache
def join_world() -> World:
    if launched_size() == 1:
        return World()
    from petapy.parallel.mpi import MpiWorld

    return MpiWorld.join()
