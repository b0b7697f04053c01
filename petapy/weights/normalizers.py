"""The values of normalizeMethod. Each data patch, which is one pre neuron's outgoing weights, is treated alone."""

import logging
import math
from functools import cached_property
from functools import reduce as fold
from typing import Any, ClassVar

import numpy as np

from petapy.core.component import Component, Part
from petapy.core.quantities import ever, possibly
from petapy.core.records import Alarm
from petapy.core.schema import REQUIRED, Flag, Param, Real, Reference
from petapy.core.variation import Variation, alike_for_all, fixed, initial, only_when_set
from petapy.ir.expressions import load
from petapy.ir.fields import Field, View, table
from petapy.ir.ops import Op, Reduction, assign, reduce
from petapy.weights.weights import Weights

log = logging.getLogger("petapy")

_CUTS_HOLE = only_when_set("it chooses the weights of the hole")


class Normalizer(Part, abstract=True):
    aliases: ClassVar = {"": "none"}
    # The connection.
    owner: Any
    usual_variation = alike_for_all("it belongs to patches")

    @property
    def applied(self) -> "Method | None":
        """What normalises the connection's weights, once the model is linked."""
        return None


class NoNormalization(Normalizer):
    """Leave the weights as they are."""

    known_as = "none"


class NormalizeGroup(Normalizer):
    """Normalise together with another connection, by its method: equal patches share one factor."""

    known_as = "normalizeGroup"
    strength = Real(1.0, "Without effect: the head's applies.", varies=fixed("the head's applies"))
    normalizeGroupName = Reference(REQUIRED, "The head of the group.", to="connections")

    def link(self) -> None:
        self.owner.normalizeGroupName = self.normalizeGroupName
        head = self.owner.find("normalizeGroupName", Component)
        method = getattr(head, "normalizeMethod", None)
        if not isinstance(method, Method):
            raise self.mistake(f"{head.subject} has no normalisation method to share", "normalizeGroupName")
        method.members.append(self.owner)
        self._heads_method = method

    @property
    def applied(self) -> "Method":
        return self._heads_method


class Method(Normalizer, abstract=True):
    """Its ops serve its own connection and those that have joined it."""

    strength = Real(1.0, "The value that each patch is brought to.")
    normalizeArborsIndividually = Flag(False, "Treat each arbor alone.")
    normalizeOnInitialize = Flag(True, "Normalise at time 0.")
    normalizeOnWeightUpdate = Flag(True, "Normalise after each update.")

    @property
    def applied(self) -> "Method":
        return self

    def variation_of(self, parameter: Param[Any]) -> Variation:
        if self.normalizeOnWeightUpdate and any(member.changes_itself for member in self.members):
            return parameter.variation
        return initial("the weights are not normalised after time 0, unless they learn")

    @cached_property
    def members(self) -> list[Any]:
        return [self.owner]

    @property
    def pooled(self) -> list[Weights]:
        return [member.weights for member in self.members]

    def allocate(self) -> None:
        def layout(member: Any) -> tuple[Any, ...]:
            weights = member.weights
            grid = weights.num_data_patches if weights.shared else weights.data_patch_grid
            return weights.shared, weights.num_arbors, grid, member.pre.broadcastFlag

        for member in self.members:
            if layout(member) != layout(self.owner):
                raise member.mistake(
                    f"it must have the sharing, arbors and data patches of {self.owner.name}",
                    "normalizeGroupName",
                )
        self.alarm: Alarm = self.context.alarm(f"{self.owner.name} not normalised", 1, self._left_alone)

    def _left_alone(self, time: float, element: int) -> None:
        if self.context.ranks.batch.leads:
            message = "%s: %s: some patches were too small to normalise, first at t = %.15g"
            log.warning(message, self.location(), self.subject, time)

    def statistic(self, ops: list[Op], how: Reduction, of: Any, *, overall: bool = False) -> Any:
        """Add the ops that reduce `of(w)` over each patch of the group, or over all, and give the result."""
        parts = []
        for weights in self.pooled:
            _, arbors, patches, _ = weights.field.shape
            kept = (1, 1) if overall else (arbors if self.normalizeArborsIndividually else 1, patches)
            result = Field(f"{weights.name} {how}", (1, *kept, 1), np.float64, scratch=True).view()
            ops.append(reduce(how, result, of(load(weights.field.view()))))
            if overall and not weights.shared:
                ops += self.context.combine_ops(result, "max", self.context.ranks.space)
            parts.append(load(result))
        return fold(np.add if how == "sum" else np.maximum, parts)

    def change_ops(self, rule: Any) -> list[Op]:
        return [assign(view := weights.field.view(), rule(load(view))) for weights in self.pooled]

    def ops(self) -> list[Op]:
        raise NotImplementedError


