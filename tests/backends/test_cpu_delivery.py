"""Each of the CPU's algorithms and tiles, also on shapes for which it would not be chosen."""

import math
import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from petapy.backends.cpu import CpuBackend, lowering
from petapy.backends.cpu.delivery import areas, blocks, direct, events, gradients, winograd
from petapy.backends.cpu.delivery.geometry import Shapes
from petapy.backends.cpu.delivery.tiles import TILES
from petapy.backends.cpu.delivery.toom_cook import OUTPUTS, POINTS, matrices
from petapy.backends.cpu.machine import LANES
from petapy.backends.registry import kernels, select
from petapy.ir.delivery import Deliver, Gradient, TapAxis
from petapy.ir.expressions import load
from petapy.ir.ops import assign
from tests.support.deliveries import (
    MANY_FEATURES,
    assert_close,
    filter_shape,
    random_activity,
    random_deliver,
    random_deliver_patches,
    random_filter,
    random_gradient,
    result_of,
    way_back,
)

ALGORITHMS = ["direct_convolution", "winograd_convolution", "events"]


@pytest.fixture
def force(monkeypatch):
    def forget_plans():
        for plans in (direct.best_blocking, winograd.choice, gradients.product):
            plans.cache_clear()

    def use(algorithm, tile=None):
        for model in ("cycles", "cycles_by_neuron"):
            monkeypatch.setattr(events, model, lambda *_: 1 if algorithm == "events" else 1e15)
        named = [kernel for kernel in kernels("cpu") if kernel.name == algorithm]
        monkeypatch.setattr(
            lowering,
            "select",
            lambda op, name: named[0] if named and type(op) is Deliver else select(op, name),
        )
        for module in (direct, winograd, gradients) if tile else ():
            monkeypatch.setattr(module, "best_tile", lambda *_: tile)
        forget_plans()

    yield use
    forget_plans()


