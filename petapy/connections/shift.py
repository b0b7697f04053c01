"""Shift convolution: each pre feature is displaced, and then goes through 1 x 1 weights."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from petapy.connections.hyper import HyPerConn
from petapy.connections.layout import PatchLayout
from petapy.connections.parts import Has
from petapy.connections.sums import PatchSums
from petapy.connections.weighted import WeightedConnection
from petapy.core.schema import Derived, Integer, NumberList
from petapy.ir.fields import Field, View
from petapy.ir.ops import Op
from petapy.ir.shifting import ShiftAxis, Shifts
from petapy.layers.activity import NO_MARGIN, Window
from petapy.layers.base import Layer
from petapy.layers.neighbours import around
from petapy.weights.geometry import PatchGeometry


@dataclass(frozen=True)
class Shifting:
    """The way of a ShiftConn, of its clones, and with `is_reversed` of its transposes."""

    shifts: Shifts
    is_reversed: bool = False

    def reversed(self) -> "Shifting":
        return replace(self, is_reversed=not self.is_reversed)

    @property
    def reach(self) -> tuple[int, int]:
        """In neurons of the layer that sends."""
        y, x = (-(-axis.reach // axis.stride) if self.is_reversed else axis.reach for axis in self.shifts)
        return y, x

    def link(self, connection: WeightedConnection) -> None:
        if connection.pvpatchAccumulateType != "convolve":
            raise connection.mistake("shifted weights cannot deliver stochastically", "pvpatchAccumulateType")
        if not connection.shared and connection.pre.size[:2] != connection.post.size[:2]:
            raise connection.mistake(
                "between layers of different sizes, shifted weights must be shared", "sharedWeights"
            )
        if not self.is_reversed:
            connection.pre.published.require_neighbours(self.reach)

    def _seen(self, pre: Layer, lag: int, post: Layer) -> tuple[View, Shifts]:
        source, origin = pre.published.window(lag, self.reach, real_only=True)
        return source, self.shifts.placed(origin, post.extent.origin)

    def shifted_copy(self, pre: Layer, lag: int, post: Layer) -> tuple[Op, Window]:
        """The pre layer's features as each post position sees them, and the op that gathers them."""
        source, shifts = self._seen(pre, lag, post)
        copy = Field(f"shifted {pre.name}", (*post.extent.local[:3], pre.nf), scratch=True).view()
        return shifts.copy(source=source, target=copy), Window(copy, post.extent.origin)

    def deliver_ops(self, connection: WeightedConnection, target: View, accumulate: bool) -> list[Op]:
        if self.is_reversed:
            return self._return_ops(connection, target, accumulate)
        pre, post = connection.pre, connection.post
        ops: list[Op] = []
        for arbor in range(connection.arbors):
            adds, lag = accumulate or arbor > 0, connection.lag(arbor)
            if connection.shared:
                source, shifts = self._seen(pre, lag, post)
                ops.append(
                    shifts.deliver(connection.filters[arbor], source=source, target=target, accumulate=adds)
                )
            else:
                gather, copy = self.shifted_copy(pre, lag, post)
                ops += [gather, connection.weighted_op(arbor, copy, Window(target, copy.origin), adds)]
        return ops

    def _return_ops(self, connection: WeightedConnection, target: View, accumulate: bool) -> list[Op]:
        pre, post = connection.pre, connection.post
        sent = Field(f"sent by {connection.name}", (*pre.extent.local[:3], post.nf), scratch=True).view()
        ops = [
            connection.weighted_op(
                arbor, connection.source(arbor), Window(sent, pre.extent.origin), arbor > 0
            )
            for arbor in range(connection.arbors)
        ]
        sharing, (source, origin) = around(pre, sent, self.reach)
        shifts = self.shifts.placed(post.extent.origin, origin)
        return [*ops, *sharing, shifts.send_back(source, target=target, accumulate=accumulate)]


