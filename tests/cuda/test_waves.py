"""How launches are arranged and chosen. None of it may change a bit."""

from dataclasses import replace

import numpy as np
import pytest

from petapy.backends.cuda import waves
from petapy.backends.cuda.context import LoweringContext
from petapy.backends.cuda.kernels import listed
from petapy.gpu_check.cases import CASES
from petapy.gpu_check.listed_samples import network
from petapy.gpu_check.samples import Samples, holding, results
from petapy.ir.expressions import load
from petapy.ir.fields import Field
from petapy.ir.listed import DeliverListed
from petapy.ir.ops import assign
from tests.support.backends import THREAD_ORDERS, open_backend

CASE = {case.name: case for case in CASES}


def arranged(ops, *switched_off):
    context = LoweringContext()
    launches = [launch for op in ops for launch in context.lower(op) if launch.copies is None]
    return waves.arranged(launches, switched_off)


def parts_by_wave(ops, *switched_off):
    return [[len(launch.parts) or 1 for launch in wave] for wave in arranged(ops, *switched_off)]


def bits(found):
    return {name: values.tobytes() for name, values in found.items()}


def run(ops, name="cuda-emulated", precision="float32", switched_off=()):
    backend = open_backend(name, precision=precision)
    backend.switched_off.update(switched_off)
    return results(backend, ops)


def test_independent_ops_share_a_launch_or_run_side_by_side():
    ops = CASE["side by side"].ops()
    assert parts_by_wave(ops) == [[1, 1, 2], [1]]
    assert parts_by_wave(ops, "folding") == [[1, 1, 1, 1], [1]]
    assert parts_by_wave(ops, "branches") == [[1], [1], [2], [1]]


@pytest.mark.parametrize("rewrite", ["folding", "branches", "narrow tiles", "dense twin"])
@pytest.mark.parametrize("name", ["side by side", "twins of reconstruction", "strided convolution, fused"])
def test_switching_one_off_changes_no_bit(name, rewrite):
    cases = [CASE[name], replace(CASE[name], switched_off=(rewrite,))]
    on, off = (bits(case.run(open_backend("cuda-emulated"))) for case in cases)
    assert on == off


def test_the_width_of_tiles_changes_no_total_on_tensor_cores_either():
    cases = [CASE["wide tiles, tf32"], replace(CASE["wide tiles, tf32"], switched_off=())]
    assert [case.launches()[-1].blocks for case in cases] == [8, 12]
    wide, narrow = (bits(case.run(open_backend("cuda-emulated", precision="tf32"))) for case in cases)
    assert wide == narrow


@pytest.mark.parametrize("order", THREAD_ORDERS)
@pytest.mark.parametrize("seed", range(3))
def test_random_chains_of_reads_and_writes_keep_their_meaning(order, seed):
    random = np.random.default_rng(seed)
    rings = [holding("ring", random.random((2, 2, 1, 1, 300), np.float32), slots=2) for _ in range(3)]
    views = [ring.field.view(lag)[b : b + 1] for ring in rings for lag in range(2) for b in range(2)]
    ops = [assign(views[a], 0.5 * load(views[b]) + 1) for a, b in random.integers(len(views), size=(12, 2))]
    assert len(arranged(ops)) < len(ops)
    assert bits(results(open_backend(order), ops, 3)) == bits(results(open_backend("numpy"), ops, 3))


def test_a_kernel_takes_no_more_parts_and_arguments_than_fit():
    def maps(count, inputs):
        fields = ([Field("x", (1, 1, 1, 4)).view() for _ in range(1 + inputs)] for _ in range(count))
        return [assign(target, sum(map(load, others), start=load(target))) for target, *others in fields]

    assert parts_by_wave(maps(20, 1)) == [[16, 4]]
    assert parts_by_wave(maps(8, 100)) == [[4, 4]]


def test_each_image_goes_to_the_twin_that_suits_it_whatever_shares_its_batch():
    """On tensor cores the dense twin rounds, which shows who has done the work."""
    (op,) = CASE["twins of reconstruction"].ops()
    (exact,), (chosen,) = (
        run([op], precision="tf32", switched_off=off).values() for off in (["dense twin"], [])
    )
    assert [np.array_equal(exact[0, b], chosen[0, b]) for b in range(2)] == [True, False]
    alone = [replace(op, source=op.source[b : b + 1], target=op.target[b : b + 1]) for b in range(2)]
    assert bits(run(alone, precision="tf32")) == bits(run([op], precision="tf32"))


@pytest.mark.parametrize("order", THREAD_ORDERS)
@pytest.mark.parametrize("synapses_per_tile", [100, 3000, 10**9])
def test_listed_synapses_give_the_hosts_bits_with_any_tiles(order, synapses_per_tile, monkeypatch):
    monkeypatch.setattr(listed, "SYNAPSES_PER_TILE", synapses_per_tile)
    ops = [network(Samples(0.05), 1)]
    assert bits(run(ops, order)) == bits(run(ops, "numpy"))


def test_listed_synapses_take_any_activity_and_weights_for_each_image():
    samples = Samples()
    each = network(samples, 2).projections[0]
    values = each.spikes.values.field.contents()
    values[...] = samples.random.standard_normal(values.shape) * 10.0 ** samples.random.integers(
        -30, 30, values.shape
    )
    values[3, :, 0, 0, 0], values[4, :, 0, 0, 0] = np.inf, np.nan
    weights = samples.view("weights", (2, 1, 1, each.rows.targets.size))

    def delivered(name, weights):
        op = DeliverListed(projections=(each._replace(rows=each.rows._replace(weights=weights)),))
        return run([op], name).popitem()[1][0]

    found = delivered("cuda-emulated", weights)
    assert 0 < np.isfinite(found).mean() < 1
    for b in range(2):
        np.testing.assert_array_equal(found[b], delivered("numpy", weights[b : b + 1])[b])


def test_a_delivery_follows_an_array_that_has_moved():
    gpu, op = open_backend("cuda-emulated"), network(Samples(), 1)
    program, target = gpu.compile([op]), op.projections[2].target
    program(0, 1)
    expected, moved = gpu.read(target), np.zeros(target.shape, np.float32)
    gpu.adopt(target.field, moved)
    program(0, 1)
    np.testing.assert_array_equal(moved, expected)
