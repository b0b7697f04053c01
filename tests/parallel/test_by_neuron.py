"""A split by neuron: when it is chosen, which layers it divides, and that it writes the bytes of one process."""

import shutil

import numpy as np
import pytest

from petapy.engine.building import build_model
from petapy.engine.divisibility import divisible_layers, worth_of_split
from petapy.errors import Findings, PetapyError
from petapy.io.hdf5.transactions import USER_BLOCK_SIZE
from petapy.modelfile.reading import read_model
from petapy.parallel.grid import Grid
from petapy.parallel.layout import LayoutRequest, choose_grid
from tests.support.running import differing, petapy, petapy_jobs, sets, write_model

PLUGIN = """
import numpy as np
from petapy.plugin import Neuron, Real, uniform

class Tilted(Neuron):
    gain = Real(1.0, "")
    extra_state = {"w": "gain"}

    def equation(self, s):
        s.w = s.w + uniform(s)
        s.V = np.exp(-s.w / 7) * self.gain + s.G * np.arange(5, dtype=np.float32).reshape(5, 1, 1)
        s.A = s.V
"""
LINE, DRAWN = {"nxScale": 1 / 4, "nyScale": 1 / 5}, {"uniform": [1, 2]}


def pointwise_model():
    """Its sizes divide by no number of ranks that is tried, and Pair has fewer cells than there are ranks."""
    noisy = {"noiseAmpE": 1, "noiseFreqE": 300, "tau": {"normal": [15, 1]}, "InitVType": "UniformRandomV"}
    return {
        "plugins": ["tilted.py"],
        "column": {"nx": 4, "ny": 5, "nbatch": 2, "dt": 1, "stopTime": 12, "randomSeed": 5},
        "layers": {
            "Source": {"type": "Retina", "nf": 5, "backgroundRate": 300},
            "Blurred": {"type": "HyPerLayer", "nf": 5, "InitVType": "ZeroV"},
            "Sheet": {"type": "Tilted", "nf": 5, "gain": DRAWN, "InitVType": "GaussianRandomV"},
            "Spikes": {"type": "Retina", "nf": 7, "backgroundRate": 300, **LINE},
            "Line": {"type": "LIF", "nf": 7, "sparseLayer": True, **noisy, **LINE},
            "Broadcast": {"type": "LIF", "nf": 11, "broadcastFlag": True, **noisy},
            "Pair": {"type": "LIF", "nf": 2, **noisy, **LINE},
        },
        "connections": {
            "SourceToBlurred": {"type": "HyPerConn", "channelCode": 0, "nxp": 3, "nyp": 3}
            | {"weightInitType": "UniformRandomWeight", "normalizeMethod": "none", "plasticityFlag": False},
            "SourceToSheet": {"type": "RescaleConn", "channelCode": 0, "scale": DRAWN},
            "SpikesToLine": {"type": "IdentConn", "channelCode": 0, "delay": 2},
        },
        "probes": {
            "Stats": {"type": "StatsProbe", "targetLayer": "Line", "buffer": "V", "probeOutputFile": "v.txt"},
            "Norm": {"type": "L2NormProbe", "targetLayer": "Sheet", "probeOutputFile": "norm.txt"},
            "Count": {"type": "L0NormProbe", "targetLayer": "Spikes", "probeOutputFile": "count.txt"},
        },
    }


def write_pointwise_model(folder):
    path = write_model(folder, pointwise_model())
    (folder / "tilted.py").write_text(PLUGIN)
    return path


def test_a_layer_stays_whole_if_a_patch_connection_touches_it(tmp_path):
    findings = Findings()
    components = build_model(read_model(write_pointwise_model(tmp_path), findings), findings).components
    divisible = divisible_layers(components)
    assert [layer.name for layer in divisible] == ["Sheet", "Spikes", "Line", "Broadcast", "Pair"]
    assert worth_of_split(components, divisible) == "useless"


@pytest.mark.parametrize(
    ("request_", "ranks", "nbatch", "worth", "grid"),
    [
        (LayoutRequest(), 4, 1, "best", Grid(neuron_width=4)),
        (LayoutRequest(), 6, 4, "best", Grid(2, neuron_width=3)),
        (LayoutRequest(), 2, 2, "best", Grid(2)),
        (LayoutRequest(batch_width=1), 2, 2, "best", Grid(neuron_width=2)),
        (LayoutRequest(rows=2), 2, 1, "best", Grid(rows=2)),
        (LayoutRequest(), 2, 1, "possible", Grid(columns=2)),
        (LayoutRequest(), 3, 1, "possible", Grid(neuron_width=3)),
        (LayoutRequest(neuron_width=3), 6, 2, "useless", Grid(2, neuron_width=3)),
    ],
)
def test_the_choice_of_a_split_by_neuron(request_, ranks, nbatch, worth, grid):
    assert choose_grid(request_, ranks, nbatch, {"V1": (8, 8)}, worth) == grid


def test_a_split_by_neuron_does_not_combine_with_one_by_space():
    with pytest.raises(PetapyError, match="either -neuronwidth"):
        choose_grid(LayoutRequest(rows=2, neuron_width=2), 4, 1, {"V1": (8, 8)}, "best")


@pytest.mark.parametrize(("count", "ranks"), [(7, 2), (7, 4), (20683, 3), (4, 4)])
def test_the_shares_are_even_and_cover_the_layer(count, ranks):
    shares = [Grid(neuron_width=ranks).neurons(share, count) for share in range(ranks)]
    assert np.array_equal(np.concatenate(shares), np.arange(count))
    assert np.ptp([len(share) for share in shares]) <= 1


@pytest.mark.mpi
@pytest.mark.slow
def test_a_run_that_moves_between_splits_writes_the_same_bytes(tmp_path):
    jobs = {3: [], 4: []}
    for backend, output in (("cpu", "pvp"), ("numpy", "hdf5")):
        folder = tmp_path / backend
        words = ["run", write_pointwise_model(folder), "--backend", backend, "-t", 1]
        words += sets(column__outputFormat=output)
        first, second = [*words, *sets(column__stopTime=5)], [*words, "-c", "output/Last"]
        # The bytes of an HDF5 file show where its run was resumed.
        for part in [first, second] if output == "hdf5" else [words]:
            assert petapy(folder, *part) == 0
        shutil.move(folder / "output", folder / "alone")
        jobs[3].append((folder, [*first, "-neuronwidth", 3]))
        jobs[4].append((folder, [*second, "-neuronwidth", 2]))
    for ranks, runs in jobs.items():
        petapy_jobs(tmp_path, runs, ranks)
    assert differing(tmp_path / "cpu/output", tmp_path / "cpu/alone") == []
    split, alone = ((tmp_path / "numpy" / name / "run.h5").read_bytes() for name in ("output", "alone"))
    assert split[USER_BLOCK_SIZE:] == alone[USER_BLOCK_SIZE:]