class _ShiftedSums(PatchSums):
    """The weights learn from what they see, which is the shifted activity."""

    connection: "ShiftConn"

    @cached_property
    def _copies(self) -> list[tuple[int, WeightedConnection, Op, Window]]:
        return [
            (arbor, teacher, *self.connection.detour.shifted_copy(teacher.pre, delay, teacher.post))
            for teacher in self.teachers
            for arbor, delay in enumerate(self.connection.delays)
        ]

    def _pairs(self) -> Iterator[tuple[int, Window, Window, bool]]:
        for arbor, teacher, _, copy in self._copies:
            yield arbor, copy, teacher.post.published.window(0, NO_MARGIN), teacher.pre.sparseLayer

    @cached_property
    def totals(self) -> tuple[list[Op], Any]:
        ops, total = super().totals
        return [*(gather for _, _, gather, _ in self._copies), *ops], total


class _ShiftedLayout(PatchLayout):
    nxp = Integer(1, "Must be 1: the shifts give the reach.", at_least=1, at_most=1)
    nyp = Integer(1, "Must be 1.", at_least=1, at_most=1)

    def whole_geometry(self) -> PatchGeometry:
        """That of the weights, whose pre side is the shifted activity at the post layer's positions."""
        pre, post = self.owner.pre, self.owner.post
        return PatchGeometry((*post.size[:2], pre.nf), post.size, 1, 1)


def _in_turn(axis: int) -> Derived:
    def shifts(connection: "ShiftConn") -> tuple[float, ...]:
        window = connection.window
        cells = np.divmod(np.arange(connection.pre.nf) % window**2, window)
        return tuple(map(float, cells[axis] - window // 2))

    return Derived("the window's offsets in turn, in row order", shifts)


class ShiftConn(HyPerConn):
    """A 1 x 1 HyPerConn that reads each pre feature at a displacement of its own.

    Within window // 2 of an edge nothing is displaced. Onto a smaller layer it takes every n-th position.
    """

    layout = Has(_ShiftedLayout)
    window = Integer(3, "No shift may exceed half of it.", at_least=1, at_most=2**12 - 1)
    shiftX = NumberList(_in_turn(1), "For each pre feature, how far to the right it is read.")
    shiftY = NumberList(_in_turn(0), "For each pre feature, how far down it is read.")

    @cached_property
    def detour(self) -> Shifting:
        pre, post = self.pre, self.post
        if (
            pre.size[0] % post.size[0]
            or pre.size[1] % post.size[1]
            or pre.broadcastFlag != post.broadcastFlag
        ):
            raise self.mistake(
                f"{pre.name} is {pre.size_text}, but its nx and ny must be whole multiples of those of "
                f"{post.name}, {post.size_text}, and both or neither must be broadcast layers"
            )
        if self.window > min(pre.size[:2]):
            raise self.mistake(
                f"window is {self.window}, which is larger than {pre.name}, {pre.size_text}", "window"
            )
        y, x = (
            ShiftAxis.over(pre.size[axis], self._shifts(name), self.window, pre.size[axis] // post.size[axis])
            for axis, name in enumerate(["shiftY", "shiftX"])
        )
        return Shifting(Shifts(y, x))

    def _shifts(self, parameter: str) -> tuple[float, ...]:
        shifts, most = getattr(self, parameter), self.window // 2
        if len(shifts) != self.pre.nf:
            message = f"{parameter} has {len(shifts)} values, but {self.pre.name} has {self.pre.nf} features"
            raise self.mistake(message, parameter)
        for shift in shifts:
            if abs(shift) > most or shift != int(shift):
                allowed = f"a window of {self.window} allows whole numbers from {-most} to {most}"
                raise self.mistake(f"{parameter} has {shift:g}, but {allowed}", parameter)
        return shifts

    @cached_property
    def sums(self) -> PatchSums:
        return _ShiftedSums(self)
