"""A layer that solves for a sparse code within one step, and the layers that show what that code explains."""

import logging
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np

from petapy.core.schedules import Due, Schedule
from petapy.core.schema import INT32_MAX, REQUIRED, Flag, Integer, Real, Reference, unread
from petapy.core.variation import alike_for_all
from petapy.ir.delivery import Deliver, Filter
from petapy.ir.descent import SpaceSplit, descent
from petapy.ir.expressions import load
from petapy.ir.fields import Field, View
from petapy.ir.ops import Op, assign, trace
from petapy.ir.solving import CodingProblem, SolveCode
from petapy.layers.base import Layer, describe_size, mask_for

log = logging.getLogger("petapy")

_ONE_NUMBER = alike_for_all("the solver takes one number for the whole layer")


@runtime_checkable
class HasFilters(Protocol):
    """A connection with weights in patches, as a layer sees it."""

    def weighted_op(self, arbor: int, source: Any, target: Any, accumulate: bool) -> Op: ...


class SparseCodeLayer(Layer):
    """A is the code that minimises |input - reconstruction|^2 / 2 + VThresh * |A|_1, found anew in each update."""

    inputLayerName = Reference(REQUIRED, "The layer to encode.", to="layers")
    dictionaryName = Reference(
        REQUIRED,
        "A connection with shared weights from this layer to one of the input's size.",
        to="connections",
    )
    maskLayerName = Reference("", "The input counts only where this layer is not 0.", to="layers")
    VThresh = Real(
        REQUIRED,
        "The weight of the code's L1 norm. Higher gives a sparser code.",
        above=0,
        varies=_ONE_NUMBER,
    )
    positive = Flag(True, "Allow no negative activity.")
    tol = Real(
        0.05,
        "A code is finished when no neuron's slope is above this fraction of VThresh.",
        above=0,
        varies=_ONE_NUMBER,
    )
    maxIterations = Integer(5000, "The most that one code may take.", at_least=1, at_most=INT32_MAX)
    warnAtLimit = Flag(True, "Warn of the first code that maxIterations cuts short.")
    sparseLayer = Flag(True, "Most activity is zero: write sparse frames.")
    broadcastFlag = unread(False)
    mirrorBCflag = unread(False)

    @property
    def effective_threshold(self) -> Any:
        return self.VThresh

    @cached_property
    def input(self) -> Layer:
        self.refuse_cycle("inputLayerName")
        return self.find("inputLayerName", Layer)

    @cached_property
    def mask(self) -> Layer | None:
        if not self.maskLayerName:
            return None
        self.refuse_cycle("maskLayerName")
        if (mask := mask_for(self, self.input)).broadcastFlag:
            raise self.mistake(f"{mask.name} must not be a broadcast layer", "maskLayerName")
        return mask

    @cached_property
    def dictionary(self) -> Any:
        found: Any = self.find("dictionaryName", HasFilters, "a connection with weights in patches")  # type: ignore[type-abstract]
        if found.pre is not self or found.post.size_text != self.input.size_text:
            raise self.mistake(
                f"{found.name} leads from {found.pre.name} to {found.post.name}, but must lead from {self.name} "
                f"to a layer of the size of {self.input.name}, {self.input.size_text}",
                "dictionaryName",
            )
        if not found.shared or found.arbors != 1 or found.detour or found.pvpatchAccumulateType != "convolve":
            message = f"{found.name} must convolve with plain shared weights, in one arbor"
            raise self.mistake(message, "dictionaryName")
        return found

    def link(self) -> None:
        super().link()
        if self.input.broadcastFlag or np.greater(self.size[:2], self.input.size[:2]).any():
            raise self.mistake(
                f"it is {self.size_text}, but can have no more positions than {self.input.name}, "
                f"{self.input.size_text}, which must not be a broadcast layer",
                "inputLayerName",
            )
        _ = self.mask, self.dictionary

    def allocate(self) -> None:
        super().allocate()
        self._limit_alarm = self.context.alarm(
            f"{self.name} limit", self.extent.local[0], self._met_limit, self.phase
        )

    def _numbers(self, name: str, count: int, dtype: Any = np.float32) -> View:
        return Field(f"{self.name} {name}", (count, 1, 1, 1), dtype).view()

    @cached_property
    def problem(self) -> CodingProblem:
        batch, geometry = self.extent.local[0], self.dictionary.geometry
        weights: Filter = self.dictionary.filters[0]
        return CodingProblem(
            input=self.live_activity(self.input, starting=False).view,
            mask=self.live_activity(self.mask, starting=False).view if self.mask else None,
            weights=weights,
            y=geometry.y.taps,
            x=geometry.x.taps,
            threshold=self._numbers("threshold", 1),
            tol=self._numbers("tol", 1),
            positive=self.positive,
            most_iterations=self.maxIterations,
            code=self.published.interior(0),
            residual=Field(f"{self.name} residual", self.input.extent.local).view(),
            excess=self._numbers("excess", batch),
            iterations=self._numbers("iterations", batch, np.int32),
            finished=self._numbers("finished", batch, np.int32),
        )

    @cached_property
    def _solving_ops(self) -> list[Op]:
        if not self.extent.is_split:
            return [SolveCode(self.problem, descent(self.problem))]
        context = self.context
        split = SpaceSplit(
            context.exchange_ops, lambda x, how: context.combine_ops(x, how, context.ranks.space)
        )
        return [*self.problem.clearing_ops(), descent(self.problem, split)]

    def _settings(self, s: Any) -> None:
        s.threshold, s.tol = self.VThresh, self.tol

    def update_ops(self, due: Due) -> list[Op]:
        problem = self.problem
        return [
            trace(self._settings, threshold=problem.threshold, tol=problem.tol),
            *self._solving_ops,
            self._limit_alarm.watch(load(problem.excess) > load(problem.tol)),
        ]

    def _met_limit(self, time: float, element: int) -> None:
        if self.warnAtLimit and self.context.ranks.space.leads:
            log.warning(
                "%s: %s: the code of batch element %d had not converged at t = %.15g. Raise maxIterations (%d) or "
                "tol, and check that the input is finite. Later cases are not reported",
                *(self.location(), self.subject, self.context.elements[element], time, self.maxIterations),
            )

    # For Python programs: a value for each batch element, from the latest update of this process.

    @property
    def excess(self) -> np.ndarray:
        """The steepest slope of the energy along any one neuron, as a fraction of VThresh."""
        return self.snapshot(self.problem.excess).reshape(-1)

    @property
    def iterations(self) -> np.ndarray:
        return self.snapshot(self.problem.iterations).reshape(-1)


