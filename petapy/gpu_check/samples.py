"""Ops on random data. Their fields carry their own contents, so the same ops run on any back end."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from petapy.backends.base import Backend
from petapy.ir.delivery import (
    Deliver,
    DeliverPatches,
    Delivery,
    Filter,
    Gradient,
    Patches,
    PatchGradient,
    TapAxis,
)
from petapy.ir.expressions import cast, load
from petapy.ir.fields import Field, Shape, View
from petapy.ir.ops import Map, Op, Output
from petapy.ir.solving import SolveCode

GRADIENT_SCALE = 2.0**20


def holding(name: str, values: np.ndarray, slots: int = 1) -> View:
    return Field(name, values.shape[-4:], values.dtype, slots=slots, contents=lambda: values).view()


def centred(sources: int, targets: int, taps: int) -> TapAxis:
    """The axis between layers of these lengths, one of which is a multiple of the other."""
    source_step, target_step = max(targets // sources, 1), max(sources // targets, 1)
    return TapAxis(source_step, target_step, taps, (taps - source_step + target_step - 1) // 2)


class Samples:
    def __init__(self, activity: float = 0.1) -> None:
        self.random = np.random.default_rng(0)
        # The share of a sparse source that is not zero.
        self.activity = activity

    def view(self, name: str, shape: Shape, dtype: DTypeLike = np.float32, active: Any = 1.0) -> View:
        values = self.random.standard_normal(shape) * (self.random.random(shape) < active)
        if dtype is np.float64:  # the sums of gradients, which are whole numbers
            values = np.rint(4 * values)
        return holding(name, values.astype(dtype))

    def framed(self, name: str, shape: Shape, active: float = 1.0) -> View:
        """A view with a margin around it, which no op may touch."""
        batch, height, width, features = shape
        return self.view(name, (batch, height + 2, width + 3, features), active=active)[:, 1:-1, 2:-1]

    def filter(self, name: str, shape: Shape, dtype: DTypeLike = np.float32) -> Filter:
        view = self.view(name, shape, dtype)
        return Filter(view.field, *(np.arange(n) * step for n, step in zip(shape, view.strides, strict=True)))

    def patches(self, name: str, owners: Shape, size: Any, dtype: DTypeLike = np.float32) -> Patches:
        count, offset = math.prod(owners[1:]), 5
        table = self.random.permutation(count).astype(np.int32).reshape(1, *owners[1:])
        field = self.view(name, (1, 1, 1, offset + count * math.prod(size)), dtype).field
        return Patches(field, offset, size, holding("table", table))

    def _ends(self, source: Shape, target: Shape, taps: int, sparse: bool) -> dict[str, Any]:
        return {
            "source": self.framed("source", source, self.activity if sparse else 1.0),
            "target": self.framed("target", target),
            "y": centred(source[1], target[1], taps),
            "x": centred(source[2], target[2], taps),
            "expect_sparse": sparse,
        }

    def deliver(self, source: Shape, target: Shape, taps: int, sparse: bool = False) -> Deliver:
        weights = self.filter("weights", (source[3], taps, taps, target[3]))
        return Deliver(**self._ends(source, target, taps, sparse), weights=weights)

    def deliver_patches(
        self, owners: Shape, others: Shape, taps: int, *, sparse: bool = False, reverse: bool = False
    ) -> DeliverPatches:
        ends = self._ends(owners, others, taps, sparse)
        size = (taps // ends["y"].target_step, taps // ends["x"].target_step, others[3])
        if reverse:
            ends["source"], ends["target"] = ends["target"], ends["source"]
        return DeliverPatches(**ends, weights=self.patches("weights", owners, size), reverse=reverse)

    def gradient(self, source: Shape, target: Shape, taps: int, *, rounded: bool = True) -> Gradient:
        sums = self.filter("sums", (source[3], taps, taps, target[3]), np.float64)
        scale = holding("scale", np.full((1, 1, 1, 1), GRADIENT_SCALE)) if rounded else None
        return Gradient(**self._ends(source, target, taps, False), sums=sums, scale=scale)

    def patch_gradient(self, source: Shape, target: Shape, taps: int) -> PatchGradient:
        ends = self._ends(source, target, taps, False)
        size = (taps // ends["y"].target_step, taps // ends["x"].target_step, target[3])
        return PatchGradient(**ends, sums=self.patches("sums", source, size, np.float64))

    def with_update(self, op: Delivery) -> Delivery:
        """Add an epilogue like that of an LCA layer: two state variables, a cost and a flag."""
        shape = op.target.shape
        per_element = (shape[0], 1, 1, 1)
        potential, activity = self.view("V", shape), self.framed("A", shape)
        rate = holding("rate", np.linspace(0.1, 0.2, shape[0], dtype=np.float32).reshape(per_element))
        moved = load(potential) + load(rate) * (load(op.target) + load(activity) - load(potential))
        fired: Any = np.where(moved > 0.5, moved - 0.5, 0)
        outputs = (
            Output(potential, moved),
            Output(activity, fired),
            Output(Field("cost", per_element, np.float64).view(), cast(abs(fired), np.float64), "sum"),
            Output(Field("is NaN", per_element, np.int32).view(), np.isnan(moved), "any"),
        )
        return replace(op, epilogue=Map(shape, outputs))


def _results_of(op: Op) -> list[View]:
    if isinstance(op, SolveCode):
        return op.problem.results()
    return (op.epilogue if isinstance(op, Delivery) and op.epilogue else op).writes()


def results(backend: Backend, ops: Sequence[Op], steps: int = 1) -> dict[str, np.ndarray]:
    """Run ops, and return all slots of each field that they must have written."""
    backend.bind(ops)(0, steps)
    fields = dict.fromkeys(view.field for op in ops for view in _results_of(op))
    return {
        f"{number}: {field.name}": backend.read_steps(field, 0, field.slots)
        for number, field in enumerate(fields)
    }


def relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    """The largest difference, over the largest expected value. Whole numbers and NaN must be the same."""
    if found.shape != expected.shape:
        return math.inf
    inexact = np.isfinite(expected) & (expected.dtype.kind == "f")
    if not np.array_equal(found[~inexact], expected[~inexact], equal_nan=True):
        return math.inf
    wanted = expected[inexact].astype(np.float64)
    difference = np.abs(found[inexact] - wanted).max(initial=0)
    return float(np.nan_to_num(difference, nan=math.inf) / (np.abs(wanted).max(initial=0) or 1))