def convolution(size, channels, features, patch, stride=1, densities=(1.0,), batch=1):
    rng = np.random.default_rng(0)
    axis = TapAxis(1, stride, patch, (patch + stride) // 2 - 1)
    geometry = {
        "source": random_activity(rng, (batch, size, size, channels), densities),
        "target": random_activity(rng, (batch, size // stride, size // stride, features)),
        "y": axis,
        "x": axis,
    }
    return Deliver(**geometry, weights=random_filter(rng, filter_shape(geometry)))


def gradient_of(op):
    sums = random_filter(np.random.default_rng(1), op.weights.indices().shape, np.float64)
    return Gradient(source=op.source, target=op.target, y=op.y, x=op.x, sums=sums)


def check(op, tolerance=2e-5):
    print(op.source.shape, op.target.shape, op.y, op.x)
    with closing(CpuBackend(threads=1)) as backend:
        program = backend.compile([op])
        backend._team._scratch[...] = 255  # NaN, where a kernel trusts what it has not written
        program(0, 1)
        assert_close(backend.read(op.writes()[0].field.view()), result_of(op, "numpy"), tolerance)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_takes_any_geometry(force, algorithm):
    force(algorithm)
    rng = np.random.default_rng(1)
    for _ in range(40):
        check(random_deliver(rng, 30, MANY_FEATURES))
    for _ in range(10):
        check(random_gradient(rng, 30, MANY_FEATURES))


@pytest.mark.parametrize("tile", TILES, ids=str)
@pytest.mark.parametrize("algorithm", ALGORITHMS[:2])
def test_each_tile(force, algorithm, tile):
    force(algorithm, tile)
    rng = np.random.default_rng(2)
    for make in [random_deliver] * 4 + [random_gradient]:
        check(make(rng, 16, MANY_FEATURES))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "shape",
    [(6, 130, 300, 3), (8, 300, 260, 4, 2), (100, 2, 5, 7), (64, 1, 1, 21), (8, 3, 400, 8, 8)],
    ids=str,
)
def test_layers_that_are_split_by_features_or_positions(force, algorithm, shape):
    force(algorithm)
    op = convolution(*shape)
    for variant in (op, way_back(np.random.default_rng(3), op), gradient_of(op)):
        check(variant)


@pytest.mark.parametrize("shape", [(67, 1, 1, 7), (45, 2, 1, 5), (51, 1, 2, 9), (70, 1, 1, 6, 2)], ids=str)
def test_gradients_with_few_features_fill_their_vectors_along_x(force, shape):
    force("direct_convolution")
    op = gradient_of(convolution(*shape))
    assert gradients.product(Shapes.of(op)).x.group > 1
    check(op)


@pytest.mark.parametrize("size", [60, 61])
def test_gradients_pair_neighbours_where_the_features_end_in_half_a_vector(force, size):
    force("direct_convolution")
    features = 3 * LANES // 2
    op = gradient_of(convolution(size, features, features, 11))
    assert gradients.product(Shapes.of(op)).x.group == 2
    check(op)


@pytest.mark.parametrize("algorithm", ALGORITHMS[:2])
@pytest.mark.parametrize("shape", [(29, 37, 20, 1), (202, 3, 5, 2, 2), (45, 7, 33, 3, 3)], ids=str)
@pytest.mark.parametrize("offset", [0, 1])
def test_patches_that_do_not_overlap(force, algorithm, shape, offset):
    """The direct kernel reads them in place, except where the offset moves them over the edge."""
    force(algorithm)
    op = convolution(*shape)
    op = replace(op, y=replace(op.y, offset=op.y.offset + offset))
    check(op)
    check(way_back(np.random.default_rng(3), op))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_smallest_tasks(force, monkeypatch, algorithm):
    force(algorithm)
    monkeypatch.setattr(areas, "SHORTEST_TASK_CYCLES", 1e-9)
    monkeypatch.setattr(areas, "FEWEST_TASKS", 1000)
    monkeypatch.setattr(areas, "FEWEST_FEATURES", 4)
    rng = np.random.default_rng(6)
    for _ in range(15):
        check(random_deliver(rng, 120, MANY_FEATURES[:6]))
        check(random_deliver_patches(rng, 25))


@pytest.mark.parametrize("fewest_tasks", [1, 1000])
def test_spikes_added_in_place_keep_to_their_area(force, monkeypatch, fewest_tasks):
    """The margin around a target is NaN, which a stray sum would leave as it is, so it is set to 7."""
    force("events")
    monkeypatch.setattr(areas, "SHORTEST_TASK_CYCLES", 1e-9)
    monkeypatch.setattr(areas, "FEWEST_TASKS", fewest_tasks)
    rng, allowed, in_place = np.random.default_rng(7), events.can_add_in_place, []

    def decide(op, shares):
        in_place.append(allowed(op, shares))
        return in_place[-1]

    for _ in range(25):
        op = replace(random_deliver(rng, 90, (1, 1, 2, 3)), accumulate=False)
        np.nan_to_num(op.target.field.contents(), copy=False, nan=7)
        monkeypatch.setattr(events, "can_add_in_place", lambda *_: False)
        on_canvas = result_of(op, "cpu")
        monkeypatch.setattr(events, "can_add_in_place", decide)
        np.testing.assert_array_equal(result_of(op, "cpu"), on_canvas)
        assert_close(on_canvas, result_of(op, "numpy"))
    assert sum(in_place) >= 5


@pytest.mark.parametrize("algorithm", ALGORITHMS[:2])
@pytest.mark.parametrize("fewest_tasks", [1, 1000])
def test_blocks_stored_in_place_keep_to_their_area(force, monkeypatch, algorithm, fewest_tasks):
    force(algorithm)
    monkeypatch.setattr(areas, "SHORTEST_TASK_CYCLES", 1e-9)
    monkeypatch.setattr(areas, "FEWEST_TASKS", fewest_tasks)
    method = direct if algorithm == "direct_convolution" else winograd
    rng, plan, in_place = np.random.default_rng(8), method.plan, []

    def watched_plan(*arguments):
        dense, packing = plan(*arguments)
        in_place.append(dense.in_place)
        return dense, packing

    monkeypatch.setattr(method, "plan", watched_plan)
    ops = [random_deliver(rng, 70, (1, 2, LANES, 2 * LANES)) for _ in range(30)]
    ops += [convolution(size, 3, 2 * LANES, 3) for size in (24, 45, 48, 96, 250)]
    for op in (replace(op, accumulate=False) for op in ops):
        np.nan_to_num(op.target.field.contents(), copy=False, nan=7)
        monkeypatch.setattr(blocks, "is_only_stored", lambda *_: False)
        received = result_of(op, "cpu")
        monkeypatch.setattr(blocks, "is_only_stored", areas.is_only_stored)
        np.testing.assert_array_equal(result_of(op, "cpu"), received)
        assert_close(received, result_of(op, "numpy"))
    assert sum(in_place) >= 3


def test_patches_of_many_features():
    rng = np.random.default_rng(4)
    for _ in range(6):
        check(random_deliver_patches(rng, 5, (17, 33, 70)))


@pytest.mark.process
@pytest.mark.skipif("PETAPY_VECTOR_LANES" in os.environ, reason="this is the run that it starts")
def test_the_tiles_for_avx512():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    run = subprocess.run(
        command, env=os.environ | {"PETAPY_VECTOR_LANES": "16"}, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout


@pytest.mark.parametrize("taps", POINTS)
def test_winograds_matrices_make_a_correlation(taps):
    rng, matrix = np.random.default_rng(5), matrices(taps)
    weights, inputs = rng.standard_normal(taps), rng.standard_normal(OUTPUTS + taps - 1)
    outputs = matrix["output"] @ (matrix["filter"] @ weights * (matrix["input"] @ inputs))
    np.testing.assert_allclose(outputs, np.correlate(inputs, weights), atol=1e-9)


@pytest.mark.parametrize("taps", POINTS)
@pytest.mark.parametrize("channels", [3, 12, 64, 131])
def test_winograd_rounds_little(force, taps, channels):
    force("winograd_convolution")
    check(convolution(64, channels, 32, 2 * taps, 2), tolerance=5e-6)


def test_long_patches_round_little_in_both_directions(force):
    """The shapes of PetaVision's LCATest, whose bound leaves room for about this much."""
    force("winograd_convolution")
    op = convolution(128, 1, 24, 18, 2)
    for direction in (op, way_back(np.random.default_rng(3), op)):
        check(replace(direction, accumulate=False), tolerance=2.5e-6)


def test_winograd_is_chosen_only_where_it_pays():
    assert select(convolution(32, 3, 128, 8, 2), "cpu").name == "winograd_convolution"
    assert select(convolution(32, 64, 64, 1), "cpu").name == "direct_convolution"
    assert select(convolution(8, 3, 8, 3), "cpu").name == "direct_convolution"


@pytest.mark.parametrize("expect_sparse", [False, True])
def test_a_sparse_source_leaves_exact_zeros_whatever_was_expected(expect_sparse):
    """Winograd's algorithm would not, so this shows that the activity chose the events."""
    op = replace(convolution(64, 8, 32, 3, densities=(0.002,)), expect_sparse=expect_sparse)
    assert select(op, "cpu").name == "winograd_convolution"
    found, wanted = (result_of(op, name) == 0 for name in ("cpu", "numpy"))
    assert wanted.sum() > math.prod(op.target.shape) / 2
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("changed_by", ["the host", "an op"])
def test_weights_that_are_packed_on_demand_are_never_stale(changed_by, monkeypatch):
    op = replace(convolution(64, 8, 32, 3, batch=2), expect_sparse=False)
    weights, random = op.weights.field.view(), np.random.default_rng(0)
    dense = random.standard_normal(op.source.shape)
    last_is_sparse = dense * (random.random(dense.shape) < np.reshape([1, 0.002], (2, 1, 1, 1)))

    def results(least):
        monkeypatch.setattr("petapy.backends.cpu.kernels.delivery.LEAST_PACKED_ON_DEMAND", least)
        with closing(CpuBackend(2)) as backend:
            step = backend.compile([op, *[assign(weights, load(weights) * 2)] * (changed_by == "an op")])
            for source in (dense, last_is_sparse, dense, last_is_sparse, last_is_sparse):
                backend.write(op.source, source)
                step(0, 1)
                yield backend.read(op.target)
                if changed_by == "the host":
                    backend.write(weights, backend.read(weights) * 2)

    on_demand, beforehand = list(results(0)), list(results(math.inf))
    assert (beforehand[-1][1] == 0).mean() > 0.5
    np.testing.assert_array_equal(on_demand, beforehand)
