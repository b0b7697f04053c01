import errno
import os
import subprocess
import sys
import time

import h5py
import numpy as np
import pytest

from petapy.errors import DataError
from petapy.io.hdf5 import Hdf5Writer, hdf5_model, hdf5_names, read_hdf5, transactions, writing

SHAPE = (5, 4, 3)


def frame(number):
    values = np.random.default_rng(number).normal(size=SHAPE).astype(np.float32)
    return np.where(values > 0.5, values, 0) * (number % 4 != 0)


def start(path, keep=0):
    writer = Hdf5Writer(path, "the model", resume=keep > 0)
    writer.start("Dense", "dense", SHAPE, keep=keep)
    writer.start("Sparse", "sparse", SHAPE, keep=keep)
    return writer


def add(writer, numbers):
    for number in numbers:
        for name in ("Dense", "Sparse"):
            writer.append(name, number / 2, frame(number))
    writer.flush()


def assert_holds(path, numbers):
    for name in ("Dense", "Sparse"):
        recording = read_hdf5(path, name)
        np.testing.assert_array_equal(recording.times, np.array(numbers) / 2)
        np.testing.assert_array_equal(recording.values, np.reshape([frame(n) for n in numbers], (-1, *SHAPE)))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.h5"


def test_plain_h5py_sees_the_documented_layout(path):
    add(start(path), range(6))
    expected = np.stack([frame(number) for number in range(6)])
    with h5py.File(path) as file:
        assert (file.attrs["format_version"], file.attrs["model"]) == (1, "the model")
        values = file["Dense/values"]
        np.testing.assert_array_equal(values, expected)
        assert [axis.label for axis in values.dims] == ["frame", "y", "x", "feature"]
        assert values.compression == "gzip"
        np.testing.assert_array_equal(values.dims[0][0], np.arange(6) / 2)
        np.testing.assert_array_equal(file["Sparse/data"], expected[expected != 0])
        np.testing.assert_array_equal(file["Sparse/indices"], np.nonzero(expected.reshape(6, -1))[1])
        np.testing.assert_array_equal(np.diff(file["Sparse/indptr"]), (expected != 0).sum(axis=(1, 2, 3)))
    assert (hdf5_names(path), hdf5_model(path)) == (["Dense", "Sparse"], "the model")
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.slow
def test_xarray_opens_every_group_also_after_a_restart(path):
    xarray = pytest.importorskip("xarray")
    add(start(path), range(9))
    writer = start(path, keep=4)
    writer.start("Weights", "shared weights", (1, 2, *SHAPE))
    add(writer, range(4, 6))
    expected = np.stack([frame(number) for number in range(6)])
    with xarray.open_datatree(path, engine="h5netcdf") as run:
        assert run["Dense/values"].dims == ("times", "y", "x", "feature")
        np.testing.assert_array_equal(run["Dense/values"].sel(times=1.5), expected[3])
        np.testing.assert_array_equal(run["Sparse/data"], expected[expected != 0])
        assert dict(run["Sparse"].sizes) == {"times": 6, "bound": 7, "entry": np.count_nonzero(expected)}
        assert run["Weights/values"].dims == ("times", "arbor", "patch", "y", "x", "feature")


def test_a_restart_cuts_back_and_continues(path):
    add(start(path), range(700))
    add(start(path, keep=300), range(1000, 1300))
    assert_holds(path, [*range(300), *range(1000, 1300)])


def test_a_restart_refuses_too_few_frames_and_other_sizes(path):
    add(start(path), range(3))
    with pytest.raises(DataError, match="3 frames of Dense, but the checkpoint counts 4"):
        start(path, keep=4)
    with pytest.raises(DataError, match="another kind or size"):
        Hdf5Writer(path, resume=True).start("Dense", "dense", (1, 1, 1), keep=2)
    assert_holds(path, range(3))


def test_waiting_frames_reach_the_disk_by_themselves(path, monkeypatch):
    monkeypatch.setattr(writing, "MAX_WAITING_SECONDS", 0.01)
    start(path).append("Dense", 1.0, frame(1))
    deadline = time.monotonic() + 30
    while not len(read_hdf5(path, "Dense")) and time.monotonic() < deadline:
        time.sleep(0.01)
    np.testing.assert_array_equal(read_hdf5(path, "Dense").values, [frame(1)])


