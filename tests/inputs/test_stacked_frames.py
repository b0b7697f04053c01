"""`frames` and `preprocess` on input layers."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from petapy.datasets.preprocessing import highpass
from petapy.datasets.sources import Source, plain_picture
from petapy.datasets.stacking import stacked
from petapy.errors import DataError, ModelError
from petapy.io.pvp import read_pvp
from tests.support.running import differing, petapy, petapy_process, sets, write_model

VIDEO = np.random.default_rng(0).random((9, 4, 4, 3), np.float32)
STACKS = np.concatenate([VIDEO[step : step + 6] for step in range(4)], axis=3)
LAYER = {"type": "ImageLayer", "inputPath": "video.npy", "frames": 4, "nf": 12, "displayPeriod": 1}


def test_an_item_starts_at_each_frame(build, backend_name):
    np.save("video.npy", VIDEO)
    column = build({"In": LAYER}, nbatch=2, backend=backend_name).start()
    for items in ([0, 1], [2, 3], [4, 5], [0, 1]):
        column.step()
        np.testing.assert_array_equal(column["In"].activity, STACKS[items])


@pytest.mark.parametrize("data", [VIDEO, [VIDEO[:1], VIDEO[1:]]])
def test_fed_frames_are_stacked(build, data):
    column = build(
        {"In": {"type": "ArrayLayer", "frames": 4, "nf": 12, "displayPeriod": 1}}, nbatch=2
    ).start()
    column["In"].feed(data)
    for first in (0, 2, 4):
        column.step()
        np.testing.assert_array_equal(column["In"].activity, STACKS[first : first + 2])


def save_clips(sizes):
    for number, (name, size) in enumerate(sizes.items()):
        Path("clips", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (size, size), number).save(f"clips/{name}.png")
    return {"In": {"type": "ImageLayer", "inputPath": "clips", "frames": 2, "nf": 2}}


def test_no_item_spans_two_folders(build):
    column = build(
        save_clips(dict.fromkeys(["a/1", "a/2", "a/10", "b/1", "c/1", "c/2"], 4)), nbatch=4
    ).start()
    np.testing.assert_allclose(
        column["In"].activity[:, 0, 0] * 255, [[0, 1], [1, 2], [4, 5], [0, 1]], atol=1e-4
    )


@pytest.mark.parametrize(
    ("sizes", "said"), [({"1": 4}, "only 1"), ({"1": 4, "2": 5}, "2.png of the same item")]
)
def test_frames_that_make_no_item(build, sizes, said):
    with pytest.raises(DataError, match=said):
        build(save_clips(sizes)).start()


@pytest.mark.parametrize(("nf", "said"), [(3, "set it to 12"), (20, "at most 4")])
def test_nf_counts_all_frames(build, nf, said):
    with pytest.raises(ModelError, match=said):
        build({"In": LAYER | {"nf": nf}})


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=[pytest.mark.mpi, pytest.mark.slow])])
def test_a_restart_on_any_ranks_shows_the_same(tmp_path, ranks):
    np.save("video.npy", VIDEO)
    layer = LAYER | {"batchMethod": "random", "preprocess": "contrast", "writeStep": 1}
    column = {"nx": 4, "ny": 4, "nbatch": 2, "stopTime": 7, "randomSeed": 1}
    run = ["run", write_model(tmp_path, {"column": column, "layers": {"In": layer}}), "--backend", "numpy"]
    assert petapy(tmp_path, *run, "-o", "whole") == 0
    assert petapy(tmp_path, *run, "-o", "parts", *sets(column__stopTime=2)) == 0
    if ranks > 1:
        assert petapy_process(tmp_path, *run, "-o", "parts", "-r", "-rows", 2, ranks=2).returncode == 0
    else:
        assert petapy(tmp_path, *run, "-o", "parts", "-r") == 0
    assert len(read_pvp("parts/In.pvp")) == 16
    assert "In.pvp" not in differing(tmp_path / "whole", tmp_path / "parts")


def test_the_filter_comes_before_the_normalisation(build):
    np.save("video.npy", VIDEO)
    layer = LAYER | {"frames": 1, "nf": 3, "preprocess": "highpass", "normalizeLuminanceFlag": True}
    high = highpass(VIDEO[0]).values
    np.testing.assert_allclose(build({"In": layer}).start()["In"].activity[0], high / high.std(), atol=1e-5)


def test_readers_that_take_turns_read_each_frame_once():
    reads = []

    def read(index):
        reads.append(index)
        return plain_picture(np.full((1, 1, 1), index))

    source = stacked(Source(100, read), 3, readers=4)
    for first in (step + 25 * reader for step in range(10) for reader in range(4)):
        assert source.read(first).samples.ravel().tolist() == [first, first + 1, first + 2]
    assert len(reads) == len(set(reads)) == 4 * 12
