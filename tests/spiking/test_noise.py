import numpy as np
import pytest

from petapy.core.random import Generators, Streams, uniform
from petapy.ir.fields import Field
from petapy.ir.ops import trace
from petapy.ir.taus import next_word
from petapy.layers.spiking.noise import draw_events
from tests.support.backends import open_backend


@pytest.mark.parametrize("chances", [(0, 0, 0), (0.2, 0.05, 0.05), (0.5, 0.7, 0.6), (0, 1, 0.5), (1, 1, 1)])
def test_events_use_the_numbers_that_drawing_one_by_one_uses(backend_name, chances):
    shape = (1, 1, 1, 1003)
    seeds = np.arange(1003).reshape(shape) + 10**7
    state = Streams("noise", shape, lambda: seeds).operands
    sizes = {name: Field(name, shape, np.uint32).view() for name in "abc"}

    def equation(s):
        s.a, s.b, s.c = draw_events(s, chances)

    backend, plain = open_backend(backend_name), Generators(seeds)
    run = backend.compile([trace(equation, **state, **sizes)])
    for step in range(8):
        run(step, 1)
        for chance, size in zip(chances, sizes.values(), strict=True):
            happens = uniform(plain) < np.float64(chance)
            np.testing.assert_array_equal(backend.read(size), next_word(plain, happens) * happens)
        for name, word in state.items():
            np.testing.assert_array_equal(backend.read(word), getattr(plain, name))
    backend.close()
