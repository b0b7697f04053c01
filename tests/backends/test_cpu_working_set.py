"""The CPU's coordinate descent, against the conditions of optimality in float64 and against the accelerated LCA."""

import math
import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from petapy.backends.cpu import CpuBackend, working_set
from petapy.backends.cpu.delivery import direct, winograd
from petapy.gpu_check.samples import holding
from petapy.ir.delivery import TapAxis
from petapy.ir.descent import descent
from petapy.ir.fields import Field
from petapy.ir.solving import CodingProblem, SolveCode
from tests.support.deliveries import random_activity, random_filter, values_of
from tests.support.running import open_column, write_model
from tests.support.sheets import layer, link, model


class Found(NamedTuple):
    code: np.ndarray
    residual: np.ndarray
    excess: np.ndarray
    iterations: np.ndarray
    was_handed_over: np.ndarray


@pytest.fixture
def never_too_dense(monkeypatch):
    monkeypatch.setattr(working_set, "_DEAREST_SWEEP", 1e6)


def number(value):
    return holding("number", np.full((1, 1, 1, 1), value, np.float32))


def with_input(problem, images, mask=None):
    """The same problem for other images, with results of its own."""
    each = (len(images), 1, 1, 1)
    return replace(
        problem,
        input=holding("input", np.ascontiguousarray(images, np.float32)),
        mask=None if mask is None else holding("mask", np.ascontiguousarray(mask, np.float32)),
        code=Field("code", (len(images), *problem.code.shape[1:])).view(),
        residual=Field("residual", images.shape).view(),
        excess=Field("excess", each).view(),
        iterations=Field("iterations", each, np.int32).view(),
        finished=Field("finished", each, np.int32).view(),
    )


def coding_problem(rng, sites, features, channels, y, x, level=1.5, tol=0.01, positive=False, batch=2):
    """On noise, where about `level` deviations of a neuron's first slope make the threshold. Views have margins."""
    size = [
        max(1, n * axis.source_step + int(rng.integers(-1, 2))) for n, axis in zip(sites, (y, x), strict=True)
    ]
    each = (batch, 1, 1, 1)
    return CodingProblem(
        input=random_activity(rng, (batch, *size, channels)),
        mask=None,
        weights=random_filter(rng, (features, y.taps, x.taps, channels)),
        y=y,
        x=x,
        threshold=number(level * math.sqrt(y.taps * x.taps * channels)),
        tol=number(tol),
        positive=positive,
        most_iterations=2000,
        code=random_activity(rng, (batch, *sites, features)),
        residual=random_activity(rng, (batch, *size, channels)),
        excess=Field("excess", each).view(),
        iterations=Field("iterations", each, np.int32).view(),
        finished=Field("finished", each, np.int32).view(),
    )


def random_problem(seed):
    """Any strides, taps and offsets, on up to several plots each way."""
    rng = np.random.default_rng(seed)
    taps = rng.integers(1, 12, 2).tolist()
    y, x = (TapAxis(int(rng.choice([1, 1, 2, 3, 4])), 1, n, int(rng.integers(-1, n + 1))) for n in taps)
    sites = int(rng.integers(1, 36)), int(rng.integers(1, 50))
    features, channels = int(rng.choice([1, 2, 3, 7, 16, 20, 49])), int(rng.choice([1, 1, 2, 3, 9]))
    problem = coding_problem(rng, sites, features, channels, y, x, positive=bool(seed % 2))
    if seed % 3:
        return problem
    return replace(
        problem, mask=random_activity(rng, (*problem.input.shape[:3], rng.choice([1, channels])), (0.7,))
    )


def centred_problem(**settings):
    axis = TapAxis(2, 1, 8, 3)
    return coding_problem(np.random.default_rng(0), (40, 36), 24, 2, axis, axis, **settings)


