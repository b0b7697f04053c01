"""The two layers and the connection of a SparseCoder's column."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from petapy.backends.base import Program
from petapy.connections.hyper import HyPerConn
from petapy.connections.sums import entries_of
from petapy.core.schema import REQUIRED, Flag, Real
from petapy.ir.expressions import load
from petapy.ir.fields import Field, View
from petapy.ir.ops import assign, reduce
from petapy.layers.hyper import HyPerLayer
from petapy.weights.weights import Weights


class CodeLayer(HyPerLayer):
    """The locally competitive algorithm with Nesterov's momentum, which has the same fixed point.

    `leak` is the features' mean squared norm, which is 1 for a learned dictionary.
    """

    VThresh = Real(REQUIRED, "The weight of the code's L1 norm in the energy.", above=0)
    positive = Flag(True, "Allow no negative activity.")

    extra_state: ClassVar = {"plain": 0.0}

    def dynamics(self, s: Any) -> None:
        plain = s.V + s.h * (s.G + s.leak * (s.A - s.V))
        s.V = plain + s.momentum * (plain - s.plain)
        s.plain = plain

    def transfer(self, s: Any) -> None:
        level = self.VThresh * s.inverse_leak
        s.A = (
            np.maximum(s.V - level, 0) if self.positive else s.V - np.minimum(np.maximum(s.V, -level), level)
        )

    def allocate(self) -> None:
        super().allocate()
        self._start_time = 0.0
        self._momentum = self.context.per_step(f"{self.name} momentum", self._momentum_at)
        self._rates = {name: Field(name, (1, 1, 1, 1)).view() for name in ("h", "leak", "inverse_leak")}

    def _momentum_at(self, times: np.ndarray) -> np.ndarray:
        steps = times - self._start_time
        return (steps - 1) / (steps + 2)

    def operands(self, starting: bool) -> dict[str, Any]:
        scalars = {**self._rates, "momentum": self._momentum}
        return {**super().operands(starting), **{name: load(view) for name, view in scalars.items()}}

    def set_rates(self, h: float, leak: float) -> None:
        for view, value in zip(self._rates.values(), (h, leak, 1 / leak), strict=True):
            self.context.write(view, value)

    def reset(self) -> None:
        self._start_time = self.context.time
        for view in (*self.variables.values(), self.published.field.view()):
            self.context.write(view, 0)

    @cached_property
    def _excess(self) -> View:
        return Field(f"{self.name} excess", (self.context.local_batch, 1, 1, 1)).view()

    @cached_property
    def _find_excess(self) -> Program:
        drive, active = load(self.channels[0]), load(self.published.interior(1))
        if_silent = (drive if self.positive else abs(drive)) - self.VThresh
        excess = np.where(active != 0, abs(drive - self.VThresh * np.sign(active)), if_silent)
        return self.context.backend.bind([*self.receive_ops(), reduce("max", self._excess, excess)])

    def distance_from_rest(self) -> np.ndarray:
        """For each image, the steepest slope of the energy along any one neuron, as a fraction of VThresh."""
        # As the next step would see things.
        self._find_excess(self.context.step + 1, 1)
        return self.context.read(self._excess).reshape(-1) / self.VThresh


class ResidualLayer(HyPerLayer):
    """The image less its reconstruction, and 0 where the image is padded."""

    extra_state: ClassVar = {"image": 0.0, "inside": 1.0}

    def equation(self, s: Any) -> None:
        s.A = s.inside * (s.image - s.G)

    @cached_property
    def _update(self) -> Program:
        return self.context.backend.bind([*self.receive_ops(), *self.update_ops(frozenset())])

    def show(self, image: Any, inside: Any) -> None:
        """Take new images, and update from the present code without a step."""
        self.context.write(self.variables["image"], image)
        self.context.write(self.variables["inside"], inside)
        self._update(self.context.step, 1)


class DictionaryConn(HyPerConn):
    """Gives its Hebbian sums on request, and leaves the learning to the caller."""

    @cached_property
    def _sums(self) -> Weights:
        return self.own_weights.companion("sums")

    @cached_property
    def _add_up(self) -> Program:
        ops, total = self.sums.totals
        return self.context.backend.bind([*ops, assign(entries_of(self._sums), total)])

    def hebbian_sums(self) -> np.ndarray:
        """Pre times post, summed over the batch and all positions: (feature, nyp, nxp, nfp)."""
        self._add_up(self.context.step, 1)
        return self.context.read(self._sums.field.view()).reshape(self._sums.shape[1:])
