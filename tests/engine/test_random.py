"""The taus88 generator, against known outputs."""

from contextlib import closing

import numpy as np
import pytest

import petapy
from petapy.backends.cpu.kernels.drawing import CompiledDrawer
from petapy.core.random import Generators, uniform
from petapy.ir.taus import COMPONENTS, coming_words, next_word
from tests.support.backends import open_backend

FIRST_WORDS = {
    1: [802792108, 4084684829, 2342628799, 320516809],
    10000000: [1242876309, 2105031334, 3632182515, 2003810452],
    4294967295: [802833728, 3263768746, 2343084543, 1675992329],
}


def test_the_first_outputs():
    assert Generators(np.array(list(FIRST_WORDS))).words(4).tolist() == list(FIRST_WORDS.values())


@pytest.mark.parametrize(("count", "draws"), [(1, 150), (7, 40), (60, 1)])
def test_many_gaussians_at_once_are_those_of_the_polar_method(count, draws):
    seeds = np.random.default_rng(0).integers(2**32, size=count)
    at_once = Generators(seeds)
    found = np.concatenate([at_once.gaussians(draws), at_once.gaussians(1)], axis=1)
    for seed, values in zip(seeds, found, strict=True):
        plain, wanted = Generators(np.array([seed])), []
        while len(wanted) <= draws:
            x, y = 2 * uniform(plain) - 1, 2 * uniform(plain) - 1
            if (square := x * x + y * y) < 1:
                wanted.extend(x * np.sqrt(-2 * np.log(square) / square))
        np.testing.assert_array_equal(values, wanted)


@pytest.mark.parametrize("count", [3, 1000])
def test_all_ways_of_drawing_give_the_same_bits(count):
    seeds = np.random.default_rng(0).integers(2**32, size=count)
    plain, at_once = Generators(seeds), Generators(seeds)
    coming = {name: coming_words(name, getattr(plain, name), 201) for name in COMPONENTS}
    for draw, words in enumerate(np.concatenate([at_once.words(draws).T for draws in (1, 129, 64, 7)])):
        np.testing.assert_array_equal(next_word(plain), words)
        for name in COMPONENTS:
            np.testing.assert_array_equal(coming[name][draw], getattr(plain, name))


@pytest.mark.parametrize(("count", "draws"), [(1, 5000), (700, 26), (9000, 2)])
def test_the_compiled_loop_gives_the_same_words(count, draws):
    seeds = np.random.default_rng(0).integers(2**32, size=count)
    with closing(open_backend("cpu", threads=2)) as backend:
        plain, compiled = Generators(seeds), Generators(seeds, CompiledDrawer(backend))
        for method in (Generators.gaussians, Generators.words, Generators.gaussians):
            np.testing.assert_array_equal(method(compiled, draws), method(plain, draws))


def test_many_initial_values_are_the_same_on_every_back_end():
    model = petapy.Model(nx=300, ny=300, randomSeed=1)
    model.add(petapy.ANNLayer, "A", nf=6, InitVType="GaussianRandomV")
    with petapy.load(model, backend="numpy") as oracle, petapy.load(model, backend="cpu") as column:
        np.testing.assert_array_equal(column["A"].V, oracle["A"].V)
        assert len(np.unique(column["A"].V[0, :, :, :2].reshape(-1, 2), axis=0)) == 300 * 300
