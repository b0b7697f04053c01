"""The base of neuron types, petapy's own and those of plugins."""

import inspect
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

from petapy.core.quantities import ever_as_planned, planned
from petapy.core.random import IndependentGenerators, Streams
from petapy.core.state import RandomFrames, StateEntry
from petapy.ir.expressions import load
from petapy.ir.fields import View
from petapy.ir.ops import Map
from petapy.layers.hyper import HyPerLayer
from petapy.layers.precision import LONGEST_IN_FLOAT32

_GIVEN_VARIABLES = {"V", "A", "G", "G0", "G1", "G2", "G3", "G4", "t", "dt", "z1", "z2", "z3"}


class Neuron(HyPerLayer, abstract=True):
    """A subclass declares its parameters and `extra_state`, and gives one step as `equation(self, s)`.

    The equation assigns s.V, s.A and the extra state. It can also read s.G0 to s.G4, s.G, s.t and s.dt,
    and call `uniform(s)`. A is 0 at time 0, unless `start(self, s)` sets it.
    """

    _has_petavision_streams: ClassVar[bool]

    def __init_subclass__(cls, abstract: bool = False, petavision_streams: bool = False) -> None:
        """Only a keyword of PetaVision's is seeded as there. A class that derives from it is not."""
        super().__init_subclass__(abstract)
        cls._has_petavision_streams = petavision_streams
        if not isinstance(cls.extra_state, dict):
            raise TypeError('extra_state must be a dict of names and first values, as in {"w": 0}')
        for name, first in cls.extra_state.items():
            if name in _GIVEN_VARIABLES:
                raise TypeError(f"extra_state cannot hold {name}: every equation has that variable already")
            if isinstance(first, str) and not hasattr(cls, first):
                raise TypeError(f"extra_state starts {name} at {first}, but there is no such parameter")
        is_missing = (
            cls.equation is HyPerLayer.equation or len(inspect.signature(cls.equation).parameters) != 2
        )
        if is_missing and not abstract:
            raise TypeError(f"{cls.__name__} needs a method equation(self, s)")

    def start(self, s: Any) -> None:
        pass

    def allocate(self) -> None:
        seeds, extent = self.context.seeds, self.extent
        # Every type takes a block, so that exchanging one for another leaves the rest of the model's draws.
        first_seed = seeds.take(extent.count())
        if self._has_petavision_streams:
            self._streams = Streams(self.name, extent.local, lambda: first_seed + extent.indices())
        else:
            independent = partial(IndependentGenerators, seeds.key(self.name))
            self._streams = Streams(self.name, extent.local, extent.indices, independent)
        self._time = self.context.per_step(f"{self.name} t", lambda times: times, self.state_dtype)
        super().allocate()

    def operands(self, starting: bool) -> dict[str, Any]:
        time = self.state_dtype(0) if starting else load(self._time)
        return {**super().operands(starting), **self._streams.operands, "t": time}

    def time_constants(self) -> list[Any]:
        """Those of petapy's own equation that a model can make long, in ms."""
        return []

    def may_change_slowly(self) -> bool:
        longest = LONGEST_IN_FLOAT32 * self.context.dt
        return super().may_change_slowly() or any(ever_as_planned(x > longest) for x in self.time_constants())

    @planned
    def _traced(self) -> Map:
        return super().traced_equation()

    def traced_equation(self) -> Map:
        """Once for all plans, because a neuron's equation is long."""
        return self._traced

    def uses_channel(self, channel: int) -> bool:
        return self.channels[channel] in self._traced.reads()

    @property
    def watched(self) -> View:
        return self.potential

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        words = list(self._streams.operands.values())
        yield RandomFrames(f"{self.name}_rand_state", words, self.extent.spread)
