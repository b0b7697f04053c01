"""Stochastic delivery on the CPU makes the oracle's draws, whatever the geometry and the threads."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from petapy.gpu_check.samples import results
from petapy.ir.delivery import TapAxis
from petapy.ir.release import LARGEST_WORD, AddressedWeights, ReleaseBySource, ReleaseByTarget
from petapy.ir.taus import COMPONENTS, skipped
from tests.support.backends import open_backend
from tests.support.deliveries import FEW_FEATURES, assert_close, field_of, random_geometry

KINDS = [ReleaseBySource, ReleaseByTarget]


def random_places(rng, neurons, by_position):
    view = field_of(rng.integers(0, 50, (1, *neurons.shape[1:]))).view()
    return view if by_position else replace(view, strides=(0, 0, 0, 1))


def random_release(rng, kind, shared):
    geometry = random_geometry(rng, 30, FEW_FEATURES[:4], whole_patches=True)
    del geometry["expect_sparse"]
    source, target = geometry["source"], geometry["target"]
    weights = AddressedWeights(
        field_of(rng.standard_normal((1, 1, 1, 200), np.float32)),
        random_places(rng, source, not shared),
        *(rng.integers(0, 50, geometry[axis].taps) for axis in "yx"),
        random_places(rng, target, not shared),
    )
    shape = (1, *(source if kind is ReleaseBySource else target).shape[1:])
    streams = tuple(field_of(rng.integers(16, 2**32, shape, np.uint32)).view() for _ in COMPONENTS)
    if kind is ReleaseBySource:
        for name, length in [("rows", target.shape[1]), ("columns", target.shape[2])]:
            geometry[name] = range(-int(rng.integers(3)), length + int(rng.integers(3)))
    return kind(**geometry, weights=weights, streams=streams, dt=0.7)


def outcome(op, backend_name, threads=1):
    """The target's field, and then the streams."""
    with closing(open_backend(backend_name, threads)) as backend:
        return list(results(backend, [op]).values())


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_draws_equal_the_oracle_on_any_number_of_threads(kind, shared):
    for seed in range(20):
        op = random_release(np.random.default_rng(seed), kind, shared)
        print(seed, op.source.shape, op.target.shape, op.y, op.x)
        found, wanted = outcome(op, "cpu"), outcome(op, "numpy")
        assert_close(found[0], wanted[0])
        np.testing.assert_array_equal(found[1:], wanted[1:])
        np.testing.assert_equal(outcome(op, "cpu", threads=3), found)


def streams_that_draw(word, count):
    """Each component has a period, so one draw less than that leads to the state before."""
    after = {}
    rng = np.random.default_rng(0)
    for name in COMPONENTS:
        after[name] = skipped(name, rng.integers(16, 2**32, 4096, np.uint32), np.ones(4096, int))
    last = after["z1"] ^ after["z2"] ^ np.uint32(word)
    periods = {"z1": 2**31 - 1, "z2": 2**29 - 1, "z3": 2**28 - 1}
    # The lowest bits of a state that has stepped follow from the others.
    chosen = np.argmax(skipped("z3", last, np.full(4096, periods["z3"])) == last)
    after["z3"] = last
    before = (skipped(name, after[name][[chosen]], np.array([periods[name] - 1])) for name in COMPONENTS)
    return tuple(field_of(np.resize(words, (1, 1, count, 1))).view() for words in before)


@pytest.mark.parametrize("kind", KINDS)
def test_the_extreme_words_pass_as_defined(kind):
    chances = np.array([np.nan, -1, 1e-12, 0.5, 1, np.nextafter(np.float32(1), 2), np.inf], np.float32)
    count, axis, zero = len(chances), TapAxis(1, 1, 1, 0), np.zeros(1, int)
    places = replace(field_of(np.zeros((1, 1, count, 1), int)).view(), strides=(0, 0, 0, 1))
    existing = {"rows": range(1), "columns": range(count)} if kind is ReleaseBySource else {}
    for word, passing in [(0, 4 + (kind is ReleaseByTarget)), (LARGEST_WORD - 1, 3), (LARGEST_WORD, 2)]:
        op = kind(
            source=field_of(chances.reshape(places.shape)).view(),
            target=field_of(np.zeros(places.shape, np.float32)).view(),
            y=axis,
            x=axis,
            weights=AddressedWeights(field_of(np.ones((1, 1, 1, 1), np.float32)), places, zero, zero, places),
            streams=streams_that_draw(word, count),
            dt=1.0,
            **existing,
        )
        assert outcome(op, "cpu")[0].ravel().tolist() == [0] * (count - passing) + [1] * passing
