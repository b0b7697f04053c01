"""A coding problem solved by deliveries and maps alone, which serves every back end and every split.

It is the accelerated LCA in its proximal form: go on in the direction of the last move, step down the slope from
there, and apply the threshold. The residual and the slopes are linear in the code, so those of the point ahead follow
from the last two. An iteration thus takes two deliveries, and tests the very code that it may return.

Each batch element finds its own step, from the curvature that its moves meet. A move that meets too much is taken back.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from petapy.ir.clips import Clips
from petapy.ir.delivery import Deliver
from petapy.ir.expressions import load
from petapy.ir.fields import Field, Shape, View
from petapy.ir.ops import Map, Op, Output, assign, reduce, trace
from petapy.ir.solving import CodingProblem, Repeat

_PASSES_BETWEEN_LOOKS = 8
# The step, times the curvature, is steered towards the first of these. A move above the second is taken back.
_AIM, _LIMIT = 0.5, 2.0
# Faster growth overshoots, and costs the momentum.
_GROWTH = 1.015
# A change of the residual that is below this fraction of the reconstruction may be rounding.
_ROUNDING = 3e-7


class SpaceSplit(NamedTuple):
    """How the ranks that share an image fill a view's margin, and combine a view's values."""

    exchange_ops: Callable[[View, tuple[int, int]], list[Op]]
    combine_ops: Callable[[View, Literal["sum", "max"]], list[Op]]


def descent(problem: CodingProblem, split: SpaceSplit | None = None, clips: Clips | None = None) -> Repeat:
    """With a `split`, the problem's views are this rank's blocks. With `clips`, its elements are parts of those."""
    return Descent(problem, split, clips).repeat()


class _Shared(NamedTuple):
    """This rank's block of something, within a margin of the other ranks' values."""

    whole: View
    inner: View
    margin: tuple[int, int]


class Descent:
    def __init__(self, problem: CodingProblem, split: SpaceSplit | None, clips: Clips | None) -> None:
        self.problem, self.split, self.clips = problem, split, clips
        code, pixels, y, x = problem.code.shape, problem.input.shape, problem.y, problem.x
        reach = (y.overhang, x.overhang) if split else (0, 0)
        cells = (y.cells_beyond, x.cells_beyond) if split else (0, 0)
        self.trial = self._shared("trial", code, cells)
        self.trial_residual = self._shared("trial residual", pixels, reach)
        self.slope, self.residual_ahead = self._field("slope", code), self._field("residual ahead", pixels)
        each = (code[0], 1, 1, 1)
        # Sums of squares: of the trial's move, of what that did to the residual, and of the reconstruction.
        # `backlash` is positive if the move went against the momentum.
        self.sums = {x: self._field(x, each, np.float64) for x in ("move", "bend", "power", "backlash")}
        self.step, self.momentum, self.run, self.worst = (
            self._field(name, each) for name in ("step", "momentum", "run", "worst")
        )
        self.stays = self._field("stays", each, np.int32)

    def _field(self, name: str, shape: Shape, dtype: Any = np.float32, scratch: bool = False) -> View:
        return Field(f"{self.problem.code.field.name} {name}", shape, dtype, scratch=scratch).view()

    def _shared(self, name: str, shape: Shape, margin: tuple[int, int]) -> _Shared:
        (batch, ny, nx, nf), (top, left) = shape, margin
        whole = self._field(name, (batch, ny + 2 * top, nx + 2 * left, nf))
        return _Shared(whole, whole[:, top : top + ny, left : left + nx], margin)

    def _combined(self, view: View, how: Literal["sum", "max"]) -> list[Op]:
        sharing = self.split or self.clips
        return sharing.combine_ops(view, how) if sharing else []

    def _delivery_ops(self, source: _Shared, target: View, backwards: bool) -> list[Op]:
        weights, y, x = self.problem.weights, self.problem.y, self.problem.x
        if backwards:
            weights, y, x = weights.reversed(), y.reversed(), x.reversed()
        y, x = y.shifted(-source.margin[0], 0), x.shifted(-source.margin[1], 0)
        return [
            *(self.split.exchange_ops(source.whole, source.margin) if self.split else []),
            Deliver(
                source=source.whole, target=target, weights=weights, y=y, x=x, expect_sparse=not backwards
            ),
        ]

    def repeat(self) -> Repeat:
        ops = (*self.trying_ops(), *self.judging_ops(), *self.moving_ops(), self.testing_op())
        return Repeat(ops, self.problem.finished, _PASSES_BETWEEN_LOOKS, first=tuple(self.first_ops()))

    def first_ops(self) -> list[Op]:
        """The first step suits one feature of the mean norm."""
        problem, squares = self.problem, self._field("squares", (1, 1, 1, 1), np.float64, scratch=True)
        return [
            reduce("sum", squares, load(problem.weights.field.view()) ** 2),
            assign(self.step, problem.code.shape[3] / np.where(load(squares) > 0, load(squares), 1)),
            assign(self.trial.inner, problem.code),
            assign(problem.residual, np.where(load(problem.finished) != 0, load(problem.residual), 0)),
            *(assign(view, 0) for view in (self.slope, self.residual_ahead, self.run, self.sums["backlash"])),
            assign(self.sums["move"], np.inf),
        ]

    def trying_ops(self) -> list[Op]:
        """Find the trial's residual."""
        problem, bend, power = self.problem, self.sums["bend"], self.sums["power"]
        reconstruction = self._field("reconstruction", problem.input.shape, scratch=True)
        ops = self._delivery_ops(self.trial, reconstruction, backwards=False)
        if self.clips:
            parts, reconstruction = reconstruction, self._field("overlaid", problem.input.shape, scratch=True)
            ops += self.clips.overlaying_ops(parts, reconstruction)
        residual = load(problem.input) - load(reconstruction)
        if problem.mask:
            residual = np.where(load(problem.mask) != 0, residual, 0)
        change = (residual - load(self.residual_ahead)) ** 2
        if self.clips:
            change = change * load(self.clips.shares(problem.input.shape))
        outputs = (
            Output(self.trial_residual.inner, residual),
            *reduce("sum", bend, change).outputs,
            *reduce("sum", power, load(reconstruction) ** 2).outputs,
        )
        return [
            *ops,
            Map(problem.input.shape, outputs),
            *self._combined(bend, "sum"),
            *self._combined(power, "sum"),
        ]

    def judging_ops(self) -> list[Op]:
        """Take the trial or leave it, and choose the next step and momentum."""

        def judge(s: Any) -> None:
            bend = s.bend - _ROUNDING**2 * s.power
            is_measured = (bend > 0) & (s.move > 0) & (s.move < np.inf)
            curvature = np.where(is_measured, bend / s.move, 0)
            is_too_far = s.step * curvature > _LIMIT
            s.stays = (s.finished != 0) | is_too_far
            s.step = np.where(is_measured, np.minimum(_GROWTH * s.step, _AIM / curvature), s.step)
            s.run = np.where(is_too_far | (s.backlash > 0), 1, s.run + 1)
            s.momentum = (s.run - 1) / (s.run + 2)

        state = {"step": self.step, "momentum": self.momentum, "run": self.run, "stays": self.stays}
        residual, ahead = self._taken(self.problem.residual, self.trial_residual.inner)
        outputs = Output(self.problem.residual, residual), Output(self.residual_ahead, ahead)
        return [
            trace(judge, finished=self.problem.finished, **state, **self.sums),
            Map(self.problem.input.shape, outputs),
        ]

    def _taken(self, present: View, trial: View) -> tuple[Any, Any]:
        """Something's next value, and its value at the point ahead."""
        taken = np.where(load(self.stays) != 0, load(present), load(trial))
        return taken, taken + load(self.momentum) * (taken - load(present))

    def moving_ops(self) -> list[Op]:
        """Find the trial's slopes, and make the next trial."""
        problem, move, backlash = self.problem, self.sums["move"], self.sums["backlash"]
        trial_slope = self._field("trial slope", problem.code.shape, scratch=True)
        code, code_ahead = self._taken(problem.code, self.trial.inner)
        slope, slope_ahead = self._taken(self.slope, trial_slope)
        threshold, step = load(problem.threshold), load(self.step)
        potential, level = code_ahead + step * slope_ahead, step * threshold
        trial = potential - np.minimum(
            potential if problem.positive else np.maximum(potential, -level), level
        )
        if_silent = (slope if problem.positive else abs(slope)) - threshold
        violation = np.where(code != 0, abs(slope - np.where(code > 0, threshold, -threshold)), if_silent)
        outputs = (
            Output(problem.code, code),
            Output(self.slope, slope),
            Output(self.trial.inner, trial),
            Output(self.worst, violation, "max"),
            *reduce("sum", move, (trial - code_ahead) ** 2).outputs,
            *reduce("sum", backlash, (code_ahead - trial) * (trial - code)).outputs,
        )
        return [
            *self._delivery_ops(self.trial_residual, trial_slope, backwards=True),
            Map(problem.code.shape, outputs),
            *self._combined(self.worst, "max"),
            *self._combined(move, "sum"),
            *self._combined(backlash, "sum"),
        ]

    def testing_op(self) -> Op:
        problem = self.problem

        def test(s: Any) -> None:
            was_finished, is_finite = s.finished != 0, s.move + s.bend < np.inf
            excess = np.where(is_finite, np.maximum(s.worst, 0) / load(problem.threshold), np.inf)
            s.excess = np.where(was_finished, s.excess, excess)
            s.iterations = np.where(was_finished, s.iterations, s.iterations + 1)
            is_over = (s.iterations >= problem.most_iterations) | ~is_finite
            s.finished = was_finished | is_over | (s.excess <= load(problem.tol))

        results = {"excess": problem.excess, "iterations": problem.iterations, "finished": problem.finished}
        return trace(test, worst=self.worst, **results, **self.sums)
