"""Input layers over a whole run: across a restart, on several ranks, and in both output formats."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from petapy.datasets.twister import Twister
from petapy.errors import DataError
from petapy.io.hdf5 import hdf5_model, hdf5_names, read_hdf5
from petapy.io.pvp import read_pvp

JITTER = {"jitterChangeInterval": 2, "maxShiftX": 1, "maxShiftY": 2, "xFlipEnabled": True}


def busy_model(**changes):
    """Out and Mask sum a neighbourhood of In and Region, so that they show the margins."""
    source = {"type": "ImageLayer", "inputPath": "photos", "displayPeriod": 3, "batchMethod": "random"}
    source |= {"offsetAnchor": "cc", "padValue": -1, "useInputBCflag": True, "phase": 1, **changes}
    Path("classes.txt").write_text("bee\ncat\n")
    layers = {
        "Region": {"type": "InputRegionLayer", "originalLayerName": "In"},
        "In": source,
        "Label": {
            "type": "FilenameParsingLayer",
            "inputLayerName": "In",
            "classList": "classes.txt",
            "nf": 2,
        },
        "Out": {"type": "HyPerLayer", "phase": 2},
        "Mask": {"type": "HyPerLayer", "phase": 2, "sparseLayer": True},
    }
    summing = {"type": "HyPerConn", "channelCode": 0, "nxp": 3, "nyp": 3, "plasticityFlag": False}
    summing |= {"weightInitType": "UniformWeight", "weightInit": 1, "normalizeMethod": "none"}
    connections = {
        "Sum": {**summing, "pre": "In", "post": "Out", "sharedWeights": False},
        "Count": {**summing, "pre": "Region", "post": "Mask"},
    }
    return layers, connections


def results(folder):
    found = {path.stem: read_pvp(path) for path in Path(folder).glob("*.pvp")}
    if (path := Path(folder, "run.h5")).exists():
        found = {name: read_hdf5(path, name) for name in hdf5_names(path)}
    assert len(found) == 7
    frames = {name: (file.kind, file.times, np.asarray(file.values)) for name, file in found.items()}
    return frames, [path.read_bytes() for path in Path(folder).glob("timestamps/In.txt")]


def run_with_checkpoint(column):
    column.start().step(8)
    column.checkpoint(Path("saved"))
    column.step(14)
    column.close()
    return results("out")


@pytest.mark.parametrize("output_format", ["pvp", "hdf5"])
@pytest.mark.parametrize("changes", [JITTER, {"useInputBCflag": False}], ids=["jitter", "padded margin"])
def test_a_restart_changes_nothing(build, photos, backend_name, changes, output_format):
    options = {"nbatch": 2, "backend": backend_name, "outputFormat": output_format}
    expected = run_with_checkpoint(build(*busy_model(**changes), **options))
    column = build(*busy_model(**changes), **options, restart="saved").start()
    column.step(14)
    column.close()
    np.testing.assert_equal(results("out"), expected)


@pytest.mark.parametrize("delay", [0, 2])
@pytest.mark.parametrize(
    "changes",
    [{"displayPeriod": 5}, {"displayPeriod": 5, "useInputBCflag": False}, {"displayPeriod": 0}],
    ids=["picture", "padding", "one item"],
)
def test_the_margin_is_rebuilt_if_a_checkpoint_lacks_it(build, photos, changes, delay):
    layers, connections = busy_model(**changes)
    for connection in connections.values():
        connection["delay"] = delay
    expected = run_with_checkpoint(build(layers, connections, nbatch=2))
    for pattern in ("*WithMargin*", "*LoadCount*", "*manifest*"):
        for path in Path("saved").glob(pattern):
            path.unlink()
    build(layers, connections, nbatch=2, restart="saved").start().step(14)
    np.testing.assert_equal(results("out"), expected)


def test_a_checkpoint_beyond_the_data_is_refused(build, photos):
    run_with_checkpoint(build(*busy_model(batchMethod="byFile")))
    with pytest.raises(DataError, match="at item 3, but the input now has only 1 items"):
        build(*busy_model(batchMethod="byFile", inputPath="photos/ant.png"), restart="saved").start()


@pytest.mark.parametrize("compressed", [False, True])
def test_hdf5_holds_what_pvp_files_hold(build, photos, compressed):
    layers, connections = busy_model()
    del connections["Count"]["weightInit"]
    connections["Count"] |= {"weightInitType": "UniformRandomWeight", "writeCompressedWeights": compressed}
    expected = run_with_checkpoint(build(layers, connections, nbatch=2))
    shutil.rmtree("out")
    np.testing.assert_equal(
        run_with_checkpoint(build(layers, connections, nbatch=2, outputFormat="hdf5")), expected
    )
    assert not list(Path("out").glob("*.pvp"))
    assert 'ImageLayer "In"' in hdf5_model("out/run.h5")


@pytest.mark.process
@pytest.mark.parametrize(
    ("grid", "output_format"), [("-batchwidth 2 -rows 1 -columns 1", "pvp"), ("-rows 2 -columns 1", "hdf5")]
)
def test_ranks_change_nothing(build, photos, grid, output_format):
    pytest.importorskip("mpi4py")
    model = busy_model(**JITTER, normalizeLuminanceFlag=True)
    expected = run_with_checkpoint(build(*model, nbatch=2, stopTime=22, outputFormat=output_format))
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    command = [launcher, "-n", "2", sys.executable, "-m", "petapy", "run", "model.yaml", "--backend", "numpy"]
    for start in ([], ["-c", "saved"]):
        subprocess.run([*command, *grid.split(), *start], check=True, timeout=120)
        np.testing.assert_equal(results("out"), expected)


def test_the_region_follows_each_item(build, photos):
    layers, _ = busy_model(batchMethod="byFile", displayPeriod=1, offsetAnchor="tl")
    column = build(layers).start()
    for photo in photos:
        column.step()
        expected = np.zeros((4, 4))
        expected[: photo.shape[0], : photo.shape[1]] = 1
        np.testing.assert_array_equal(column["Region"].activity[0, :, :, 0], expected)


def test_feeding_mirrors_the_region_too(build, photos):
    model = busy_model(displayPeriod=0, useInputBCflag=False, mirrorBCflag=True)
    column = build(*model).start()
    column.step(2)
    column["In"].feed(np.ones((4, 4)))
    column.step()
    np.testing.assert_array_equal(column["Mask"].activity, 9)


def test_jitter_is_redrawn_with_a_long_display_period(build):
    layer = {"type": "ArrayLayer", "displayPeriod": 3, "jitterChangeInterval": 2, "maxShiftX": 3}
    column = build({"In": layer}, nx=7, ny=1).start()
    column["In"].feed(np.eye(7)[3].reshape(1, 7))
    shifts = Twister(123456789).outputs(8)[::2] % 7
    for load in range(1, 8):
        column.step(3)
        assert column["In"].activity.argmax() == shifts[load // 2]
