"""The Weights object, against the geometry written out synapse by synapse."""

import itertools
import tracemalloc

import numpy as np
import pytest

from petapy.errors import DataError
from petapy.io.pvp import write_pvp
from petapy.weights.files import frame_bytes
from petapy.weights.geometry import PatchGeometry
from petapy.weights.transpose import TransposedWeights
from petapy.weights.weights import Weights
from tests.support.models import learning_model
from tests.support.running import checker, open_column


def start(i, pre, post, patch):
    if post > pre:
        fan = post // pre
        return i * fan - (patch - fan) // 2
    cell = pre // post
    return (i - (patch - 1) * cell // 2) // cell


def random_axis(random):
    size, ratio = random.integers(1, 4), random.choice([2, 4])
    relation = random.integers(3)
    if relation == 0:
        return size, size, 2 * random.integers(3) + 1
    return (
        (size * ratio, size, random.integers(1, 4))
        if relation == 1
        else (size, size * ratio, ratio * random.integers(1, 4))
    )


def random_weights(seed, shared):
    random = np.random.default_rng(seed)
    (pre_y, post_y, nyp), (pre_x, post_x, nxp) = (map(int, random_axis(random)) for _ in range(2))
    geometry = PatchGeometry((pre_y, pre_x, 2), (post_y, post_x, 3), nxp=nxp, nyp=nyp)
    geometry.grow_halos(pre=tuple(random.integers(3, size=2)))
    weights = Weights(geometry, num_arbors=2, shared=shared)
    with weights.edit(1.0) as data:
        data[...] = random.standard_normal(data.shape)
    return weights


def patches_of(geometry):
    """Each patch index, with its neuron and the post row and column of each of its entries."""
    (ny, nx, nf), (hy, hx) = geometry.pre_shape, geometry.pre_halo
    for index, (y, x, f) in enumerate(itertools.product(range(-hy, ny + hy), range(-hx, nx + hx), range(nf))):
        rows = start(y, ny, geometry.post_shape[0], geometry.nyp) + np.arange(geometry.nyp)
        columns = start(x, nx, geometry.post_shape[1], geometry.nxp) + np.arange(geometry.nxp)
        inside = [
            np.flatnonzero((x >= 0) & (x < n))
            for x, n in zip((rows, columns), geometry.post_shape, strict=False)
        ]
        yield index, (y, x, f), rows, columns, inside


def matrix(weights):
    """(arbor, pre y, x, f, post y, x, g) between real neurons."""
    geometry = weights.geometry
    dense = np.zeros((weights.num_arbors, *geometry.pre_shape, *geometry.post_shape))
    for index, (y, x, f), rows, columns, inside in patches_of(geometry):
        if 0 <= y < geometry.pre_shape[0] and 0 <= x < geometry.pre_shape[1]:
            for arbor, q, p in itertools.product(range(weights.num_arbors), *inside):
                dense[arbor, y, x, f, rows[q], columns[p]] = weights.data_by_patch_index(arbor, index)[q, p]
    return dense


CASES = pytest.mark.parametrize(("seed", "shared"), list(itertools.product(range(12), [True, False])))


@CASES
def test_patches_and_their_lookup(seed, shared):
    weights = random_weights(seed, shared)
    geometry, used = weights.geometry, []
    cell_y, cell_x = (
        max(1, a // b) for a, b in zip(geometry.pre_shape[:2], geometry.post_shape, strict=False)
    )
    for index, (y, x, f), _, _, (rows, columns) in patches_of(geometry):
        assert weights.data_index(index) == (
            ((y % cell_y) * cell_x + x % cell_x) * 2 + f if shared else index
        )
        patch = weights.patch(index)
        assert (patch.ny, patch.nx) == (len(rows), len(columns))
        if patch.nx and patch.ny:
            assert patch.offset == (rows[0] * geometry.nxp + columns[0]) * 3
        used += list(weights.data_by_patch_index(1, index)[np.ix_(rows, columns)].flat)
    assert weights.num_data_patches == (cell_y * cell_x * 2 if shared else index + 1)
    used = weights.data[1] if shared else np.array(used)
    assert (weights.min(1), weights.max(1)) == (used.min(), used.max())


@CASES
def test_a_transpose_reverses_every_synapse_also_after_two_edits_at_one_time(seed, shared):
    weights = random_weights(seed, shared)
    transposed = TransposedWeights(weights, weights.geometry.transposed())
    for _ in range(2):
        np.testing.assert_array_equal(matrix(transposed), matrix(weights).transpose(0, 4, 5, 6, 1, 2, 3))
        with weights.edit(1.0) as data:
            data += 1


@CASES
@pytest.mark.parametrize("compressed", [False, True])
def test_save_and_load(seed, shared, compressed, tmp_path):
    weights = random_weights(seed, shared)
    weights.save(tmp_path / "w.pvp", compressed=compressed)
    assert (tmp_path / "w.pvp").stat().st_size == frame_bytes(weights, compressed)
    copy = Weights.like(weights)
    assert not copy.data.any()
    copy.load(tmp_path / "w.pvp")
    header, frames = checker.pvpread.read(tmp_path / "w.pvp")
    assert (header["fileType"], frames[0].time, copy.timestamp) == (5 if shared else 3, 1.0, 1.0)
    np.testing.assert_allclose(matrix(copy), matrix(weights), rtol=0, atol=1.01 * frames[0].quantum)


@pytest.mark.parametrize("frame", [1, -2])
def test_a_frame_that_the_file_lacks_is_refused(frame, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    weights = random_weights(0, shared=True)
    weights.save("~/w.pvp")
    assert (tmp_path / "w.pvp").exists()
    with pytest.raises(DataError, match=f"there is no frame {frame}"):
        weights.load("~/w.pvp", frame)


def test_a_file_for_a_layer_of_another_shape_is_refused(tmp_path):
    weights = Weights(PatchGeometry((4, 6, 2), (4, 6, 1), nxp=3, nyp=3), shared=False)
    values = np.ones((1, *weights.shape), np.float32)
    for grid, margin in [((4, 6, 2), (1, 1)), ((6, 8, 2), (0, 0)), ((1, 1, 96), (0, 0))]:
        write_pvp(tmp_path / "w.pvp", values, kind="local weights", grid=grid, margin=margin)
        weights.load(tmp_path / "w.pvp")
        assert weights.data.any()
    write_pvp(tmp_path / "w.pvp", values, kind="local weights", grid=(6, 4, 2), margin=(1, 1))
    with pytest.raises(DataError, match=r"pre layer is 6 x 4 x 2, but .* is for one of 4 x 6 x 2"):
        weights.load(tmp_path / "w.pvp")


def test_data_is_read_only_and_halos_freeze(tmp_path):
    weights = random_weights(0, shared=False)
    with pytest.raises(ValueError, match="read-only"):
        weights.data[0] = 0
    with pytest.raises(ValueError, match="cannot grow"):
        weights.geometry.grow_halos(pre=(9, 9))
    weights.save(tmp_path / "w.pvp")
    with pytest.raises(DataError, match="non-shared patches"):
        random_weights(0, shared=True).load(tmp_path / "w.pvp")


def test_a_file_that_does_not_fit_changes_nothing(tmp_path):
    random_weights(0, shared=False).save(tmp_path / "w.pvp")
    weights = Weights.like(random_weights(0, shared=True))
    with pytest.raises(DataError):
        weights.load(tmp_path / "w.pvp")
    assert (weights.timestamp, weights.revision) == (0, 0)


def test_an_edit_reaches_delivery_and_learning_reaches_data(backend_name, tmp_path):
    with open_column(learning_model(tmp_path), backend_name) as column:
        weights = column["Dictionary"].weights
        assert column["V1ToRecon"].weights is weights
        first = weights.data.copy()
        column.step(7)
        assert weights.timestamp == 6
        assert not np.array_equal(weights.data, first)
        assert column["Recon"].activity.any()
        with weights.edit(column.time) as data:
            data[...] = 0
        column.step(1)
        assert not column["Recon"].activity.any()


@pytest.mark.parametrize("name", ["Dictionary", "ErrorToV1"])
def test_what_was_read_keeps_the_values_of_its_moment(name, backend_name, tmp_path):
    def zero():
        column["Dictionary"].weights.data = 0

    with open_column(learning_model(tmp_path), backend_name) as column:
        weights = column[name].weights
        for change in (lambda: column.step(6), lambda: column.step(6), zero):
            read = [weights.data, weights.data_by_data_index(0, 1), weights.data_by_patch_index(0, 5)]
            copies = [values.copy() for values in read]
            change()
            assert not np.array_equal(weights.data, copies[0])
            for values, copy in zip(read, copies, strict=True):
                np.testing.assert_array_equal(values, copy)


def test_data_follows_an_edit_that_is_under_way():
    weights = random_weights(0, shared=True)
    history = [weights.data]
    with weights.edit() as data:
        for value in (1, 2):
            data[...] = value
            history.append(weights.data)
    assert [np.all(values == number) for number, values in enumerate(history)] == [False, True, True]


def test_only_the_first_reading_of_all_the_data_copies_it():
    weights = Weights(PatchGeometry((32, 32, 4), (32, 32, 8), nxp=3, nyp=3), shared=False)
    size = weights.borrow().nbytes
    tracemalloc.start()
    try:
        weights.data_by_data_index(0, 7), weights.data_by_patch_index(0, 7)
        assert tracemalloc.get_traced_memory()[1] < size / 10
    finally:
        tracemalloc.stop()
    assert np.shares_memory(weights.data, weights.data)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (2, 1), (1, 3), (2, 3)])
def test_patches_of_a_broadcast_layer_are_joined_from_the_tiles_of_ranks(rows, columns, tmp_path):
    whole = np.arange(2 * 2 * 4 * 6 * 3, dtype=np.float32).reshape(2, 2, 4, 6, 3)
    tiles = [tile for band in np.split(whole, rows, 2) for tile in np.split(band, columns, 3)]
    stored = np.concatenate(tiles, 1)[None]
    write_pvp(tmp_path / "w.pvp", stored, kind="local weights", grid=(rows, columns, 2), margin=(0, 0))
    weights = Weights(PatchGeometry((1, 1, 2), (4, 6, 3), nxp=6, nyp=4), num_arbors=2, shared=False)
    weights.load(tmp_path / "w.pvp")
    np.testing.assert_array_equal(weights.data, whole)
    with pytest.raises(DataError, match="the model has"):
        Weights(PatchGeometry((1, 1, 2), (6, 4, 3), nxp=4, nyp=6), shared=False).load(tmp_path / "w.pvp")
