"""The rule for a dictionary: turn each feature by a set distance, and replace those that are not used."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from petapy.connections.clocks import PLASTIC
from petapy.connections.rules import LearningRule
from petapy.connections.sums import PatchSums
from petapy.connections.weighted import WeightedConnection
from petapy.core.schema import Derived, Integer, Real
from petapy.core.state import StateEntry, small_field
from petapy.ir.expressions import load
from petapy.ir.fields import Field, View, table
from petapy.ir.ops import Op, assign, reduce, trace
from petapy.layers.activity import Window
from petapy.weights.entries import WeightFrame
from petapy.weights.initializers.simple import FileWeight
from petapy.weights.weights import Weights

RATE_FROM_NOISE, RATE_FROM_DICTIONARY = 0.3, 0.05
PATIENCE = 20
# The share of a replaced feature that it keeps, so that two that are cut from one place differ.
_KEPT = 0.1
# Its multiples spread evenly over the interval from 0 to 1.
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def _is_given(connection: Any) -> bool:
    """Whether the features come from earlier learning."""
    from_file = connection.initWeightsFile or isinstance(connection.weightInitType, FileWeight)
    return bool(from_file or connection.initializeFromCheckpointFlag)


class TurningState(NamedTuple):
    """All that the rule remembers. The first is shaped like the features, and the second has a number for each."""

    heading: np.ndarray
    patience: np.ndarray
    updates: int


class _StandInSums(PatchSums):
    """The sums with other values in place of the pre layer's activity."""

    def __init__(self, connection: WeightedConnection, stand_in: View) -> None:
        super().__init__(connection)
        self.stand_in = stand_in

    def _pairs(self) -> Iterator[tuple[int, Window, Window, bool]]:
        for arbor, pre, post, is_sparse in super()._pairs():
            yield arbor, Window(self.stand_in, pre.origin), post, is_sparse


