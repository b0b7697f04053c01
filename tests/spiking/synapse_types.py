"""A plugin whose synapses use all that a rule can."""

from typing import ClassVar

import numpy as np

from petapy.connections.parts import Has
from petapy.connections.rules import CoactivityRule
from petapy.connections.sparse import SparseConn
from petapy.plugin import Decaying, Neuron, Real, Synapse, uniform


class Listener(Neuron):
    """Fires at random with several strengths. V is its input."""

    def equation(self, s):
        draw = uniform(s)
        s.V, s.A = s.G, np.where(draw < 0.3, 1 + draw, 0)


class Everything(Synapse):
    tau = Real(6.0, "Of the tag.")
    rest = Real(0.3, "Of the tag.")
    habit = Real(0.0, "With it, a reward needs the delays.")

    pre_state: ClassVar = {"x": Decaying(4, towards=1, first=0.5), "count": 2}
    post_state: ClassVar = {"y": Decaying("tau")}
    extra_state: ClassVar = {"tag": Decaying("tau", towards="rest"), "last": -1}

    def on_pre(self, s):
        s.x = s.x * 0.7
        s.count += s.spike
        s.sent = s.W * s.x + s.tag * s.y + 0.01 * s.count
        s.tag += 0.1 * s.y * s.spike + 0.01 * (s.t - s.last)
        s.last = s.t
        s.W -= 0.02 * s.y + 0.01 * s.pre.V

    def on_post(self, s):
        s.W += 0.02 * s.x * s.tag + 0.001 * s.count * s.y + 0.01 * s.post.V * s.reward
        s.y += 0.2 * s.spike + 0.1 * np.tanh(s.post.V)

    def on_reward(self, s):
        s.W += 0.05 * s.reward * s.tag * s.y + (self.habit * s.x if self.habit else 0)
        s.tag = s.tag / 2


class Growth(CoactivityRule):
    def change(self, s):
        s.W = 0.9 * s.W + 0.01 * s.pre_post


class Coactive(SparseConn):
    rule = Has(Growth)
