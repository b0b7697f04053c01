"""The cores and the memory that this process may use. Containers and batch systems limit both."""

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

_MEMBERSHIPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except (OSError, UnicodeError):
        return []


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of its ancestors, in version 1 or 2."""
    for membership in _words(_MEMBERSHIPS):
        controllers, _, group = membership.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            below = Path(group.lstrip("/"))
            yield from (_GROUPS / controllers / folder for folder in [below, *below.parents])


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for each group that sets them. "max" and -1 set nothing."""
    for folder in _control_groups(controller):
        words = [word for file in files for word in _words(folder / file)]
        if words and all(map(str.isdigit, words)):
            yield list(map(int, words))


def total_host_memory() -> int:
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *(limit[0] for limit in _limits("memory", "memory.max", "memory.limit_in_bytes"))])


def allowed_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def granted_cores(others: Sequence[set[int]] = ()) -> int:
    """This process's share, beside other ranks of the host that are allowed these cores."""
    shares = [math.fsum(1 / (1 + sum(core in cores for cores in others)) for core in allowed_cores())]
    for quota, period in _limits("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
        shares.append(math.ceil(quota / period) / (1 + len(others)))
    return max(1, math.floor(round(min(shares), 6)))


def available_cores(others: Sequence[set[int]] = ()) -> int:
    """Those that it should use. joblib tells each of its workers its share by OMP_NUM_THREADS."""
    cores, limit = granted_cores(others), os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) else cores
