"""Layers with a membrane potential: input changes V, and A follows from V."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from petapy.core.exact_state import ExactFrames, Twin, TwinnedFrames
from petapy.core.quantities import present
from petapy.core.reserved_names import is_petapys_own
from petapy.core.schedules import NEVER, Due, Schedule
from petapy.core.schema import Reference, Variant, equals, unread
from petapy.core.state import StateEntry
from petapy.ir.expressions import choosing_in
from petapy.ir.fields import View
from petapy.ir.ops import Map, Op, assign
from petapy.layers.base import Layer
from petapy.layers.channels import ReceivingLayer
from petapy.layers.initial_v import InitialV
from petapy.layers.precision import InFloat64, twin_name


class HyPerLayer(ReceivingLayer):
    """V is the net input, and A is V."""

    triggerResetLayerName = Reference(
        "",
        "V is reset to this layer's V, or A if it has none. Empty: the trigger layer.",
        to="layers",
        when=equals("triggerBehavior", "resetStateOnTrigger"),
    )
    InitVType = Variant("ConstantV", "How V starts.", of=InitialV)

    # Further variables per neuron, each with its first value or the name of the parameter that gives it.
    # They are saved in checkpoints under these names.
    extra_state: ClassVar[dict[str, float | str]] = {}
    # The type of the variables that a plugin adds. Those that it inherits are float32, and may have a twin.
    state_dtype: ClassVar[type[np.floating]] = np.float64
    # If so, V starts at `resting_potential` unless the model says otherwise.
    starts_at_rest: ClassVar[bool] = False

    def __init_subclass__(cls, abstract: bool = False) -> None:
        super().__init_subclass__(abstract)
        if cls.state_dtype not in (np.float32, np.float64):
            raise TypeError(f"state_dtype must be np.float32 or np.float64, not {cls.state_dtype!r}")

    def dynamics(self, s: Any) -> None:
        s.V = s.G

    def transfer(self, s: Any) -> None:
        s.A = s.V

    def start(self, s: Any) -> None:
        self.transfer(s)

    def equation(self, s: Any) -> None:
        self.dynamics(s)
        self.transfer(s)

    @cached_property
    def variables(self) -> dict[str, View]:
        inherited = self.inherited_variables()
        return {
            name: self.new_field(name, np.float32 if name in inherited else self.state_dtype)
            for name in ["V", *self.extra_state]
        }

    @classmethod
    def inherited_variables(cls) -> set[str]:
        """Those whose equation is petapy's own."""
        base: Any = next(x for x in cls.__mro__ if is_petapys_own(x))
        return set() if base.is_abstract else {"V", *base.extra_state}

    @cached_property
    def _twins(self) -> dict[str, Twin]:
        return {name: Twin(view) for name, view in self.variables.items() if view.dtype == np.float32}

    def may_change_slowly(self) -> bool:
        """Whether its float32 variables need their twins. Of a plugin's own equation that cannot be known."""
        writers = (cls for cls in type(self).__mro__ if vars(cls).keys() & {"equation", "dynamics"})
        return self.state_dtype is np.float64 and not all(map(is_petapys_own, writers))

    def _twinned(self) -> list[str]:
        return list(self._twins) if self.may_change_slowly() else []

    def _trace(self, equation: Callable[[Any], None], starting: bool) -> Map:
        twinned = self._twinned()
        if not twinned and all(view.dtype == np.float32 for view in self.variables.values()):
            return super()._trace(equation, starting)
        with choosing_in(np.float64):
            return super()._trace(lambda s: equation(InFloat64(s, twinned)), starting)

    @property
    def potential(self) -> View:
        return self.variables["V"]

    @cached_property
    def reset_source(self) -> Layer | None:
        if self.triggerBehavior != "resetStateOnTrigger":
            return None
        parameter = "triggerResetLayerName" if self.triggerResetLayerName else "triggerLayerName"
        source = self.find(parameter, Layer)
        self.require_size(source, parameter)
        return source

    def link(self) -> None:
        super().link()
        self.InitVType.link()
        _ = self.reset_source

    def schedules(self) -> list[Schedule]:
        return [*super().schedules(), self.trigger_schedule]

    def operands(self, starting: bool) -> dict[str, Any]:
        twins = {twin_name(name): self._twins[name].used() for name in self._twinned()}
        return {**super().operands(starting), **self.variables, **twins}

    def update_ops(self, due: Due) -> list[Op]:
        source, ops = self.reset_source, super().update_ops(due)
        if source and self.trigger_schedule in due:
            return [
                assign(self.potential, source.potential or self.live_activity(source, starting=False)),
                *ops,
            ]
        return ops

    def initialize(self) -> None:
        self.context.write(self.potential, self.InitVType.values())
        for name, first in self.extra_state.items():
            self.context.write(
                self.variables[name], present(getattr(self, first)) if isinstance(first, str) else first
            )
        super().initialize()

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        for name, view in self.variables.items():
            entry = f"{self.name}_{name}", [view], self.extent.spread
            if name in self._twins:
                yield TwinnedFrames(*entry, self._twins[name], borrowed=True)
            else:
                yield ExactFrames(*entry, borrowed=True)

    @property
    def V(self) -> np.ndarray:
        """A copy of this rank's membrane potential, (batch, y, x, feature). Assign to change it."""
        return self.snapshot(self.potential)

    @V.setter
    def V(self, values: ArrayLike) -> None:
        self.overwrite(self.potential, values)


class ConstantLayer(HyPerLayer):
    """Keeps its initial V, and ignores its input."""

    triggerLayerName = unread("")
    schedule = NEVER
    saves_update_time = False