class Scaling(Method, abstract=True):
    """Clips, and then multiplies each patch by the strength over its size."""

    rMinX = Real(0.0, "Half the width of a central hole of zeros.", varies=_CUTS_HOLE)
    rMinY = Real(0.0, "Half its height.", varies=_CUTS_HOLE)
    nonnegativeConstraintFlag = Flag(False, "Set negative weights to 0.")
    normalize_cutoff = Real(0.0, "Set weights below this fraction of the largest to 0.")
    normalizeFromPostPerspective = Flag(False, "Multiply the strength by post neurons over pre neurons.")
    normalizeTotalToPost = Flag(False, "The old name of normalizeFromPostPerspective.")

    @property
    def from_post(self) -> bool:
        is_old = not self.given("normalizeFromPostPerspective")
        return self.normalizeTotalToPost if is_old else self.normalizeFromPostPerspective

    def link(self) -> None:
        if self.from_post and not self.owner.shared:
            raise self.mistake(
                "normalizeFromPostPerspective needs shared weights", "normalizeFromPostPerspective"
            )

    def size(self, ops: list[Op]) -> tuple[Any, Any]:
        """The size of each patch, and whether it is too small to scale."""
        raise NotImplementedError

    def clip_ops(self) -> list[Op]:
        ops: list[Op] = []
        if min(self.rMinX, self.rMinY) > 0.5:
            for weights in self.pooled:
                view = weights.field.view()
                ops.append(assign(view, np.where(load(self._hole(weights)) > 0, 0, load(view))))
        if self.nonnegativeConstraintFlag:
            ops += self.change_ops(lambda w: np.maximum(w, 0))
        if possibly(self.normalize_cutoff > 0):
            largest = self.statistic(ops, "max", np.absolute, overall=True).astype(np.float32)
            least = largest * self.normalize_cutoff
            ops += self.change_ops(lambda w: np.where(abs(w) < least, 0, w))
        return ops

    def _hole(self, weights: Weights) -> View:
        hole = np.zeros(weights.geometry.patch_shape, np.float32)
        nyp, nxp, _ = hole.shape
        y, x = (max(0, math.ceil((n - int(2 * r)) / 2)) for n, r in [(nyp, self.rMinY), (nxp, self.rMinX)])
        hole[y : nyp - y, x : nxp - x] = 1
        return table("hole", hole.reshape(-1), 3)

    def ops(self) -> list[Op]:
        ops, geometry = self.clip_ops(), self.owner.geometry
        size, is_too_small = self.size(ops)
        ratio = math.prod(geometry.post_shape) / math.prod(geometry.pre_shape) if self.from_post else 1
        factor = np.where(is_too_small, 1.0, self.strength * ratio / size).astype(np.float32)
        return [*ops, self.alarm.watch(is_too_small), *self.change_ops(lambda w: w * factor)]


class NormalizeSum(Scaling):
    """Bring the sum of each patch to the strength."""

    known_as = "normalizeSum"
    minSumTolerated = Real(0.0, "A patch whose sum is no larger than this is left alone.")

    def check_values(self) -> None:
        has_cutoff = ever(self.normalize_cutoff != 0)
        if min(self.rMinX, self.rMinY) > 0.5 or self.nonnegativeConstraintFlag or has_cutoff:
            self.warn("normalizeSum ignores rMinX, rMinY, nonnegativeConstraintFlag and normalize_cutoff")

    def clip_ops(self) -> list[Op]:
        return []

    def size(self, ops: list[Op]) -> tuple[Any, Any]:
        total = self.statistic(ops, "sum", np.positive)
        return total, abs(total) <= self.minSumTolerated


class NormalizeL2(Scaling):
    """Bring the Euclidean length of each patch to the strength."""

    known_as = "normalizeL2"
    minL2NormTolerated = Real(0.0, "A patch no longer than this is left alone.")

    def size(self, ops: list[Op]) -> tuple[Any, Any]:
        length = np.sqrt(self.statistic(ops, "sum", lambda w: w.astype(np.float64) ** 2))
        return length, length <= self.minL2NormTolerated


class NormalizeMax(Scaling):
    """Bring the largest weight of each patch to the strength."""

    known_as = "normalizeMax"
    minMaxTolerated = Real(0.0, "A patch whose largest weight is no larger than this is left alone.")

    def size(self, ops: list[Op]) -> tuple[Any, Any]:
        largest = self.statistic(ops, "max", np.positive)
        return largest, np.maximum(largest, 0) <= self.minMaxTolerated


class NormalizeContrastZeroMean(Method):
    """Give each patch a mean of 0, and the strength as its standard deviation."""

    known_as = "normalizeContrastZeroMean"
    minSumTolerated = Real(0.0, "A patch whose sum is no larger than this is left alone.")

    def ops(self) -> list[Op]:
        ops: list[Op] = []
        arbors = 1 if self.normalizeArborsIndividually else self.owner.weights.num_arbors
        count = arbors * sum(weights.geometry.patch_size for weights in self.pooled)
        total = self.statistic(ops, "sum", np.positive)
        mean = total / count
        deviation = np.sqrt(self.statistic(ops, "sum", lambda w: (w - mean) ** 2) / count)
        is_too_small = (abs(total) <= self.minSumTolerated) | (deviation <= 1e-12 * abs(mean))
        change = self.change_ops(
            lambda w: np.where(is_too_small, w, (w - mean) * (self.strength / deviation))
        )
        return [*ops, self.alarm.watch(is_too_small), *change]
