"""A bad item stops a run before its step, with the column whole."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from petapy.errors import DataError
from tests.support.running import ENVIRONMENT, MPIEXEC, differing

ITEMS = np.random.default_rng(0).random((12, 4, 4, 1))


def two_inputs(**second):
    """Good comes first in the file, so it has fetched its items when Bad fails."""
    Path("classes.txt").write_text("bee\ncat\n")
    shutil.copytree("photos", "others", dirs_exist_ok=True)
    moving = {"type": "ImageLayer", "displayPeriod": 2, "phase": 1, "jitterChangeInterval": 1, "maxShiftX": 1}
    label = {"type": "FilenameParsingLayer", "inputLayerName": "Good", "classList": "classes.txt", "nf": 2}
    return {
        "Good": {**moving, "inputPath": "photos", "batchMethod": "random"},
        "Label": label,
        "Region": {"type": "InputRegionLayer", "originalLayerName": "Good"},
        "Bad": {**moving, "inputPath": "others", **second},
    }


def state(folder):
    return {x.name: x.read_bytes() for x in Path(folder).iterdir() if x.suffix in (".pvp", ".bin")}


def test_a_run_resumes_to_the_same_bytes_once_the_file_is_mended(build, photos, backend_name):
    whole = build(two_inputs(), backend=backend_name).start()
    whole.step(6)
    whole.checkpoint(Path("saved"))  # since a run keeps a list of its checkpoints
    whole.step(6)
    whole.close()
    Path("out").rename("whole")
    shutil.rmtree("saved")

    layers = two_inputs()
    Path("others/dog.png").write_bytes(Path("photos/dog.png").read_bytes()[:60])
    column = build(layers, backend=backend_name).start()
    with pytest.raises(DataError, match=r'"Bad" at t = 7: .*dog\.png'):
        column.step(12)
    column.checkpoint(Path("saved"))
    column.close()
    column = build(two_inputs(), backend=backend_name, restart="saved").start()
    column.step(6)
    column.close()
    assert differing(Path("whole"), Path("out")) == []


def raising():
    yield ITEMS[:5]
    raise OSError("the camera is gone")


@pytest.mark.parametrize(
    ("batches", "error"),
    [
        (raising, OSError),
        (lambda: iter([ITEMS[:5]]), DataError),
        (lambda: [ITEMS[:5], np.ones((2, 4, 4, 7)), ITEMS], DataError),
    ],
    ids=["raises", "runs out", "bad batch"],
)
def test_a_failing_stream_changes_nothing_and_skips_nothing(build, photos, batches, error):
    column = build(two_inputs(), nbatch=2).start()
    column["Bad"].feed(batches())
    column.step(4)
    column.checkpoint(Path("before"))
    with pytest.raises(error):
        column.step()
    with pytest.raises(DataError, match="stopped after 5 items"):
        column.step()
    column.checkpoint(Path("after"))
    before, after = state("before"), state("after")
    assert [name for name in before if before[name] != after[name] and not name.startswith("column_")] == []


def test_a_data_set_that_is_cut_short_during_the_run_is_named(build):
    np.save("items.npy", ITEMS)
    column = build({"In": {"type": "PvpLayer", "inputPath": "items.npy", "displayPeriod": 1}}).start()
    np.save("items.npy", ITEMS[:2])
    with pytest.raises(DataError, match=r"t = 3: .*items\.npy"):
        column.step(5)


ON_EACH_RANK = """
import petapy
with petapy.load("model.yaml", backend="numpy") as column:
    try:
        column.step(12)
    except petapy.DataError as error:
        print(f"stopped at {column.time:g}: {'dog.png' in str(error)}")
"""


@pytest.mark.mpi
def test_all_ranks_stop_when_one_has_a_bad_item(build, photos):
    pytest.importorskip("mpi4py")
    build(two_inputs(), nbatch=2)
    Path("others/dog.png").write_text("woof")
    command = [MPIEXEC, "-n", "2", sys.executable, "-c", ON_EACH_RANK]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=120)
    assert done.stdout.count("stopped at 2: True") == 2, done.stderr
