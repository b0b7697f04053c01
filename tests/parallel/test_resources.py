"""Limits on cores and memory, read from control groups that the tests lay out."""

import pytest

from petapy.parallel import resources
from petapy.parallel.world import hydra_has_crowded_the_host

MIB = 2**20


@pytest.fixture
def limit(tmp_path, monkeypatch):
    def lay_out(memberships, files):
        for name, text in {"memberships": memberships, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(resources, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(resources, "_GROUPS", tmp_path)
    monkeypatch.setattr(resources, "allowed_cores", lambda: set(range(12)))
    return lay_out


@pytest.mark.parametrize(
    ("memberships", "files"),
    [
        ("0::/", {"memory.max": MIB}),
        ("0::/job/step", {"job/memory.max": MIB, "job/step/memory.max": "max", "memory.max": 2 * MIB}),
        ("5:pids:/other\n4:memory:/job", {"memory/job/memory.limit_in_bytes": MIB, "pids/memory.max": 1}),
        ("4:memory:/outside/the/container", {"memory/memory.limit_in_bytes": MIB}),
    ],
)
def test_the_lowest_memory_limit_counts(limit, memberships, files):
    limit(memberships, files)
    assert resources.total_host_memory() == MIB


@pytest.mark.parametrize(
    ("memberships", "files", "cores"),
    [
        ("", {}, 12),
        ("0::/", {"cpu.max": "max 100000"}, 12),
        ("0::/a", {"cpu.max": "250000 100000"}, 3),
        ("2:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 10}, 12),
        ("2:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": 40, "cpu,cpuacct/cpu.cfs_period_us": 10}, 4),
    ],
)
def test_a_quota_lowers_the_cores(limit, memberships, files, cores):
    limit(memberships, files)
    assert resources.available_cores() == cores


def test_ranks_divide_only_the_cores_that_they_share(limit):
    assert resources.available_cores([set(range(12))] * 2) == 4
    assert resources.available_cores([set(range(12, 24))]) == 12
    assert resources.available_cores([set(range(12)), set(range(12, 24)), set(range(12, 24))]) == 6
    assert resources.available_cores([set(range(12))] * 20) == 1


@pytest.mark.parametrize(("more_than_cores", "is_crowded"), [(0, False), (1, True)])
def test_ranks_sleep_only_where_they_outnumber_the_cores(more_than_cores, is_crowded, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("MPI_LOCALNRANKS", str(resources.granted_cores() + more_than_cores))
    assert hydra_has_crowded_the_host() == is_crowded
