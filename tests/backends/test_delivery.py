"""Delivery and weight gradients on every back end, over random geometries."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from petapy.ir.expressions import load
from petapy.ir.fields import Field
from petapy.ir.ops import Map, Output, assign
from tests.support.backends import open_backend
from tests.support.deliveries import (
    DENSITIES,
    MANY_FEATURES,
    assert_close,
    field_of,
    random_activity,
    random_deliver,
    random_deliver_patches,
    random_gradient,
    random_patch_gradient,
    result_by_loops,
    result_of,
    values_of,
    way_back,
)

DELIVERIES = [random_deliver, random_deliver_patches]
GRADIENTS = [random_gradient, random_patch_gradient]


def random_ops(make, count, **size):
    """Pairs of a generator and an op. The last op printed is the one that failed."""
    for seed in range(count):
        rng = np.random.default_rng([seed, count])
        op = make(rng, **size)
        print(seed, op.source.shape, op.target.shape, op.y, op.x)
        yield rng, op


def larger_ops(make, count):
    shared = make in (random_deliver, random_gradient)
    return random_ops(make, count, longest=40 if shared else 14, features=MANY_FEATURES[: 9 if shared else 6])


def batch_part(op, part):
    return replace(op, source=op.source[part], target=op.target[part])


@pytest.mark.parametrize("make", DELIVERIES + GRADIENTS)
def test_small_ops_equal_loops_over_synapses(backend_name, make):
    for _, op in random_ops(make, 40):
        assert_close(result_of(op, backend_name), result_by_loops(op))


@pytest.mark.parametrize("make", DELIVERIES + GRADIENTS)
def test_larger_ops_equal_the_oracle(backend_name, make):
    for _, op in larger_ops(make, 20):
        oracle = result_by_loops(op) if backend_name == "numpy" else result_of(op, "numpy")
        assert_close(result_of(op, backend_name), oracle)


@pytest.mark.parametrize("make", DELIVERIES)
def test_the_way_back_is_the_adjoint(backend_name, make):
    for rng, op in random_ops(make, 12, longest=16):
        there = replace(op, accumulate=False)
        back = way_back(rng, there)
        products = [
            one.target.select(result_of(one, backend_name).reshape(-1), 0) * values_of(other.source)
            for one, other in [(there, back), (back, there)]
        ]
        size = float(np.abs(products[0]).sum())
        assert products[0].sum(dtype=float) == pytest.approx(products[1].sum(dtype=float), abs=1e-5 * size)


@pytest.mark.parametrize("make", DELIVERIES + GRADIENTS)
def test_threads_do_not_change_the_bits(make):
    for _, op in larger_ops(make, 16):
        alone = result_of(op, "cpu", threads=1)
        for threads in (2, 5):
            np.testing.assert_array_equal(result_of(op, "cpu", threads), alone)


@pytest.mark.parametrize("make", [*DELIVERIES, random_gradient])
def test_splitting_the_batch_does_not_change_the_bits(backend_name, make):
    for _, op in larger_ops(make, 8):
        written = op.writes()[0].field.view()
        if make in GRADIENTS:
            op = replace(op, scale=field_of(np.full((1, 1, 1, 1), 2.0**20)).view())
        results = []
        for parts in ([op], [batch_part(op, np.s_[b : b + 1]) for b in range(op.source.shape[0])][::-1]):
            backend = open_backend(backend_name)
            if make in GRADIENTS:
                backend.write(written, 0)
            backend.compile(parts)(0, 1)
            results.append(backend.read(written))
            backend.close()
        np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("batch", [7, 37])
def test_an_element_of_a_large_batch_gets_from_patches_what_it_gets_alone(backend_name, batch):
    for rng, op in random_ops(random_deliver_patches, 6):
        source, target = ((batch, *view.shape[1:]) for view in (op.source, op.target))
        op = replace(op, source=random_activity(rng, source, DENSITIES), target=random_activity(rng, target))
        written = op.target.field.view()
        with closing(open_backend(backend_name)) as backend:
            backend.compile([batch_part(op, np.s_[b : b + 1]) for b in range(batch)])(0, 1)
            alone = backend.read(written)
        np.testing.assert_array_equal(result_of(op, backend_name), alone)
        assert_close(alone, result_by_loops(op))


def test_a_scale_makes_whole_numbers(backend_name):
    for _, op in random_ops(random_gradient, 10):
        before = op.sums.field.contents()
        before[...] = 0
        scaled = result_of(replace(op, scale=field_of(np.full((1, 1, 1, 1), 2.0**30)).view()), backend_name)
        np.testing.assert_array_equal(scaled, np.rint(scaled))
        assert_close(scaled / 2.0**30, result_by_loops(op))


@pytest.mark.parametrize("make", DELIVERIES)
def test_an_epilogue_sees_every_target_once(backend_name, make):
    for _, op in larger_ops(make, 10):
        state = field_of(np.ones(op.target.shape, np.float32)).view()
        total = Field("total", (op.target.shape[0], 1, 1, 1), np.float64).view()
        outputs = (
            Output(state, load(state) + load(op.target)),
            Output(total, abs(load(op.target)).astype(np.float64), "sum"),
        )
        backend = open_backend(backend_name)
        backend.compile([replace(op, epilogue=Map(op.target.shape, outputs))])(0, 1)
        delivered = op.target.select(result_of(op, "numpy").reshape(-1), 0)
        assert_close(backend.read(state), 1 + delivered)
        assert_close(backend.read(total).ravel(), np.abs(delivered).sum((1, 2, 3), dtype=float))
        backend.close()


@pytest.mark.parametrize("make", DELIVERIES)
def test_new_weights_are_used_at_once(backend_name, make):
    for _, op in larger_ops(make, 6):
        op = replace(op, accumulate=False)
        weights = op.weights.field.view()
        backend = open_backend(backend_name)
        deliver_then_double = backend.compile([op, assign(weights, 2 * load(weights))])
        deliver_then_double(0, 1)
        first = backend.read(op.target)
        deliver_then_double(1, 2)
        assert_close(backend.read(op.target), 4 * first)
        backend.write(weights, -values_of(weights))
        deliver_then_double(3, 1)
        assert_close(backend.read(op.target), -first)
        backend.close()
