"""A sparse code by coordinate descent on a working set. Codes that turn out dense go on to the accelerated LCA."""

from dataclasses import dataclass

import numpy as np

from petapy.backends.cpu.stages import Stage
from petapy.backends.cpu.working_set import WorkingSet
from petapy.backends.registry import kernel
from petapy.ir.expressions import load
from petapy.ir.fields import View
from petapy.ir.ops import Op, assign
from petapy.ir.solving import Repeat, SolveCode

# A member's place in the padded residual is an int32.
_MOST_PIXELS = 2**30


@dataclass(frozen=True, eq=False)
class WorkingSetRound(Op):
    """Scan all neurons for those that should change, test each element, and sweep the others' working sets."""

    state: WorkingSet

    def reads(self) -> list[View]:
        problem = self.state.problem
        return [
            *self.writes(),
            self.state.visible,
            problem.input,
            problem.threshold,
            problem.tol,
            problem.weights.field.view(),
        ]

    def writes(self) -> list[View]:
        state = self.state
        return [
            x for x in (state.residual, *state.members, *state.plots, *state.standing) if isinstance(x, View)
        ]


@dataclass(frozen=True, eq=False)
class WriteMembers(Op):
    """Put the working set's values into a code that is all zeros."""

    state: WorkingSet

    def reads(self) -> list[View]:
        return [self.state.plots.counts, *self.state.members, *self.writes()]

    def writes(self) -> list[View]:
        return [self.state.problem.code]


@kernel(WorkingSetRound, "cpu")
def working_set_round(op: WorkingSetRound) -> list[Stage]:
    return op.state.round_stages()


@kernel(WriteMembers, "cpu")
def write_members(op: WriteMembers) -> list[Stage]:
    return [op.state.writing_stage()]


@kernel(SolveCode, "cpu", accepts=lambda op: np.prod(op.problem.input.shape[1:]) < _MOST_PIXELS)
def working_set(op: SolveCode) -> list[Op]:
    problem, state = op.problem, WorkingSet(op.problem)
    residual, visible = state.pixels_of(state.residual), state.pixels_of(state.visible)
    # The margins are cleared too, since numbers that were not finite may have reached them.
    cleared = (
        state.residual,
        state.standing.stopped,
        state.plots.counts,
        state.plots.scanned,
        state.plots.moved,
    )
    return [
        *problem.clearing_ops(),
        *(assign(view, 0) for view in cleared),
        assign(visible, load(problem.mask) != 0 if problem.mask else 1),
        Repeat((WorkingSetRound(state),), state.standing.stopped, every=1),
        WriteMembers(state),
        assign(problem.residual, np.where(load(visible) != 0, load(residual), 0)),
        op.descent,
    ]
