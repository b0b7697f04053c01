"""A recorder of one variable of some of a layer's neurons."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from petapy.core.records import RECORD_STEPS, Recorder, steps_within
from petapy.errors import suggestion
from petapy.ir.fields import Field, View, table
from petapy.ir.logs import LogValues
from petapy.ir.ops import Op
from petapy.layers.base import Layer

_LOG_BYTES = 4 << 20
_ACTIVITY = ("activity", "A")


def _state_of(layer: Layer) -> dict[str, View]:
    return ({"V": layer.potential} if layer.potential else {}) | getattr(layer, "variables", {})


def require_variable(layer: Layer, name: str) -> None:
    """Raises ValueError."""
    if name not in (known := [*_state_of(layer), *_ACTIVITY]):
        listed = ", ".join(known[:-1])
        raise ValueError(
            f"{layer.subject} has no variable {name!r}, only {listed}{suggestion(str(name), known)}"
        )


def chosen_neurons(layer: Layer, neurons: Any) -> np.ndarray:
    """The numbers in a list, or all for None. Raises ValueError."""
    size = math.prod(layer.size)
    numbers = np.arange(size) if neurons is None else np.array(neurons, ndmin=1)
    if numbers.ndim > 1 or not numbers.size or numbers.dtype.kind not in "iuf" or (numbers % 1).any():
        raise ValueError("neurons must be a list of one or more whole numbers, such as [1, 5, 7]")
    if (outside := numbers[(numbers < 0) | (numbers >= size)]).size:
        raise ValueError(f"{layer.subject} has the neurons 0 to {size - 1}, not {outside[0]:.0f}")
    return numbers.astype(np.int64)


class ValueRecorder(Recorder):
    """Keeps the steps after time 0 whose number is a multiple of `every`.

    It gives their times, and the values of all chosen neurons in this rank's batch elements, (step, batch, neuron).
    """

    def __init__(
        self,
        layer: Layer,
        variable: str,
        neurons: np.ndarray,
        every: int,
        give: Callable[[np.ndarray, np.ndarray], None],
    ) -> None:
        self._context, self._every, self._give = layer.context, every, give
        self._source = _state_of(layer).get(variable) or layer.published.interior()
        self._is_split, self._width, self.dtype = layer.extent.is_split, len(neurons), self._source.dtype
        batch, own = self._context.local_batch, layer.extent.neurons()
        rows = steps_within(_LOG_BYTES, batch * len(neurons) * self.dtype.itemsize)
        super().__init__(layer.name, min(rows * every, RECORD_STEPS))
        # Which of the chosen neurons this rank holds.
        self._columns = np.flatnonzero(np.isin(neurons, own))
        name = f"{layer.name} {variable} recorded"
        self._neurons = table(f"{name} neurons", own.searchsorted(neurons[self._columns]).astype(np.int32), 3)
        self._log = Field(name, (batch, rows, 1, len(self._columns)), self.dtype).view()
        self._row = Field(f"{name} row", (1, 1, 1, 1), np.int32, slots=RECORD_STEPS)

    def ops(self) -> list[Op]:
        op = LogValues(source=self._source, neurons=self._neurons, row=self._row.view(), log=self._log)
        return [op] if len(self._columns) else []

    def before_steps(self, first_step: int, count: int) -> None:
        super().before_steps(first_step, count)
        periods, rests = np.divmod(np.arange(first_step, first_step + count), self._every)
        rows = np.where(rests, -1, periods - (first_step - self.unread_steps - 1) // self._every - 1)
        self._context.backend.write_steps(
            self._row, first_step, rows.astype(np.int32).reshape(-1, 1, 1, 1, 1)
        )

    def read(self, first_step: int, times: np.ndarray) -> None:
        times = times[-first_step % self._every :: self._every]
        rows = slice(int(first_step == 0), len(times))
        if not len(times := times[rows]):
            return
        values = np.empty((len(times), self._log.shape[0], len(self._columns)), self.dtype)
        for element in range(values.shape[1]) if len(self._columns) else ():
            values[:, element] = self._context.read(self._log[element : element + 1, rows])[0, :, 0]
        if self._is_split:
            parts = self._context.ranks.space.gather_all((self._columns, values))
            values = np.empty((*values.shape[:2], self._width), self.dtype)
            for columns, part in parts:
                values[:, :, columns] = part
        self._give(times, values)