@pytest.mark.slow
def test_a_failure_at_any_write_leaves_the_old_frames_or_the_new(path, monkeypatch):
    add(start(path), range(150))
    before, write_at = path.read_bytes(), transactions._write_at
    outcomes = []
    for allowed in range(200):
        path.write_bytes(before)
        writer = start(path, keep=150)
        budget = iter(range(allowed))

        def failing(file, place, data, budget=budget):
            if data and next(budget, None) is None:
                write_at(file, place, data[: len(data) // 2 * (place > 0)])
                raise OSError(errno.ENOSPC, "No space left on device")
            write_at(file, place, data)

        with monkeypatch.context() as patch:
            patch.setattr(transactions, "_write_at", failing)
            try:
                add(writer, range(150, 300))
                break
            except DataError as error:
                message = str(error)
        assert "No space left" in message
        outcomes.append(len(read_hdf5(path, "Dense")))
        assert_holds(path, range(outcomes[-1]))
        writer.flush()
        assert_holds(path, range(300))
    assert set(outcomes) == {150, 300}


ENDLESS_WRITER = """
import itertools, pathlib, sys, time
import numpy as np
from petapy.io.hdf5 import Hdf5Writer
keep = int(sys.argv[2])
writer = Hdf5Writer(pathlib.Path(sys.argv[1]), resume=keep > 0)
writer.start("A", "dense", (100, 100, 1), keep=keep)
print(flush=True)
for number in itertools.count(keep):
    writer.append("A", number, np.full((100, 100, 1), number))
    writer.flush()
    time.sleep(0.02 * (number % 8 == 0))
"""


@pytest.mark.process
def test_a_live_file_can_be_read_and_a_killed_one_continued(path):
    def checked_length():
        recording = read_hdf5(path)
        np.testing.assert_array_equal(recording.values[-5:, 7, 7, 0], np.arange(len(recording))[-5:])
        return len(recording)

    keep = 0
    for _ in range(3):
        with subprocess.Popen(
            [sys.executable, "-c", ENDLESS_WRITER, path, str(keep)], stdout=subprocess.PIPE
        ) as process:
            try:
                process.stdout.readline()
                while checked_length() < keep + 30:
                    assert process.poll() is None
            finally:
                process.kill()
        keep = checked_length() - 3
    add_none = Hdf5Writer(path, resume=True)
    add_none.start("A", "dense", (100, 100, 1), keep=keep)
    with h5py.File(path) as file:
        np.testing.assert_array_equal(file["A/values"][:, 0, 0, 0], np.arange(keep))


def test_rewritten_chunks_do_not_pile_up(path):
    writer = start(path)
    for number in range(100):
        add(writer, [number])
    assert path.stat().st_size < 150_000


def test_an_open_recording_sees_what_happens_to_its_file(path):
    add(start(path), range(8))
    recordings = [read_hdf5(path, name) for name in ("Dense", "Sparse")]
    for values in (recording.values for recording in recordings):
        np.testing.assert_array_equal(values[[6, 1]], [frame(6), frame(1)])
    add(start(path, keep=2), [21, 22])
    for values in (recording.values for recording in recordings):
        np.testing.assert_array_equal(values[3], frame(22))
        with pytest.raises(DataError, match=r"frame 6 of .* is no longer in the file"):
            values[6]


@pytest.mark.parametrize("chunks", [None, (70, 2, 2, 1)])
def test_a_plain_data_set_gives_its_frames_in_any_order_and_holds_no_file_open(path, chunks):
    values = np.random.default_rng(0).random((3000, *SHAPE))
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=values, chunks=chunks)
    descriptors, frames = len(os.listdir("/dev/fd")), read_hdf5(path).values
    order = [*range(600), 2999, 5, 1500, *range(2990, 3000)]
    np.testing.assert_array_equal([frames[n] for n in order], values[order])
    np.testing.assert_array_equal(frames, values)
    assert len(os.listdir("/dev/fd")) <= descriptors


@pytest.mark.parametrize("user_block", [0, 512])
@pytest.mark.parametrize("dtype", ["<f4", ">f8", ">i2", "u1", bool])
def test_a_data_set_in_one_piece_reads_as_in_h5py(path, dtype, user_block):
    with h5py.File(path, "w", userblock_size=user_block) as file:
        file.create_dataset("empty", (5, 2, 3), dtype, fillvalue=1)
        file["full"] = np.random.default_rng(0).integers(3, size=(5, 2, 3)).astype(dtype)
        wanted = {name: file[name][:] for name in file}
    for name, frames in wanted.items():
        np.testing.assert_array_equal(read_hdf5(path, name).values[[4, 0, 2]][..., 0], frames[[4, 0, 2]])


def test_other_files_are_refused_by_name(path):
    path.write_bytes(b"not HDF5" * 100)
    with pytest.raises(DataError, match=r"run\.h5: cannot be read as HDF5"):
        read_hdf5(path)
    start(path)
    with pytest.raises(DataError, match=r"name one of them, as in .*run\.h5:Dense"):
        read_hdf5(path)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(DataError, match="needs a newer petapy"):
        read_hdf5(path, "Dense")
