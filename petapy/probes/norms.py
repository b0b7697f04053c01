"""Probes that sum a cost over a layer's activity."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from petapy.core.quantities import Quantity, possibly
from petapy.core.schedules import START, Due
from petapy.core.schema import Real, Reference, on, unread
from petapy.core.state import Numbers, StateEntry
from petapy.core.variation import FREELY
from petapy.ir.expressions import load
from petapy.ir.fields import Field, View
from petapy.ir.ops import Op, assign, reduce
from petapy.layers.ann import ANNLayer
from petapy.layers.base import Layer, mask_for
from petapy.layers.costs import firm_threshold_cost
from petapy.layers.sparse_code import SparseCodeLayer
from petapy.probes.base import LayerProbe, ValueProbe, formatted
from petapy.probes.column import ColumnEnergyProbe


class NormProbe(LayerProbe, ValueProbe, abstract=True):
    """A subclass gives the cost of one neuron."""

    energyProbe = Reference("", "The ColumnEnergyProbe that this is a term of.", to="probes")
    coefficient = Real(1.0, "Its weight in the energy.", when=on("energyProbe"))
    maskLayerName = Reference("", "Count only neurons where this layer is not 0.", to="layers")

    _is_demanded = False
    _saved: np.ndarray | None = None

    def cost(self, a: Any) -> Any:
        """`a` is float32. The sum is taken in float64."""
        raise NotImplementedError

    def finish(self, total: Any) -> Any:
        return total

    @property
    def factor(self) -> Any:
        """What a neuron's cost counts for in an energy."""
        return self.coefficient

    @property
    def _weighs_each_neuron(self) -> bool:
        return isinstance(self.factor, Quantity) and self.factor.by_neuron

    @property
    def weight(self) -> Any:
        """Of its value in an energy. If each neuron has its own factor, that is part of the value."""
        return 1.0 if self._weighs_each_neuron else self.factor

    @cached_property
    def mask(self) -> Layer | None:
        if not self.maskLayerName:
            return None
        mask = mask_for(self, self.target)
        self.warn("the mask is applied, although PetaVision ignores it", "maskLayerName")
        return mask

    def link(self) -> None:
        if self.energyProbe:
            self.find("energyProbe", ColumnEnergyProbe).terms.append(self)
            self.demand()
        super().link()
        _ = self.mask

    def demand(self) -> None:
        self._is_demanded = True

    def prints(self, due: Due) -> bool:
        return self.schedule in due or (self._is_demanded and START not in due)

    def phase_ops(self, phase: int, due: Due) -> list[Op]:
        if phase != self.target.phase or not self.prints(due):
            return []
        printing = [assign(self.recorded(), self.value)] if self.is_printed else []
        return self._evaluation_ops(in_step=START not in due) + printing

    def _evaluation_ops(self, in_step: bool) -> list[Op]:
        cost, total = self.cost(load(self.target.published.interior())), self.per_element("sum", scratch=True)
        if self._weighs_each_neuron:
            cost = cost.astype(np.float64) * self.factor
        if mask := self.mask:
            is_published = mask.phase <= self.target.phase or not in_step
            cost = np.where(
                load(mask.published.interior(0 if is_published else 1)) != 0, cost.astype(np.float64), 0
            )
        return [*self._sum_ops(total, cost), assign(self.value, self.finish(load(total)))]

    def _sum_ops(self, total: View, cost: Any) -> list[Op]:
        extent, team = self.target.extent, self.context.ranks.space
        if not extent.is_by_neuron or cost.dtype == np.bool_:
            over_ranks = self.context.combine_ops(total, "sum", team) if extent.is_split else []
            return [reduce("sum", total, cost), *over_ranks]
        # Partial sums would round in another way than one rank's sum.
        costs = Field(f"{self.name} costs", (extent.local[0], *self.target.size), cost.dtype).view()
        own = costs.in_a_row()[:, :, :, extent.share]
        gathering = [assign(costs, 0), assign(own, cost), *self.context.combine_ops(costs, "sum", team)]
        return [*gathering, reduce("sum", total, load(costs))]

    def lines(self, times: np.ndarray, element: int, records: np.ndarray) -> str:
        return formatted("%6.3f, %d, %8d, %f\n", times, element, self.neuron_count, records[:, 0])

    def state(self) -> Iterator[StateEntry]:
        def keep(values: np.ndarray) -> None:
            self._saved = values

        yield from super().state()
        yield Numbers(
            f"{self.name}_value", np.float64, lambda: self.values, keep, per_element=True, optional=True
        )

    def reevaluate(self) -> None:
        """A sum in another order differs in its last bits, so the saved one stands unless the cost has changed."""
        self.context.run(self._evaluation_ops(in_step=False))
        if self._saved is not None:
            is_current = (self._is_demanded or not self.triggerLayerName) and not self.mask
            if not is_current or np.allclose(self._saved, self.values, rtol=1e-9, atol=0):
                self.context.write(self.value, self._saved.reshape(self.value.shape))


class L0NormProbe(NormProbe):
    """The number of active neurons."""

    nnzThreshold = Real(0.0, "A neuron is active if its magnitude is greater.", varies=FREELY)

    def cost(self, a: Any) -> Any:
        return abs(a) > self.nnzThreshold


class L1NormProbe(NormProbe):
    """The sum of magnitudes."""

    def cost(self, a: Any) -> Any:
        return abs(a)


class L2NormProbe(NormProbe):
    """The Euclidean norm, to a power."""

    exponent = Real(1.0, "1 gives the norm, 2 the sum of squares.")

    def cost(self, a: Any) -> Any:
        return a.astype(np.float64) ** 2

    def finish(self, total: Any) -> Any:
        return total ** (self.exponent / 2) if possibly(self.exponent != 2) else total


class FirmThresholdCostFnProbe(NormProbe):
    """The cost for which a firm threshold is the best response."""

    VThresh = Real(0.0, "The threshold.", varies=FREELY)
    VWidth = Real(0.0, "The width of its ramp.", varies=FREELY)

    def cost(self, a: Any) -> Any:
        return firm_threshold_cost(a.astype(np.float64), self.VThresh + self.VWidth)


class LCACostProbe(NormProbe, abstract=True):
    """Takes its settings from the target's threshold function."""

    coefficient = unread(1.0)

    takes_solved_code = False

    @cached_property
    def target(self) -> Any:
        target = super().target
        if self.takes_solved_code and isinstance(target, SparseCodeLayer):
            return target
        if not isinstance(target, ANNLayer) or target.verticesV:
            raise self.mistake(f"{target.subject} has no VThresh", "targetLayer")
        return target

    @property
    def factor(self) -> Any:
        return self.target.effective_threshold


class L0NormLCAProbe(LCACostProbe):
    """The number of neurons above VThresh, weighted in an energy by half its square."""

    def cost(self, a: Any) -> Any:
        return abs(a) > self.target.effective_threshold

    @property
    def factor(self) -> Any:
        return self.target.effective_threshold**2 / 2


class L1NormLCAProbe(LCACostProbe):
    """The sum of magnitudes, weighted in an energy by VThresh."""

    takes_solved_code = True

    def cost(self, a: Any) -> Any:
        return abs(a)


class FirmThresholdCostFnLCAProbe(LCACostProbe):
    """The firm-threshold cost of the target's own threshold, weighted in an energy by VThresh."""

    def cost(self, a: Any) -> Any:
        return firm_threshold_cost(
            a.astype(np.float64), self.target.effective_threshold + abs(self.target.VWidth)
        )
