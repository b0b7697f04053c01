"""Lists of spikes, rows of synapses and their delivery, against plain sums."""

import numpy as np
import pytest

from petapy.gpu_check.listed_samples import earlier_spikes, network, projection
from petapy.gpu_check.samples import Samples
from petapy.ir.listed import DeliverListed, ListSpikes, SpikeLists
from petapy.ir.rows import RowSorter
from tests.support.backends import ALL_BACKEND_NAMES, open_backend


@pytest.fixture(params=ALL_BACKEND_NAMES)
def backend(request):
    backend = open_backend(request.param, 2)
    yield backend
    backend.close()


def random_synapses(seed, sources, targets, longest, count):
    rng = np.random.default_rng(seed)
    return (
        rng.integers(sources, size=count),
        np.sort(rng.integers(targets, size=count)),
        rng.standard_normal(count).astype(np.float32),
        rng.integers(longest // 2, longest + 1, size=count),
    )


def rows_of(synapses, sources, longest):
    sorter = RowSorter(sources, longest, expected=0)
    for part in zip(*(np.array_split(values, 3) for values in synapses), strict=True):
        sorter.add(*part)
    return sorter.sorted()


@pytest.mark.parametrize(("longest", "count"), [(0, 50), (5, 0), (70, 3000), (1000, 70_000)])
def test_rows_give_back_their_synapses_in_order(longest, count):
    sources, targets, weights, delays = synapses = random_synapses(0, 40, 60, longest, count)
    rows, order = rows_of(synapses, 40, longest), np.lexsort((targets, delays, sources))
    parts = [rows.row_index.synapses(some) for some in (range(7), range(7, 40))]
    assert [part[0].stop for part in parts] == [(sources < 7).sum(), count]
    np.testing.assert_array_equal(np.concatenate([part[1] for part in parts]), sources[order])
    np.testing.assert_array_equal(
        np.concatenate([part[2] for part in parts]) + rows.delays.start, delays[order]
    )
    np.testing.assert_array_equal(rows.targets, targets[order])
    np.testing.assert_array_equal(rows.weights, weights[order])
    np.testing.assert_array_equal(np.diff(rows.row_index.row_starts()), np.bincount(sources, minlength=40))


@pytest.mark.parametrize("shape", [(1, 1, 1, 4500), (3, 4, 5, 7), (2, 1, 1, 1)])
@pytest.mark.parametrize("active", [0, 0.1, 1])
def test_the_lists_hold_all_that_is_not_zero(backend, shape, active):
    source = Samples().framed("source", shape, active)
    lists = SpikeLists.new("listed", shape[0], np.prod(shape[1:]), 3)
    backend.bind([ListSpikes(source=source, lists=lists)])(4, 1)
    counts, neurons, values = (backend.read(view, 4)[:, 0, 0] for view in lists)
    for element, activity in enumerate(backend.read(source).reshape(shape[0], -1)):
        count = counts[element, 0]
        np.testing.assert_array_equal(neurons[element, :count], np.flatnonzero(activity))
        np.testing.assert_array_equal(values[element, :count], activity[activity != 0])


@pytest.mark.parametrize(("batch", "longest", "step"), [(1, 0, 0), (2, 69, 3), (1, 33, 1000)])
def test_each_synapse_takes_the_spike_of_its_delay(backend, batch, longest, step):
    sources, targets, weights, delays = synapses = random_synapses(1, 150, 80, longest, 9000)
    samples = Samples(0.3)
    spikes, target = (
        earlier_spikes(samples, batch, 150, longest + 1),
        samples.view("target", (batch, 1, 1, 80)),
    )
    op = DeliverListed(projections=(projection(spikes, target, 1, rows_of(synapses, 150, longest)),))
    backend.bind([op])(step, 1)
    for element in range(batch):
        activity = np.zeros((longest + 1, 150))
        for delay in range(longest + 1):
            count, neurons, values = (
                backend.read(view, step)[element, 0, 0] for view in spikes.at(delay + 1)
            )
            activity[delay, neurons[: count[0]]] = values[: count[0]]
        wanted = np.bincount(targets, activity[delays, sources] * weights, 80)
        np.testing.assert_allclose(backend.read(target)[element, 0, 0], wanted, atol=1e-4)


@pytest.mark.parametrize("threads", [1, 2])
def test_the_cpu_adds_in_the_order_of_the_definition(threads):
    op, found = network(Samples(), 3), []
    for backend in (open_backend("numpy", 1), open_backend("cpu", threads)):
        backend.bind([op])(0, 3)
        found.append([backend.read(view).tobytes() for view in op.writes()])
        backend.close()
    assert found[0] == found[1]
