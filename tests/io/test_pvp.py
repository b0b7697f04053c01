"""The expected bytes are packed here by hand, independently of the encoders."""

import struct
import tracemalloc

import numpy as np
import pytest

from petapy.errors import DataError
from petapy.io import frames as lazy_frames
from petapy.io.pvp import FRAME_COUNT_OFFSET, activity_header, read_pvp, weight_frame, write_pvp

VALUES = np.arange(3 * 2 * 4 * 2, dtype=np.float32).reshape(3, 2, 4, 2)


def header(
    file_type, nx, ny, nf, *, records=1, record=0, data=(4, 3), tiles=(1, 1), bands=1, time=0, weights=()
):
    size = 104 if weights else 80
    fields = (
        size,
        size // 4,
        file_type,
        nx,
        ny,
        nf,
        records,
        record,
        *data,
        *tiles,
        nx,
        ny,
        0,
        0,
        1,
        bands,
        time,
    )
    return struct.pack("<18id3i2fi" if weights else "<18id", *fields, *weights)


def dense_file():
    frames = b"".join(struct.pack("<d", time) + frame.tobytes() for time, frame in enumerate(VALUES))
    return header(4, 4, 2, 2, record=16, bands=3) + frames


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.pvp"


@pytest.fixture
def read(path):
    def read_bytes(data, **options):
        path.write_bytes(data)
        return read_pvp(path, **options)

    return read_bytes


def test_dense(path, read):
    write_pvp(path, iter(VALUES))
    assert path.read_bytes() == dense_file()
    file = read(dense_file())
    assert (file.kind, file.times.tolist(), file.header["nx"]) == ("dense", [0, 1, 2], 4)
    np.testing.assert_array_equal(file.values, VALUES)
    assert struct.unpack_from("<i", activity_header((1, 1, 1), 7), FRAME_COUNT_OFFSET) == (7,)


def test_sparse(path, read):
    data = (
        header(6, 3, 1, 1, data=(8, 3), bands=2)
        + struct.pack("<diIfIf", 4, 2, 0, 5, 2, -1)
        + struct.pack("<di", 6, 0)
    )
    file = read(data)
    assert np.asarray(file.values).reshape(2, 3).tolist() == [[5, 0, -1], [0, 0, 0]]
    write_pvp(path, file.values, file.times, kind=file.kind)
    assert path.read_bytes() == data


