"""Tiny models made of a few groups, given as dictionaries."""

import numpy as np

from tests.support.running import open_column, write_model

SEED = 1234567890


def model(layers, connections=None, **column):
    column = {"nx": 6, "ny": 4, "nbatch": 2, "stopTime": 4, "randomSeed": SEED, **column}
    return {"column": column, "layers": layers, **({"connections": connections} if connections else {})}


def running(folder, layers, connections=None, backend="numpy", **column):
    return open_column(write_model(folder, model(layers, connections, **column)), backend)


def layer(keyword, **parameters):
    return {"type": keyword, "writeStep": -1, **parameters}


def random_sheet(low=-1, high=1, **parameters):
    return layer("ConstantLayer", InitVType="UniformRandomV", minV=low, maxV=high, **parameters)


def link(keyword, pre, post, channel=0, **parameters):
    return {"type": keyword, "pre": pre, "post": post, "channelCode": channel, **parameters}


def fixed(pre, post, channel=0, **parameters):
    """A HyPerConn that does not learn."""
    defaults = {"weightInitType": "UniformRandomWeight", "normalizeMethod": "none", "writeStep": -1}
    return link("HyPerConn", pre, post, channel, plasticityFlag=False, **defaults | parameters)


def with_margin(name, nxp, nyp):
    """A connection that does nothing but give a layer a margin."""
    return {f"Around{name}": fixed(name, name, -1, nxp=nxp, nyp=nyp, weightInitType="UniformWeight")}


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=2e-6)


class Taus:
    """One taus88 generator in Python's own integers."""

    def __init__(self, seed):
        self.words = [69069**power * seed % 2**32 for power in (1, 2, 3)]
        for _ in range(6):
            self.draw()

    def draw(self):
        shifts = [(1, 12, 13, 19), (3, 4, 2, 25), (4, 17, 3, 11)]
        self.words = [
            (z >> low << low << k) % 2**32 ^ ((z << q) % 2**32 ^ z) >> r
            for z, (low, k, q, r) in zip(self.words, shifts, strict=True)
        ]
        return self.words[0] ^ self.words[1] ^ self.words[2]
