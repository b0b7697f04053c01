"""Probes that combine other probes' values at the end of each step."""

from functools import cached_property
from typing import Any

import numpy as np

from petapy.core.context import Failure
from petapy.core.quantities import largest
from petapy.core.records import Steps
from petapy.core.schedules import START, Due
from petapy.core.schema import REQUIRED, Reference, Refused
from petapy.ir.expressions import load
from petapy.ir.ops import Op, assign
from petapy.probes.base import ValueProbe, formatted
from petapy.probes.explosion import ExplosionWatch

HAS_VALUE = "a norm, energy, quotient or time-scale probe"


class ColumnProbe(ValueProbe, abstract=True):
    def formula(self) -> Any:
        raise NotImplementedError

    @property
    def is_recorded(self) -> bool:
        return self.is_printed

    def prints(self, due: Due) -> bool:
        return self.schedule in due and START not in due

    def closing_ops(self, due: Due) -> list[Op]:
        return [
            assign(self.value, self.formula()),
            *([assign(self.recorded(), self.value)] if self.is_recorded else []),
        ]

    def reevaluate(self) -> None:
        if self.context.step:
            self.context.run([assign(self.value, self.formula())])


class ColumnEnergyProbe(ColumnProbe):
    """The weighted sum of the norm probes that name it."""

    header = "time,index,energy\n"
    depth = 1

    @cached_property
    def terms(self) -> list[Any]:
        return []

    def link(self) -> None:
        super().link()
        others = self.context.components.values()
        if not any(
            vars(other).get("energyProbe", other.given("energyProbe")) in (self.name, True)
            for other in others
        ):
            self.report("it has no terms: name it as the energyProbe of some norm probes")

    @property
    def is_recorded(self) -> bool:
        return self.is_printed or self.context.settings.errorOnNotANumber

    @cached_property
    def _watch(self) -> ExplosionWatch:
        return ExplosionWatch(self.context.local_batch, self._weighted_neurons())

    def _weighted_neurons(self) -> float:
        return sum(largest(abs(term.factor)) * term.neuron_count for term in self.terms)

    def check_values(self) -> None:
        if "_watch" in vars(self):
            self._watch.neurons = max(self._watch.neurons, self._weighted_neurons())

    def flush(self, steps: Steps) -> None:
        super().flush(steps)
        if not self.context.settings.errorOnNotANumber or steps.first == 0:
            return
        energies = self.context.backend.read_steps(self.record, steps.first, len(steps.times))[:, :, 0, 0, 0]
        if explosion := self._watch.first_explosion(steps.times, energies):
            time, element, energy = explosion
            message = (
                f"{self.location()}: {self.subject}: the energy has exploded, to {energy:.3g} at t = {time:.15g} in "
                f"batch element {self.context.elements[element]}. Lengthen timeConstantTau, or lower dt or dWMax"
            )
            self.context.failures.append(Failure(message, spoils_checkpoint=True, is_immediate=True))

    def formula(self) -> Any:
        return sum(term.weight * load(term.value) for term in self.terms)

    @property
    def log_prefix(self) -> str:
        return f'"{self.name}",'

    def lines(self, times: np.ndarray, element: int, records: np.ndarray) -> str:
        return formatted(f"%10f, {element}, %10.9f\n", times, records[:, 0])


class QuotientProbe(ColumnProbe):
    """One probe's value over another's."""

    numerator = Reference(REQUIRED, "The probe above the line.", to="probes")
    denominator = Reference(REQUIRED, "The probe below it.", to="probes")
    valueDescription = Refused("use message")

    @cached_property
    def parts(self) -> list[ValueProbe]:
        self.refuse_cycle("numerator", "denominator")
        return [self.find(parameter, ValueProbe, HAS_VALUE) for parameter in ("numerator", "denominator")]

    @property
    def depth(self) -> int:
        return 1 + max(part.depth for part in self.parts)

    @property
    def header(self) -> str:
        return f"Probe_name,time,index,{self.message or self.name}\n"

    def link(self) -> None:
        super().link()
        for part in self.parts:
            part.demand()

    def formula(self) -> Any:
        return load(self.parts[0].value) / load(self.parts[1].value)

    def lines(self, times: np.ndarray, element: int, records: np.ndarray) -> str:
        label = (self.message or self.name).replace("%", "%%")
        return formatted(f'"{label}",%g,%d,%g\n', times, element, records[:, 0])