def solve(problem, threads=2):
    with closing(CpuBackend(threads)) as backend:
        *own, last = backend.in_place_of(SolveCode(problem, descent(problem)))
        backend.bind(own)(0, 1)
        was_handed_over = backend.read(problem.finished).ravel() == 0
        backend.bind([last])(0, 1)
        code, residual, excess, iterations, finished = map(backend.read, problem.results())
    assert finished.all()
    return Found(code, residual, excess.ravel(), iterations.ravel(), was_handed_over)


def residual_and_slopes(problem, code):
    """In float64, tap by tap."""
    weights = problem.weights.field.contents().ravel()[problem.weights.indices()].astype(float)
    residual, slopes, joins = values_of(problem.input).astype(float), np.zeros(code.shape), []
    for taps in np.ndindex(problem.y.taps, problem.x.taps):
        sites, pixels = [], []
        for axis, tap, count, size in zip(
            (problem.y, problem.x), taps, code.shape[1:], residual.shape[1:], strict=False
        ):
            places = np.arange(count) * axis.source_step - axis.offset + tap
            sites.append(np.flatnonzero((places >= 0) & (places < size)))
            pixels.append(places[sites[-1]])
        joins.append(((slice(None), *np.ix_(*sites)), (slice(None), *np.ix_(*pixels)), weights[:, *taps]))
    for sites, pixels, matrix in joins:
        residual[pixels] -= code[sites] @ matrix
    if problem.mask:
        residual = np.where(values_of(problem.mask) != 0, residual, 0)
    for sites, pixels, matrix in joins:
        slopes[sites] += residual[pixels] @ matrix.T
    return residual, slopes


def assert_is_honest(problem, found):
    """The residual and the excess are those of the code."""
    residual, slopes = residual_and_slopes(problem, found.code)
    np.testing.assert_allclose(found.residual, residual, rtol=0, atol=2e-5)
    assert not found.residual[residual == 0].any()
    slopes /= values_of(problem.threshold)
    if_silent = (slopes if problem.positive else abs(slopes)) - 1
    violations = np.where(found.code != 0, abs(slopes - np.sign(found.code)), if_silent)
    np.testing.assert_allclose(found.excess, violations.max((1, 2, 3), initial=0), rtol=0, atol=1e-4)
    assert found.code.min() >= 0 or not problem.positive


def assert_is_optimal(problem, found):
    assert_is_honest(problem, found)
    assert found.excess.max() <= values_of(problem.tol).item()


@pytest.mark.parametrize("shunned", [direct, winograd])
@pytest.mark.usefixtures("never_too_dense")
@pytest.mark.slow
def test_codes_meet_the_conditions_of_optimality(shunned, monkeypatch):
    blocking = shunned.best_blocking
    monkeypatch.setattr(shunned, "best_blocking", lambda shapes: blocking(shapes)._replace(cycles=1e15))
    for problem in map(random_problem, range(18)):
        found = solve(problem)
        assert_is_optimal(problem, found)
        assert not found.was_handed_over.any()


def test_a_tight_tolerance_is_met_with_nearly_equal_features():
    problem = centred_problem(tol=1e-4, level=2)
    weights, places = problem.weights.field.contents().ravel(), problem.weights.indices()
    weights[places[1::2]] = weights[places[::2]] + 0.02 * weights[places[1::2]]
    weights[places[0]] = 0
    found = solve(problem)
    assert_is_optimal(problem, found)
    assert not found.was_handed_over.any()
    assert not found.code[..., 0].any()


def test_only_the_dense_code_of_a_batch_is_handed_over():
    problem = centred_problem(batch=3, level=2)
    problem = with_input(problem, values_of(problem.input) * np.reshape([1, 20, 0], (3, 1, 1, 1)))
    found = solve(problem)
    assert_is_honest(problem, found)
    assert found.excess.max() <= 0.01
    assert list(found.was_handed_over) == [False, True, False]
    assert not found.code[2].any()