class Turning(LearningRule):
    """For shared weights in one arbor, onto a residual with at least as many positions. Features end with norm 1.

    Only the direction of a feature's Hebbian sum counts, so rare features learn as fast as common ones, and one rate
    suits all data. A feature that stays unused becomes a piece of the residual, which no feature has explained.
    """

    learningRate = Real(
        Derived(
            f"{RATE_FROM_NOISE}, or {RATE_FROM_DICTIONARY} for weights from a file or checkpoint",
            lambda connection: RATE_FROM_DICTIONARY if _is_given(connection) else RATE_FROM_NOISE,
        ),
        "How far a feature of norm 1 moves in an update, at first.",
        at_least=0,
        when=PLASTIC,
    )
    updatesAtFullRate = Real(
        10.0, "The rate is divided by the root of 1 + updates / this.", above=0, when=PLASTIC
    )
    momentum = Real(0.5, "The share of the last direction in the next.", at_least=0, below=1, when=PLASTIC)
    replaceAfter = Integer(
        PATIENCE,
        "Replace a feature that is unused in this many updates in a row, or is random and was never used. 0: never.",
        at_least=0,
        when=PLASTIC,
    )

    @cached_property
    def heading(self) -> Weights:
        return self.owner.own_weights.companion("heading")

    @cached_property
    def updates(self) -> View:
        return Field(f"{self.owner.name} updates", (1, 1, 1, 1), np.float64).view()

    @cached_property
    def patience(self) -> View:
        """For each feature, the updates for which it may yet go unused."""
        first = self.replaceAfter if _is_given(self.owner) else 0
        return Field(f"{self.owner.name} patience", self._each, np.int32, contents=lambda: first).view()

    @property
    def _each(self) -> tuple[int, ...]:
        """The shape of a number for each feature, beside the weights."""
        return 1, 1, self.owner.pre.nf, 1

    def _scratch(self, name: str, shape: tuple[int, ...], dtype: Any) -> View:
        return Field(f"{self.owner.name} {name}", shape, dtype, scratch=True).view()

    def held(self) -> list[Weights]:
        return [self.heading]

    def state(self) -> Iterator[StateEntry]:
        """None of it is borrowed, so the weights may come from the checkpoint of any connection."""
        yield WeightFrame(f"{self.owner.name}_heading", self.heading)
        yield small_field(f"{self.owner.name}_updates", self.context, self.updates)
        yield small_field(f"{self.owner.name}_patience", self.context, self.patience)

    @property
    def progress(self) -> TurningState:
        """For a program that carries learning from one column to another."""
        read = self.context.read
        return TurningState(
            self.heading.data[0].copy(), read(self.patience).ravel(), int(read(self.updates).item())
        )

    @progress.setter
    def progress(self, progress: TurningState) -> None:
        self.heading.data = progress.heading
        self.context.write(self.patience, progress.patience.reshape(self._each))
        self.context.write(self.updates, progress.updates)

    def update_ops(self) -> list[Op]:
        ops: list[Op] = []

        def total(values: Any) -> Any:
            result = self._scratch("total", self._each, np.float64)
            ops.append(reduce("sum", result, values))
            return load(result)

        def unit(values: Any) -> Any:
            length = np.sqrt(total(values**2))
            return values / np.where(length > 0, length, 1)

        owner, weights, heading = self.owner, self.owner.weights.field.view(), self.heading.field.view()
        code = owner.pre.published.window(owner.delays[0], owner.geometry.margin)
        is_dead, teacher = (
            self._scratch("dead", self._each, np.int32),
            self._scratch("teacher", code.view.shape, np.float32),
        )
        sums = self._scratch("Hebbian sums", weights.shape, np.float64)
        features = unit(load(weights).astype(np.float64))
        ops += self._counting_ops(is_dead, is_blank=total(features**2) == 0)
        # The sum of a feature with one active neuron is the piece of the residual under that neuron.
        is_chosen = (load(is_dead.transpose(0, 1, 3, 2)) != 0) & self._one_neuron_each(code)
        summing, by_entry = _StandInSums(owner, teacher).totals
        ops += [assign(teacher, np.where(is_chosen, 1, load(code.view))), *summing]
        ops.append(assign(sums.reshape(*by_entry.shape), by_entry))

        # The part of the sum that would only lengthen the feature is left out.
        across = unit(load(sums) - features * total(load(sums) * features))
        piece = unit(load(sums))

        def turn(s: Any) -> None:
            rate = self.learningRate / np.sqrt(1 + s.updates / self.updatesAtFullRate)
            s.heading = np.where(s.is_dead, 0, self.momentum * s.heading + (1 - self.momentum) * across)
            s.W = np.where(s.is_dead, piece + _KEPT * features, features + rate * s.heading)

        ops.append(trace(turn, W=weights, heading=heading, updates=self.updates, is_dead=load(is_dead) != 0))
        normalized = unit(load(weights).astype(np.float64))
        return [*ops, assign(weights, normalized), assign(self.updates, 1, add=True)]

    def _counting_ops(self, is_dead: View, is_blank: Any) -> list[Op]:
        """An update in which nothing at all is active says nothing against a feature."""
        context, code = self.context, self.owner.pre.published.interior(self.owner.delays[0])
        peaks, peak = (
            self._scratch("peaks", self._each, np.float32),
            self._scratch("peak", (1, 1, 1, 1), np.float32),
        )

        def count(s: Any) -> None:
            waited = np.where(load(peak) > 0, np.maximum(s.patience - 1, 0), s.patience)
            s.patience = np.where(load(peaks) > 0, self.replaceAfter, np.where(is_blank, 0, waited))
            s.is_dead = (s.patience == 0) & (self.replaceAfter > 0)

        return [
            reduce("max", peaks.reshape(1, 1, 1, peaks.size), abs(load(code))),
            *context.combine_ops(peaks, "max", context.ranks.everyone),
            reduce("max", peak, load(peaks)),
            trace(count, patience=self.patience, is_dead=is_dead),
        ]

    def _one_neuron_each(self, code: Window) -> Any:
        """True at one place in the whole batch for each feature: another in each update, and the same on any ranks."""
        whole, (batch, ny, nx, nf) = self.owner.pre.extent.whole, code.view.shape
        draw = (load(self.updates) * nf + load(table("features", np.arange(1.0, nf + 1), 3))) * _GOLDEN_RATIO
        matches: Any = True
        for axis, (first, count) in enumerate(
            zip((self.context.elements[0], *code.origin), (batch, ny, nx), strict=True)
        ):
            draw = (draw - np.floor(draw)) * whole[axis]
            places = table("places", np.arange(first, first + count, dtype=np.int32), axis)
            matches = matches & (load(places) == draw.astype(np.int32))
        return matches