class CodeFollower(Layer, abstract=True):
    """It has the size of a SparseCodeLayer's input, and updates whenever that layer does."""

    originalLayerName = Reference(REQUIRED, "The SparseCodeLayer that this one follows.", to="layers")
    triggerLayerName = unread("")

    @cached_property
    def original(self) -> SparseCodeLayer:
        return self.find("originalLayerName", SparseCodeLayer)

    @cached_property
    def schedule(self) -> Schedule:
        return self.original.schedule

    def link(self) -> None:
        super().link()
        original = self.original
        if (wanted := describe_size(original.input.size, False)) != self.size_text:
            message = f"it is {self.size_text}, but must have the size of {original.input.name}, {wanted}"
            raise self.mistake(message, "originalLayerName")
        if self.phase <= original.phase:
            raise self.mistake(f"phase must be above that of {original.name}, {original.phase}", "phase")


class ResidualLayer(CodeFollower):
    """A is what a SparseCodeLayer leaves unexplained: its input less the reconstruction, and 0 where that is masked."""

    def update_ops(self, due: Due) -> list[Op]:
        return [assign(self.published.interior(0), self.original.problem.residual)]


class ReconstructionLayer(CodeFollower):
    """A is the sum of features that a SparseCodeLayer's code describes, also where the input is masked."""

    def update_ops(self, due: Due) -> list[Op]:
        problem, (top, left) = self.original.problem, self.extent.origin
        code = self.original.published.window(0, self.original.dictionary.geometry.margin)
        y, x = problem.y.shifted(code.origin[0], top), problem.x.shifted(code.origin[1], left)
        target = self.published.interior(0)
        return [
            Deliver(source=code.view, target=target, weights=problem.weights, y=y, x=x, expect_sparse=True)
        ]
