"""Listed synapses and STDP on several ranks, where they add in the same order as on one."""

import shutil

import pytest

from tests.support.running import MPIEXEC, ROOT, differing, petapy, petapy_process, sets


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
