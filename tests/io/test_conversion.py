from pathlib import Path

import h5py
import numpy as np
import pytest

from petapy.errors import DataError
from petapy.io.conversion import convert
from petapy.io.hdf5 import Hdf5Writer, hdf5_names
from petapy.io.pvp import read_pvp, write_pvp

RANDOM = np.random.default_rng(0)
RECORDINGS = {
    "dense": (RANDOM.normal(size=(3, 4, 5, 2)), {}),
    "sparse": (RANDOM.normal(size=(3, 4, 5, 2)).clip(1) - 1, {"kind": "sparse"}),
    "random state": (RANDOM.integers(2**32, size=(3, 2, 2, 1, 4), dtype=np.uint32), {}),
    "shared": (RANDOM.normal(size=(3, 2, 8, 3, 3, 2)), {"grid": (2, 2, 2)}),
    "local": (
        RANDOM.normal(size=(3, 1, 8, 1, 3, 1)),
        {"kind": "local weights", "grid": (2, 2, 1), "margin": (0, 1)},
    ),
}


@pytest.mark.parametrize("route", [("b.h5", "c.npz"), ("b.npz", "c.HDF5")])
@pytest.mark.parametrize("name", RECORDINGS)
def test_a_round_trip_gives_the_same_bytes(tmp_path, name, route):
    values, options = RECORDINGS[name]
    paths = [tmp_path / file for file in ("a.pvp", *route, "d.pvp")]
    write_pvp(paths[0], values, [0.5, 1.5, 9], **options)
    for step in range(3):
        convert(paths[step], paths[step + 1])
    assert paths[3].read_bytes() == paths[0].read_bytes()
    archive = np.load(next(tmp_path.glob("*.npz")))
    np.testing.assert_allclose(archive["values"], values, rtol=1e-6)
    assert archive["times"].tolist() == [0.5, 1.5, 9]


def test_one_recording_is_picked_from_several(tmp_path):
    writer = Hdf5Writer(tmp_path / "run.h5")
    for value, name in enumerate(("V1", "Error")):
        writer.start(name, "dense", (1, 1, 1))
        writer.append(name, 0, np.full((1, 1, 1), value))
    writer.flush()
    with pytest.raises(DataError, match=r"run\.h5:V1"):
        convert(tmp_path / "run.h5", tmp_path / "out.pvp")
    convert(tmp_path / "run.h5", tmp_path / "run.npz")
    convert(tmp_path / "run.npz", tmp_path / "again.h5")
    assert hdf5_names(tmp_path / "again.h5") == ["V1", "Error"]
    convert(tmp_path / "run.npz:Error", tmp_path / "out.pvp")
    assert read_pvp(tmp_path / "out.pvp").values[0].item() == 1


def test_the_suggested_name_of_a_data_set_works(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["test/images"], file["train/images"] = np.ones((2, 3)), np.zeros((4, 3))
    with pytest.raises(DataError, match="name one of them") as refusal:
        convert(tmp_path / "a.h5", tmp_path / "out.pvp")
    convert(Path(str(refusal.value).partition("as in ")[2]), tmp_path / "out.pvp")
    assert len(read_pvp(tmp_path / "out.pvp")) == 2


def test_bare_arrays_become_activity(tmp_path):
    images = np.asfortranarray(RANDOM.integers(255, size=(3, 4, 5), dtype=np.uint8))
    np.save(tmp_path / "a.npy", images)
    np.savez(tmp_path / "a.npz", images)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["train/images"], file["train/labels"] = images, [1, 2, 3]
    for source in ("a.npy", "a.npz", "a.h5"):
        convert(tmp_path / source, tmp_path / "out.pvp")
        np.testing.assert_array_equal(read_pvp(tmp_path / "out.pvp").values[..., 0], images)


@pytest.mark.parametrize("source", ["a.pvp", "a.h5", "a.npz", "a.npy", "a.csv"])
@pytest.mark.parametrize("content", [None, b"", b"nonsense" * 40])
def test_a_bad_source_is_named_and_the_target_survives(tmp_path, source, content):
    if content is not None:
        (tmp_path / source).write_bytes(content)
    (tmp_path / "old.h5").write_text("old")
    with pytest.raises(DataError, match=source):
        convert(tmp_path / source, tmp_path / "old.h5")
    assert (tmp_path / "old.h5").read_text() == "old"