@pytest.mark.usefixtures("never_too_dense")
def test_a_code_that_fills_a_plot_is_handed_over():
    # One site, whose patch sees many more pixels than its own cell holds.
    rng, axis = np.random.default_rng(0), TapAxis(1, 1, 9, 0)
    problem = with_input(
        coding_problem(rng, (1, 1), 60, 1, axis, axis, level=0.2), rng.normal(size=(1, 9, 9, 1))
    )
    found = solve(problem)
    assert_is_optimal(problem, found)
    assert found.was_handed_over.all()


def test_equal_bits_on_any_threads_and_in_any_batch():
    problem = centred_problem(batch=4, level=2)
    images = values_of(problem.input) * np.reshape([1, 0.7, 20, 1.2], (4, 1, 1, 1))
    mask = np.random.default_rng(1).random(images.shape) < 0.9
    together = solve(with_input(problem, images, mask), threads=1)
    assert len(set(together.iterations)) > 2
    for threads, chosen in [
        (2, [0, 1, 2, 3]),
        (3, [0, 1, 2, 3]),
        (2, [3]),
        (3, [0]),
        (3, [3, 1, 0]),
        (1, [2]),
    ]:
        found = solve(with_input(problem, images[chosen], mask[chosen]), threads)
        assert [x.tobytes() for x in found] == [x[chosen].tobytes() for x in together]


def test_the_limit_of_iterations_leaves_an_honest_code():
    problem = replace(centred_problem(level=2, tol=1e-5), most_iterations=3)
    found = solve(problem)
    assert_is_honest(problem, found)
    assert (list(found.iterations), found.code.any()) == ([3, 3], True)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("spoiler", [np.nan, -np.nan, -np.inf, 3e38])
def test_a_number_that_is_not_finite_spoils_neither_its_batch_nor_the_next_solve(spoiler, positive):
    problem = centred_problem(level=2, positive=positive)
    expected, images = solve(problem), values_of(problem.input)
    spoilt = images.copy()
    spoilt[0, 0, :4] = spoiler
    with closing(CpuBackend(2)) as backend:
        step = backend.bind([SolveCode(problem, descent(problem))])
        backend.write(problem.input, spoilt)
        step(0, 1)
        assert list(backend.read(problem.excess).ravel()) == [np.inf, expected.excess[1]]
        backend.write(problem.input, images)
        step(1, 1)
        np.testing.assert_array_equal(backend.read(problem.code), expected.code)


def test_switching_it_off_gives_the_same_code_in_more_iterations(tmp_path):
    code = {"inputLayerName": "Image", "dictionaryName": "Features", "VThresh": 1.0, "tol": 1e-4}
    layers = {
        "Image": layer("ConstantLayer", nf=2, InitVType="UniformRandomV", minV=-1),
        "Code": layer("SparseCodeLayer", phase=1, nf=24, nxScale=0.5, nyScale=0.5, **code),
    }
    features = link("DictionaryConn", "Code", "Image", -1, nyp=8, nxp=8, plasticityFlag=False)
    path = tmp_path / write_model(tmp_path, model(layers, {"Features": features}, ny=48, nx=48))

    def solved(*switched_off):
        with open_column(path, "cpu", switched_off=frozenset(switched_off)) as column:
            column.step(1)
            (solver,) = (x for x in column.model.layers if x.name == "Code")
            return solver.activity, solver.iterations.max()

    (found, rounds), (expected, iterations) = solved(), solved("working set")
    assert expected.max() > 0.3
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3)
    assert 2 * rounds < iterations


@pytest.mark.slow
@pytest.mark.skipif("PETAPY_VECTOR_LANES" in os.environ, reason="this is the run that it starts")
def test_the_vectors_of_avx512():
    test = f"{__file__}::{test_codes_meet_the_conditions_of_optimality.__name__}"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    run = subprocess.run(
        command, env=os.environ | {"PETAPY_VECTOR_LANES": "16"}, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout
