"""A code with a hard threshold. Its energy has many minima, and the LCA's own dynamics choose among them."""

from typing import Any

import numpy as np

from petapy.ir.clips import Clips
from petapy.ir.descent import Descent
from petapy.ir.expressions import load
from petapy.ir.ops import Map, Op, Output, assign
from petapy.ir.solving import CodingProblem, Repeat


def settling(problem: CodingProblem, tau: float, clips: Clips | None) -> Repeat:
    """As `descent` from zeros, but an active neuron is above the threshold, and its violation is its whole slope."""
    return _Settling(problem, tau, clips).repeat()


class _Settling(Descent):
    def __init__(self, problem: CodingProblem, tau: float, clips: Clips | None) -> None:
        super().__init__(problem, None, clips)
        self.rate, self.potential = 1 / tau, self._field("potential", problem.code.shape)

    def first_ops(self) -> list[Op]:
        return [
            assign(x, 0) for x in (self.potential, self.trial.inner, self.residual_ahead, self.sums["move"])
        ]

    def judging_ops(self) -> list[Op]:
        problem, trial = self.problem, self.trial_residual.inner
        return [
            assign(
                problem.residual, np.where(load(problem.finished) != 0, load(problem.residual), load(trial))
            )
        ]

    def moving_ops(self) -> list[Op]:
        problem, threshold = self.problem, load(self.problem.threshold)
        code = np.where(load(problem.finished) != 0, load(problem.code), load(self.trial.inner))
        slope, potential = load(self.slope), load(self.potential)
        potential = potential + self.rate * (slope + code - potential)
        is_active = (potential if problem.positive else abs(potential)) > threshold
        if_silent = (slope if problem.positive else abs(slope)) - threshold
        trial: Any = np.where(is_active, potential, 0)
        outputs = (
            Output(problem.code, code),
            Output(self.potential, potential),
            Output(self.trial.inner, trial),
            Output(self.worst, np.where(code != 0, abs(slope), if_silent), "max"),
        )
        return [
            *self._delivery_ops(self.trial_residual, self.slope, backwards=True),
            Map(problem.code.shape, outputs),
            *self._combined(self.worst, "max"),
        ]
