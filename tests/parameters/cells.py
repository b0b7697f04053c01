"""A plugin, and a model with every form, for the tests beside this file."""

import math
from typing import ClassVar

import numpy as np

import petapy
from petapy.plugin import Neuron, Real, exp

SIZE = (4, 6, 2)
OFFSETS = np.arange(48, dtype=np.float32).reshape(SIZE) / 64


class Leaky(Neuron):
    tau = Real(5.0, "The time constant.", above=0)
    current = Real(1.0, "The drive.")
    gain = Real(1.0, "A per V.")
    first = Real(0.0, "Where w starts.")

    extra_state: ClassVar = {"w": "first"}

    def equation(self, s):
        kept = exp(-s.dt / self.tau)
        s.V = kept * s.V + (1 - kept) * self.current
        s.A = self.gain * s.V + s.w + OFFSETS


class Plain(Neuron):
    """Written for plain numbers."""

    tau = Real(5.0, "The time constant.", above=0)
    bias = Real(0.0, "Added to A.")

    def equation(self, s):
        s.V = math.exp(-s.dt / self.tau) * s.V
        s.A = s.V + self.bias if self.bias else s.V


def cells(kind=Leaky, nbatch=2, seed=7, **parameters):
    model = petapy.Model(ny=SIZE[0], nx=SIZE[1], nbatch=nbatch, dt=0.5, randomSeed=seed, stopTime=6)
    model.add(kind, "N", nf=SIZE[2], **{"valueV": 1, **parameters})
    return model


def learner(kind=petapy.HyPerConn, post_phase=0, **parameters):
    model = petapy.Model(nx=4, ny=4, nbatch=2, randomSeed=7)
    model.add(petapy.ConstantLayer, "Pre", valueV=1)
    model.add(petapy.ConstantLayer, "Post", valueV=2, phase=post_phase)
    wiring = {"nxp": 1, "nyp": 1, "weightInitType": "UniformWeight", "normalizeMethod": "none"}
    wiring = {"probability": 0.5, "weight": 0} if kind is petapy.SparseConn else wiring
    model.add(kind, "PreToPost", channelCode=-1, **{**wiring, **parameters})
    return model
