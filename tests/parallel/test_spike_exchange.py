"""Networks of listed synapses write the bytes of one process on any ranks, and exchange spikes seldom."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from petapy import read_pvp
from tests.support.running import ENVIRONMENT, MPIEXEC, differing, petapy, petapy_jobs, sets, write_model

pytestmark = [pytest.mark.mpi, pytest.mark.slow]

CELL = {
    "type": "CurrentLIF",
    "poissonRate": 20000,
    "poissonWeight": 90,
    "tauE": 0.5,
    "valueV": {"uniform": [-65, -50]},
}
WEIGHT, DELAY = {"normal": [60, 30]}, {"uniform": [0.3, 1.2]}


def listed(**wiring):
    return {"type": "SparseConn", "channelCode": 0, "weight": WEIGHT, "delay": DELAY} | wiring


def write_network(folder):
    """Every wiring rule, layers that no number of ranks divides, and one with fewer cells than ranks."""
    folder.mkdir()
    sparse.save_npz(
        folder / "filed.npz", sparse.csr_array(90.0 * (np.random.default_rng(1).random((7, 101)) < 0.3))
    )
    model = {
        "column": {"nx": 10, "ny": 4, "nbatch": 2, "dt": 0.1, "stopTime": 12, "randomSeed": 5},
        "layers": {
            "Sheet": CELL | {"nf": 2},
            "Many": CELL | {"nf": 101, "broadcastFlag": True},
            "Few": CELL | {"nf": 7, "broadcastFlag": True},
            "Pair": CELL | {"nf": 2, "broadcastFlag": True},
            "Sum": {"type": "HyPerLayer", "nf": 3, "phase": 1, "InitVType": "ZeroV"},
            "Gap": {"type": "LIFGap"},
        },
        "connections": {
            "SheetToSheet": listed(probability=0.8, falloff="gaussian", radius=2, selfConnections=False),
            "SheetToMany": listed(inDegree=9),
            "ManyToMany": listed(numSynapses=900, channelCode=1),
            "ManyToFew": listed(outDegree=3),
            "FewToMany": {"type": "SparseConn", "channelCode": 0, "synapseFile": "filed.npz", "delay": 0.4},
            "FewToPair": listed(sources=[0, 6, 6], targets=[1, 0, 0], weight=[70, 80, 90]),
            "PairToSheet": listed(probability=0.5, weight=40),
            "SheetToSum": listed(probability=0.2),
            "SumToGap": listed(probability=0.1, weight=0.01, channelCode=3),
        },
    }
    return write_model(folder, model)


def test_a_network_that_moves_between_ranks_writes_the_same_bytes(tmp_path):
    by_space = ["-rows", 2, "-columns", 2]
    cases = {
        "threads": ("cpu", [], ["-t", 2]),
        "at once": ("cpu", sets(SheetToSum__delay=0), by_space),
        "device": ("cuda-emulated", sets(column__nbatch=1, SheetToSum__delay=0), by_space),
        "in the next step": ("numpy", sets(ManyToMany__delay=0, SheetToSum__delay=0), []),
    }
    jobs = {3: [], 4: []}
    for name, (backend, changes, layout) in cases.items():
        folder = tmp_path / name
        words = ["run", write_network(folder), "--backend", backend, "-t", 1, *changes]
        assert petapy(folder, *words) == 0
        shutil.move(folder / "output", folder / "alone")
        jobs[3].append((folder, [*words, *sets(column__stopTime=5.3)]))
        jobs[4].append((folder, [*words, "-c", "output/Last", *layout]))
    assert "split by neuron. Every rank holds all of Pair" in petapy_jobs(tmp_path, jobs[3], 3).stdout
    petapy_jobs(tmp_path, jobs[4], 4)
    for name in cases:
        assert np.count_nonzero(read_pvp(tmp_path / name / "alone/Many.pvp").values[10:]) > 100
        assert differing(tmp_path / name / "output", tmp_path / name / "alone") == [], name


def test_a_program_steers_a_network_as_on_one_rank(tmp_path):
    model = write_network(tmp_path / "model")
    command = [sys.executable, Path(__file__).with_name("steered_network.py"), model]
    for name, launcher in {"alone": [], "split": [MPIEXEC, "-n", "3"]}.items():
        (tmp_path / "run").mkdir()
        done = subprocess.run(
            [*launcher, *command], cwd=tmp_path / "run", env=ENVIRONMENT, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[-3000:]
        shutil.move(tmp_path / "run", tmp_path / name)
    assert differing(tmp_path / "split", tmp_path / "alone") == []
    # The shortest delay, into a later phase, is 3 steps. One more exchange opens the stretch.
    assert json.loads(done.stdout) == {"exchanges in 200 steps": 68}
