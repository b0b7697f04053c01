"""Listed synapses and STDP on several ranks, where they add in the same order as on one."""

import shutil

import pytest

from tests.support.running import MPIEXEC, ROOT, differing, petapy, petapy_process, sets, write_model


@pytest.mark.mpi
@pytest.mark.skipif(not MPIEXEC, reason="needs mpiexec")
@pytest.mark.parametrize(
    ("model", "changes"), [("sparse_conn", {}), ("stdp_conn", {"SourceToLarge__sharedWeights": 0})]
)
def test_a_run_that_moves_between_layouts_writes_the_same_bytes(model, changes, tmp_path):
    words = ["run", ROOT / "tests/keyword_models" / f"{model}.yaml", "--backend", "numpy", *sets(**changes)]
    assert petapy(tmp_path, *words) == 0
    shutil.move(tmp_path / "output", tmp_path / "alone")
    first = [*sets(column__stopTime=11), "-batchwidth", 2, "-columns", 2]
    for part in (first, ["-c", "output/Last", "-rows", 2, "-columns", 2]):
        done = petapy_process(tmp_path, *words, *part, ranks=4)
        assert done.returncode == 0, done.stderr
    assert differing(tmp_path / "output", tmp_path / "alone") == []


OWN_TYPES = {
    "plugins": [str(ROOT / "tests/spiking/synapse_types.py")],
    "column": {"nx": 4, "ny": 2, "nbatch": 2, "dt": 1, "stopTime": 24, "randomSeed": 1234567890},
    "layers": {
        "Pre": {"type": "Listener", "nf": 2},
        "Post": {"type": "Listener"},
        # A dense connection reads it, so a split by neuron leaves it whole.
        "Reward": {"type": "Listener"},
        "Shown": {"type": "HyPerLayer"},
    },
    "connections": {
        "PreToPost": {
            "type": "Everything",
            "channelCode": 0,
            "numSynapses": 60,
            "weight": 0.5,
            "delay": [2, 5],
        }
        | {"rewardLayerName": "Reward"},
        "PostToPre": {"type": "Coactive", "channelCode": 0, "probability": 0.4, "weight": 1, "delay": [1, 3]}
        | {"plasticityFlag": True},
        "RewardToShown": {"type": "IdentConn", "channelCode": 0},
    },
}


@pytest.mark.mpi
@pytest.mark.skipif(not MPIEXEC, reason="needs mpiexec")
def test_synapses_that_read_both_neurons_and_a_reward_write_the_same_bytes(tmp_path):
    words = ["run", write_model(tmp_path, OWN_TYPES), "--backend", "numpy"]
    assert petapy(tmp_path, *words) == 0
    shutil.move(tmp_path / "output", tmp_path / "alone")
    for ranks, part in [
        (3, ["-neuronwidth", 3, *sets(column__stopTime=9)]),
        (4, ["-batchwidth", 2, "-columns", 2, "-c", "output/Last", *sets(column__stopTime=17)]),
        (4, ["-batchwidth", 2, "-neuronwidth", 2, "-c", "output/Last"]),
    ]:
        done = petapy_process(tmp_path, *words, *part, ranks=ranks)
        assert done.returncode == 0, done.stderr
    assert differing(tmp_path / "output", tmp_path / "alone") == []
