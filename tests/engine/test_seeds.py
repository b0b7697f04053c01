"""What a randomSeed gives: independent trials, and PetaVision's numbers where it has any."""

import math
from typing import ClassVar

import numpy as np
import pytest

import petapy
from petapy.core.random import WORDS, effective_seed
from petapy.modelfile.seeds import LEAST_SEED
from petapy.plugin import LIF, Neuron, uniform
from tests.support.sheets import Taus, assert_close, fixed, layer, link, random_sheet, running


class Varied(Neuron):
    extra_state: ClassVar = {"first": 0, "latest": 0}

    def start(self, s):
        s.first = uniform(s)

    def equation(self, s):
        s.latest = uniform(s)


class VariedLIF(LIF):
    extra_state: ClassVar = {**LIF.extra_state, **Varied.extra_state}
    start = Varied.start

    def equation(self, s):
        super().equation(s)
        s.latest = uniform(s)


def all_that_is_drawn(folder, seed):
    layers = {
        "V": random_sheet(nf=8),
        "Noise": layer("GaussianNoiseLayer", InitVType="ZeroV"),
        "Cells": layer("LIF", noiseAmpE=5, noiseFreqE=1000),
    }
    connections = {
        "Dense": fixed("V", "Noise", -1, nxp=3, nyp=3),
        "Listed": link("SparseConn", "V", "Noise", probability=0.1, weight=0, weightSpread=1),
    }
    with running(folder, layers, connections, randomSeed=seed) as column:
        drawn = [column["V"].V, column["Noise"].activity, column["Dense"].weights.data]
        column.step()
        return [np.array(values) for values in [*drawn, column["Cells"].V, column["Listed"].matrix.data]]


def test_small_seeds_become_seeds_that_petavision_takes_and_never_meet():
    step = effective_seed(1) - effective_seed(0)
    assert math.gcd(step, WORDS - LEAST_SEED) == 1
    seeds = {effective_seed(seed) for seed in [*range(50_000), *range(LEAST_SEED - 50_000, LEAST_SEED)]}
    assert len(seeds) == 100_000
    assert min(seeds) >= LEAST_SEED
    assert max(seeds) < WORDS


@pytest.mark.parametrize("first", [0, 42, 2024, LEAST_SEED - 1000])
@pytest.mark.parametrize(("trials", "room"), [(10, 230_000_000), (100, 21_000_000), (1000, 1_600_000)])
def test_trials_in_a_row_leave_each_other_room_for_their_blocks(first, trials, room):
    seeds = sorted(map(effective_seed, range(first, first + trials)))
    assert np.diff([*seeds, seeds[0] + WORDS - LEAST_SEED]).min() > room


def test_small_seeds_share_no_draw(tmp_path):
    for trials in zip(*(all_that_is_drawn(tmp_path, seed) for seed in range(4)), strict=True):
        values = np.concatenate(trials, axis=None)
        assert len(np.unique(values)) > 0.99 * len(values)


def test_the_first_draws_of_small_seeds_do_not_correlate(tmp_path):
    def first_draws(seed):
        with running(tmp_path, {"V": random_sheet()}, nx=100, ny=100, nbatch=1, randomSeed=seed) as column:
            return np.ravel(column["V"].V)

    assert abs(np.corrcoef([first_draws(seed) for seed in range(11)]) - np.eye(11)).max() < 0.06


@pytest.mark.parametrize("seed", [3, 20_240_131_123])
def test_every_stream_follows_from_the_effective_seed(tmp_path, seed):
    given, effective = (all_that_is_drawn(tmp_path, x) for x in (seed, effective_seed(seed)))
    for one, other in zip(given, effective, strict=True):
        np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize(
    ("given", "used"), [(LEAST_SEED, LEAST_SEED), (20_240_131_123, 3_060_261_939), (WORDS + 7, 7)]
)
def test_a_large_seed_is_only_cut_to_32_bits(tmp_path, given, used):
    with running(tmp_path, {"V": random_sheet(0, 1)}, randomSeed=given) as column:
        assert_close(column["V"].V[0, 0, :, 0], [Taus(used + x).draw() / WORDS for x in range(6)])


@pytest.mark.parametrize("kind", [Varied, VariedLIF])
def test_plugins_draw_independently_from_the_start(kind):
    """Each row is another draw, batch element, layer or seed. Chance gives correlations of about 0.016."""
    rows = []
    for seed in (1234567890, 1234567891):
        model = petapy.Model(nx=1, ny=1, nbatch=2, randomSeed=seed)
        for name in "AB":
            model.add(kind, name, nf=4096)
        with petapy.load(model, backend="numpy") as column:
            column.step()
            rows += [getattr(column[name], state) for name in "AB" for state in Varied.extra_state]
    rows = np.reshape(rows, (-1, 4096))
    assert len(np.unique(rows)) > 0.99 * rows.size
    for lag in range(129):
        correlations = np.corrcoef(rows, np.roll(rows, lag, axis=1))[: len(rows), len(rows) :]
        assert abs(correlations - (lag == 0) * np.eye(len(rows))).max() < 0.08


def test_exchanging_a_neuron_type_leaves_the_other_draws():
    def potentials(kind):
        model = petapy.Model(nx=3, ny=2, randomSeed=5)
        model.add(kind, "Cells")
        model.add(petapy.ConstantLayer, "V", InitVType="UniformRandomV")
        with petapy.load(model, backend="numpy") as column:
            return np.array(column["V"].V)

    np.testing.assert_array_equal(potentials(Varied), potentials(petapy.LIF))


@pytest.mark.parametrize("least", [0, 1])
def test_sparse_fraction_is_compared_in_float32(tmp_path, least):
    """The fraction lies just above a draw, and its float32 just below."""
    stream = Taus(LEAST_SEED)
    draws = np.array([stream.draw() for _ in range(least + 128)][least + 1 :: 2]) / WORDS
    fraction = next(
        draw + 2.0**-40 for draw in draws.tolist() if draw < 0.8 and float(np.float32(draw)) < draw
    )
    layers = {"Pre": layer("ANNLayer"), "Post": layer("ANNLayer", nf=64)}
    weights = fixed(
        "Pre", "Post", nxp=1, nyp=1, wMinInit=1, wMaxInit=2, sparseFraction=fraction, minNNZ=least
    )
    with running(tmp_path, layers, {"Link": weights}, randomSeed=LEAST_SEED) as column:
        assert np.count_nonzero(column["Link"].weights.data) == (draws >= fraction).sum() + 1
