"""The ops that sum pre times post over the whole batch, with the same bits however it is split."""

import math
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any

import numpy as np

from petapy.connections.layout import placed_axes
from petapy.connections.pairing import for_whole_batch
from petapy.connections.weighted import WeightedConnection
from petapy.ir.delivery import Gradient, PatchGradient
from petapy.ir.expressions import load
from petapy.ir.fields import Field, View
from petapy.ir.ops import Op, assign, reduce
from petapy.layers.activity import NO_MARGIN, Window
from petapy.weights.weights import Weights

# Whole numbers add exactly in float64 up to 2^53. One bit is kept for rounding.
_EXACT_BITS = 52


def by_entry(view: View, nyp: int, nxp: int) -> View:
    """Something in the layout of weights, with the post feature alone on the last axis."""
    _, arbors, patches, size = view.shape
    return view.reshape(1, arbors * patches, nyp * nxp, size // (nyp * nxp))


def entries_of(weights: Weights) -> View:
    return by_entry(weights.field.view(), weights.geometry.nyp, weights.geometry.nxp)


class PatchSums:
    """`teachers` are the connection itself and its plastic clones: their layers teach, with its delays."""

    def __init__(self, connection: WeightedConnection) -> None:
        self.connection, self.context = connection, connection.context
        self.teachers = [connection]
        # Non-shared patches belong to the rank with their pre neuron. Otherwise every rank holds all.
        self.is_divided = not connection.shared and connection.pre.extent.is_split

    def add_teacher(self, teacher: WeightedConnection) -> None:
        if teacher not in self.teachers:
            self.teachers.append(teacher)
        teacher.pre.published.require_delay(max(self.connection.delays))
        self.reserve_for(teacher)

    def reserve_for(self, teacher: WeightedConnection) -> None:
        teacher.pre.published.reserve_delay(max(self.connection.delays))
        if self.is_divided:
            teacher.post.published.require_neighbours(self.connection.geometry.transposed().margin)

    def _scratch(self, name: str, shape: tuple[int, ...], dtype: Any = np.float64) -> Field:
        return Field(f"{self.connection.name} {name}", shape, dtype, scratch=True)

    def _pairs(self) -> Iterator[tuple[int, Window, Window, bool]]:
        """Each arbor with a pre and a post activity that teach it, and whether the first is sparse."""
        geometry = self.connection.geometry
        reach = geometry.transposed().margin if self.is_divided else NO_MARGIN
        for teacher in self.teachers:
            post = teacher.post.published.window(0, reach, real_only=True)
            for arbor, delay in enumerate(self.connection.delays):
                yield (
                    arbor,
                    teacher.pre.published.window(delay, geometry.margin),
                    post,
                    teacher.pre.sparseLayer,
                )

    @cached_property
    def totals(self) -> tuple[list[Op], Any]:
        """The ops, and an expression for their sums, shaped by `by_entry`. It is float64 for shared weights."""
        weights, geometry = self.connection.weights, self.connection.geometry
        sums = self._scratch("sums", weights.field.shape)
        total = load(by_entry(sums.view(), geometry.nyp, geometry.nxp))
        if not weights.shared:
            return self._patch_ops(sums), total.astype(np.float32)
        scale = self._scratch("scale", (1, 1, 1, 1)).view()
        ops = [*self._scale_ops(scale), assign(sums.view(), 0)]
        ops += [self._gradient(sums, *pair, scale) for pair in self._pairs()]
        return ops + self._total_ops(sums), total / load(scale)

    @cached_property
    def means(self) -> tuple[list[Op], Any]:
        """The same, but a shared weight gets the mean over its active pre neurons."""
        (ops, total), weights, geometry = self.totals, self.connection.weights, self.connection.geometry
        if not weights.shared:
            return ops, total
        counts = self._scratch("counts", (*weights.field.shape[:3], geometry.nyp * geometry.nxp))
        ops = ops + self._count_ops(counts) + self._total_ops(counts)
        return ops, total / np.maximum(load(by_entry(counts.view(), geometry.nyp, geometry.nxp)), 1)

    def terms(self) -> tuple[list[Op], list[tuple[View, Any]]]:
        """The ops, and each view of the weights with an expression for its sums."""
        ops, total = self.totals
        return ops, [(entries_of(self.connection.weights), total.astype(np.float32))]

    def _scale_ops(self, scale: View) -> list[Op]:
        """Find the largest power of two with which no sum can leave the exact range."""
        pairs = list(self._pairs())
        peaks = self._scratch("peaks", (1, 1, len(pairs), 2), np.float32).view()
        ops: list[Op] = []
        bound: Any = 0.0
        for index, (_, pre, post, _) in enumerate(pairs):
            cells = [peaks[:, :, index : index + 1, side : side + 1] for side in (0, 1)]
            ops += [
                reduce("max", cell, abs(load(x.view))) for cell, x in zip(cells, (pre, post), strict=True)
            ]
            bound = bound + load(cells[0]).astype(np.float64) * load(cells[1])
        ops += self.context.combine_ops(peaks, "max", self.context.ranks.everyone)
        sites = math.prod(self.connection.post.extent.whole[:3])
        exponent = np.floor(_EXACT_BITS - np.log(np.where(bound > 0, bound, 1.0) * sites) / math.log(2))
        return [*ops, assign(scale, np.power(2.0, exponent))]

    def _gradient(
        self, sums: Field, arbor: int, pre: Window, post: Window, sparse: bool, scale: View | None
    ) -> Op:
        weights = self.connection.weights
        common: dict[str, Any] = {"source": pre.view, "target": post.view, "expect_sparse": sparse}
        common |= placed_axes(weights.geometry, pre.origin, post.origin)
        if weights.shared:
            return Gradient(sums=weights.filter(arbor, sums), scale=scale, **common)
        return PatchGradient(sums=weights.patches(arbor, *pre, sums), **common)

    def _patch_ops(self, sums: Field) -> list[Op]:
        """Activity is far smaller than weights that are not shared, so each rank sums over the whole batch."""
        context = self.context
        ops: list[Op] = []

        @cache
        def of_whole_batch(window: Window) -> Window:
            if context.ranks.batch.is_alone:
                return window
            return Window(for_whole_batch(self.connection, window.view, ops), window.origin)

        gradients = [
            self._gradient(sums, arbor, of_whole_batch(pre), of_whole_batch(post), sparse, None)
            for arbor, pre, post, sparse in self._pairs()
        ]
        ops += [assign(sums.view(), 0), *gradients]
        if self.is_divided:
            return ops + self.connection.patch_exchange_ops(sums)
        if self.connection.post.extent.is_split:
            return ops + context.combine_ops(sums.view(), "sum", context.ranks.space)
        return ops

    def _count_ops(self, counts: Field) -> list[Op]:
        """An entry's count is the sum that it would get if active pre neurons and all post neurons were 1."""
        ops: list[Op] = [assign(counts.view(), 0)]
        for arbor, pre, post, sparse in self._pairs():
            active = self._scratch("active", pre.view.shape, np.float32).view()
            ones = Field("ones", (*post.view.shape[:3], 1), contents=lambda: 1).view()
            ops.append(assign(active, load(pre.view) != 0))
            ops.append(
                self._gradient(
                    counts, arbor, Window(active, pre.origin), Window(ones, post.origin), sparse, None
                )
            )
        return ops

    def _total_ops(self, sums: Field) -> list[Op]:
        connection, ranks = self.connection, self.context.ranks
        has_own_synapses = connection.pre.extent.is_split or connection.post.extent.is_split
        return self.context.combine_ops(
            sums.view(), "sum", ranks.everyone if has_own_synapses else ranks.batch
        )
