"""Ops that solve a problem within one step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from petapy.ir.delivery import Filter, TapAxis
from petapy.ir.fields import View
from petapy.ir.ops import Op, assign

Rewrite = Callable[[Sequence[Op]], list[Op]]


@dataclass(frozen=True, eq=False)
class Repeat(Op):
    """Run `ops` again and again, until `until`, an int32 for each batch element, is nowhere 0.

    The ops set `until` themselves, in a bounded number of passes, and must leave the results of an element alone
    once it is set. The host looks only at `until`, before the first pass and after each `every` passes, so `every`
    changes no result. `first` runs once before the first pass. If no pass is needed, nothing runs or is compiled.
    What one pass leaves for the next, or for later ops, must not be in a scratch field.
    """

    ops: tuple[Op, ...]
    until: View
    every: int
    first: tuple[Op, ...] = ()

    def reads(self) -> list[View]:
        return [self.until, *(view for op in self.first + self.ops for view in op.reads())]

    def writes(self) -> list[View]:
        return [view for op in self.first + self.ops for view in op.writes()]

    def rewritten(self, rewrite: Rewrite) -> "Repeat":
        return replace(self, ops=tuple(rewrite(self.ops)), first=tuple(rewrite(self.first)))


@dataclass(frozen=True, eq=False, kw_only=True)
class CodingProblem:
    """For each batch element, find the `code` that minimises |residual|^2 / 2 + threshold * |code|_1.

    The reconstruction is what `Deliver(source=code, weights=weights, y=y, x=x)` sends to a target shaped like
    `input`. Both axes have a `target_step` of 1, so the feature at position i begins at pixel
    i * source_step - offset. Strides, taps and offsets are arbitrary, and what falls outside the input is dropped.
    Features may have any norm, 0 included, and may change between steps.

    residual = input - reconstruction where `mask` is not 0, and exactly 0 elsewhere, whatever the input holds there.
    slope = what the residual sends back to the code, through the reversed filter and axes.

    A neuron's violation is |slope - threshold * sign(code)| if it is active. If it is silent, it is
    |slope| - threshold, or slope - threshold if `positive`, which allows no code below 0.
    An element's `excess` is its largest violation, at least 0, divided by the threshold.

    An element is finished when excess <= tol, after `most_iterations`, or when its numbers stop being finite, which
    makes its excess infinite. An iteration is one evaluation of all its slopes. `residual` and `excess` are those of
    the `code` that is returned, to within the rounding of one delivery. The search starts from zeros, and an
    element's bits depend on nothing but its own input and mask, the weights and the settings.

    `input`, `mask`, `code` and `residual` are float32, with dense rows. They may be windows on fields with a margin,
    or slots of a ring.
    """

    input: View
    # Shaped like the input, or with one feature for all.
    mask: View | None
    weights: Filter
    y: TapAxis
    x: TapAxis
    # One float32 each, above 0. They may change between steps.
    threshold: View
    tol: View
    positive: bool
    most_iterations: int

    # The results. The last three are (batch, 1, 1, 1): float32, int32, and an int32 that ends as 1.
    code: View
    residual: View
    excess: View
    iterations: View
    finished: View

    def results(self) -> list[View]:
        return [self.code, self.residual, self.excess, self.iterations, self.finished]

    def clearing_ops(self) -> list[Op]:
        return [assign(view, 0) for view in (self.code, self.iterations, self.finished)]


@dataclass(frozen=True, eq=False)
class SolveCode(Op):
    """Solve a problem whose images are whole on this rank. It keeps nothing from step to step.

    A back end runs other ops in its place: see `Backend.in_place_of`. `generic_ops()` will always do.

    `descent` takes each element whose `finished` is 0 from its present `code` to the end, counting on from its
    `iterations`, and leaves all results of the others alone. So a faster method may end with it, to hand over the
    elements that it does not suit. That costs next to nothing if there are none.
    """

    problem: CodingProblem
    descent: Repeat

    def generic_ops(self) -> list[Op]:
        return [*self.problem.clearing_ops(), self.descent]

    def reads(self) -> list[View]:
        return self.descent.reads()

    def writes(self) -> list[View]:
        return self.descent.writes()

    def rewritten(self, rewrite: Rewrite) -> "SolveCode":
        return replace(self, descent=self.descent.rewritten(rewrite))