@pytest.mark.parametrize(
    "key",
    [
        1,
        -1,
        np.s_[::-2],
        np.s_[1:1],
        [2, 0],
        [True, False, True],
        np.s_[:, 1, 1:],
        np.s_[..., 0],
        np.s_[2, 1, 0, 1],
        None,
        np.s_[None, -1],
        ...,
    ],
)
def test_indexing_is_numpys(read, key):
    np.testing.assert_array_equal(read(dense_file()).values[key], VALUES[key], strict=True)


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_frames_are_the_same_across_blocks_and_gaps(path, monkeypatch, kind):
    monkeypatch.setattr(lazy_frames, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(lazy_frames, "_GAP_BYTES", 200)
    random = np.random.default_rng(1)
    values, times = random.normal(size=(900, 2, 3, 2)).astype("f4").clip(0), random.random(900)
    write_pvp(path, iter(values), times, kind=kind)
    one_by_one = path.read_bytes()
    write_pvp(path, values, times, kind=kind)
    assert path.read_bytes() == one_by_one
    file, picks = read_pvp(path), random.integers(-900, 900, (40, 5))
    for key in [np.s_[:], np.s_[7:850], np.s_[::-3], np.s_[5::11, 1], picks, (picks, 0), times < 0.3, []]:
        np.testing.assert_array_equal(file.values[key], values[key], strict=True)
    np.testing.assert_array_equal(
        file.values[3:70, [0, 1], :, [1, 0]], values[3:70, [0, 1], :, [1, 0]].swapaxes(0, 1)
    )
    np.testing.assert_array_equal(list(file.values), values)
    np.testing.assert_array_equal(file.times, times)
    with pytest.raises(IndexError):
        file.values[[0, 900]]


def test_a_file_that_shrinks_after_opening_names_the_frames_that_are_left(path, read):
    file = read(dense_file())
    path.write_bytes(dense_file()[:-1])
    with pytest.raises(DataError, match="ends too soon; 2 whole frames"):
        file.values[:]


@pytest.mark.parametrize(("shared", "levels"), [(True, [0, 128, 255]), (False, [0, 127, 255])])
def test_compressed_weights(read, shared, levels):
    weights = np.float32([-1, 0, 1]).reshape(1, 1, 1, 3, 1)
    data = weight_frame(2, weights, shared=shared, grid=(1, 1, 1), compressed=True)
    expected = header(5 if shared else 3, 1, 1, 1, data=(1, 1), time=2, weights=(3, 1, 1, -1, 1, 1))
    assert data == expected + struct.pack("<HHI3B", 3, 1, 0, *levels)
    np.testing.assert_allclose(np.ravel(read(data).values), np.array(levels) * 2 / 255 - 1, atol=1e-6)


def test_weights_that_hang_over_the_edge_are_zero_and_not_extremes(read):
    weights = np.float32([9, 2, 3]).reshape(1, 1, 1, 3, 1)
    file = read(
        weight_frame(0, weights, shared=False, grid=(1, 1, 1), in_use=np.array([[[False, True, True]]]))
    )
    assert (np.ravel(file.values).tolist(), file.header["minVal"], file.header["maxVal"]) == ([0, 2, 3], 2, 3)


def test_old_layouts(read):
    single = read(header(1, 2, 1, 1, time=7) + struct.pack("<2f", 1, 2))
    assert (single.times.tolist(), np.ravel(single.values).tolist()) == ([7], [1, 2])
    tiled = read(header(4, 1, 2, 1, tiles=(2, 1)) + struct.pack("<d4f", 0, 1, 2, 3, 4))
    assert tiled.values[0, :, :, 0].tolist() == [[1, 3], [2, 4]]
    binary = read(header(2, 3, 1, 1, data=(4, 2)) + struct.pack("<diI", 0, 1, 2))
    assert np.ravel(binary.values).tolist() == [0, 0, 1]
    integers = read(header(4, 2, 1, 1, data=(4, 2)) + struct.pack("<d2i", 0, -3, 4))
    assert np.ravel(integers.values).tolist() == [-3, 4]
    short_heads = header(5, 1, 1, 1, record=8, bands=2, weights=(1, 1, 1, 0, 0, 1))
    assert read(short_heads + struct.pack("<HHfHHf", 1, 1, 5, 1, 1, 6)).values[0, :, 0, 0, 0, 0].tolist() == [
        5,
        6,
    ]
    assert len(read(b"").values) == 0


@pytest.mark.parametrize("records", [1, 2])
def test_an_old_kernel_of_type_3(read, records):
    head = header(3, 16, 16, 2, records=records, record=3, data=(1, 1), bands=2, weights=(3, 1, 1, 0, 255, 2))
    file = read(head + struct.pack("<HH3BHH3B", 3, 1, 1, 2, 3, 3, 1, 4, 5, 6))
    assert (file.kind, file.values.shape) == ("shared weights", (1, 1, 2, 1, 3, 1))
    np.testing.assert_allclose(np.ravel(file.values), [1, 2, 3, 4, 5, 6], rtol=1e-6)


def test_as_many_arbors_as_features_are_still_arbors(read):
    head = header(3, 1, 1, 2, records=2, record=16, bands=2, weights=(1, 1, 1, 0, 3, 2))
    file = read(head + b"".join(struct.pack("<HHf", 1, 1, value) for value in range(4)))
    assert (file.kind, file.values[0, :, :, 0, 0, 0].tolist()) == ("local weights", [[0, 1], [2, 3]])


def test_a_wrong_frame_count_draws_a_warning(read, caplog):
    assert len(read(dense_file()[:-72])) == 2
    assert "counts 3 frames, but the file holds 2" in caplog.text


def test_a_cut_file_names_the_byte_and_the_whole_frames(read):
    with pytest.raises(DataError, match=r"file\.pvp: at byte 224, .* 2 whole frames"):
        read(dense_file()[:-1])
    np.testing.assert_array_equal(read(dense_file()[:-1], partial=True).values, VALUES[:2])
    assert len(read(dense_file()[:30], partial=True)) == 0


def test_an_index_outside_the_layer_is_refused(read):
    with pytest.raises(DataError, match="at byte 92, frame 0 names neuron 3 of only 3"):
        read(header(2, 3, 1, 1, data=(4, 2)) + struct.pack("<diI", 0, 1, 3)).values[0]


@pytest.mark.parametrize(
    "data",
    [
        header(4, 1000, 1000, 1000) + bytes(16),
        header(6, 2**31 - 1, 2**31 - 1, 1, data=(8, 3)) + bytes(12),
        header(6, 1000, 1000, 1000, data=(8, 3)) + struct.pack("<di", 0, 10**9),
        header(5, 1, 1, 1, weights=(100, 100, 100, 0, 0, 1000)),
        b"\x89PNG" * 50,
    ],
    ids=range(5),
)
def test_a_boastful_header_allocates_nothing(read, data):
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match=r"file\.pvp"):
            read(data)
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (VALUES, {"times": [0, 1]}, "more frames than the 2 times"),
        (VALUES, {"times": range(4)}, "3 frames but 4 times"),
        ([VALUES[0], VALUES[1, :1]], {}, "frame 1 has the shape"),
        (VALUES[0, 0], {}, "a frame of activity is"),
        (VALUES * 1j, {}, "real numbers"),
        (VALUES, {"kind": "thin"}, "kind must be"),
        (np.ones((1, 1, 4, 1, 1, 1)), {"kind": "local weights"}, "need grid"),
        (np.ones((1, 1, 4, 1, 1, 1)), {"grid": (1, 1, 3)}, "3 patches, not 4"),
    ],
)
def test_a_refused_write_leaves_the_old_file(path, values, options, message):
    path.write_text("old")
    with pytest.raises(DataError, match=message):
        write_pvp(path, values, **options)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]
