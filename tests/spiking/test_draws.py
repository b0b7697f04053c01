"""What a plugin can draw, and exprel."""

import numpy as np
import pytest
from scipy import special, stats

import petapy
from petapy.core import draws
from petapy.plugin import Neuron, Real, exprel, normal, poisson

NEURONS, STEPS = 20_000, 5
MEANS = [0, 0.003, 0.2, 2, 5, 15.9, 16.1, 300, 1e5]


class Drawing(Neuron):
    mean = Real(0, "Of the count.")

    def equation(self, s):
        s.A = poisson(s, self.mean)


class DrawingByState(Drawing):
    def equation(self, s):
        s.A = poisson(s, s.V)


class Wandering(Neuron):
    def equation(self, s):
        s.A = normal(s)


def column_of(kind, backend, nf=NEURONS, **parameters):
    model = petapy.Model(nx=1, ny=1, randomSeed=1)
    model.add(kind, "N", nf=nf, **parameters)
    return petapy.load(model, backend=backend)


def drawn(column):
    frames = []
    for _ in range(STEPS):
        column.step()
        frames.append(column["N"].activity.ravel())
    return np.array(frames)


def assert_poisson(counts, mean):
    if not mean:
        assert not counts.any()
        return
    shares = [1e-4, 1e-3, 0.01, *np.arange(0.05, 1, 0.05), 0.99, 0.999]
    edges = np.array([-1, *np.unique(stats.poisson.ppf(shares, mean)), np.inf])
    wanted = np.diff(stats.poisson.cdf(edges, mean)) * counts.size
    assert stats.chisquare(np.histogram(counts, edges + 0.5)[0], wanted).pvalue > 1e-4
    assert counts.max() <= stats.poisson.isf(1e-9, mean)


def test_counts_are_poisson_for_a_number_that_is_set(backend_name):
    with column_of(Drawing, backend_name) as column:
        for mean in MEANS if backend_name == "numpy" else [2, 300]:
            column.set({"N.mean": mean})
            assert_poisson(drawn(column), mean)


def test_counts_are_poisson_for_a_mean_that_differs_by_neuron(backend_name):
    means = np.tile(MEANS, 4000)
    with column_of(DrawingByState, backend_name, len(means), valueV=means) as column:
        counts = drawn(column)
    for mean in MEANS:
        assert_poisson(counts[:, means == mean], mean)


@pytest.mark.parametrize("mean", [1e-4, 0.2, 2, 16])
def test_the_search_finds_the_far_tail(mean):
    fractions = np.geomspace(2.0**-32, 1, 2000, endpoint=False, dtype=np.float32)
    found = draws._count_by_search(fractions, np.full(1, mean, np.float32))
    misses = abs(found - stats.poisson.isf(fractions.astype(float), mean))
    assert misses[fractions > 1e-3].mean() < 2e-3
    assert misses[fractions > 1e-6].max() <= 1
    assert found.max() <= stats.poisson.isf(2.0**-33, mean)


@pytest.mark.parametrize("mean", [16, 40, 1000])
def test_the_series_for_large_means_misplaces_little_probability(mean):
    shares = (np.arange(10**6) + 0.5) / 10**6
    found = draws._large_count(special.ndtri(shares), mean)
    wanted = np.searchsorted(stats.poisson.cdf(np.arange(3 * mean), mean), shares)
    assert (found != wanted).mean() < 1e-4


def test_normal_numbers(backend_name):
    with column_of(Wandering, backend_name) as column:
        values = drawn(column)
    assert stats.kstest(values.ravel(), "norm").pvalue > 1e-3
    assert (abs(values) > 3).mean() == pytest.approx(2 * stats.norm.sf(3), rel=0.25)
    assert abs(np.corrcoef(values) - np.eye(STEPS)).max() < 0.03


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 5e-7), (np.float64, 1e-15)])
def test_exprel(dtype, tolerance, backend_name):
    points = np.array([0, 1e-30, 1e-7, 0.1, 0.399, 0.401, 1, 30], dtype)
    points = np.concatenate([points, -points])

    class Error(Neuron):
        def equation(self, s):
            s.A = exprel(s.V.astype(dtype) * 0 + points) / special.exprel(points.astype(float)) - 1

    with column_of(Error, backend_name, len(points)) as column:
        column.step()
        assert abs(column["N"].activity).max() < tolerance
    assert [exprel(0), exprel(0.5)] == pytest.approx([1, special.exprel(0.5)], rel=1e-15)
