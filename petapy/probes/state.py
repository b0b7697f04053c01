"""A probe that writes a variable of some neurons."""

from collections.abc import Iterator

import numpy as np

from petapy.core.schedules import PlannedOutput
from petapy.core.schema import Integer, NumberList, Text, unread
from petapy.core.state import StateEntry
from petapy.layers.value_recorder import ValueRecorder, chosen_neurons, require_variable
from petapy.parallel.team import Spread
from petapy.probes.base import LayerProbe

_TIME_BYTES = 8


class StateProbe(LayerProbe):
    """Writes one variable of some neurons, as the frames of a layer that has a feature for each of them."""

    textOutputFlag = unread(False)
    probeOutputFile = unread("")
    message = unread("")
    triggerLayerName = unread("")
    triggerOffset = unread(0.0)
    variable = Text("V", "V, activity, or another variable of the layer's neurons.")
    neurons = NumberList(
        (), "Their numbers, which count features fastest, then x, then y. Empty: all.", at_least=0
    )
    every = Integer(1, "Write the steps whose number is a multiple of this.", at_least=1)

    def link(self) -> None:
        super().link()
        try:
            require_variable(self.target, self.variable)
        except ValueError as error:
            self.report(str(error), "variable")
        try:
            self._chosen = chosen_neurons(self.target, self.neurons or None)
        except ValueError as error:
            self.report(str(error), "neurons")

    def allocate(self) -> None:
        context = self.context
        self._file = context.outputs.activity(self.name, (1, 1, len(self._chosen)), False)
        if context.outputs.enabled:
            recorder = ValueRecorder(self.target, self.variable, self._chosen, self.every, self._write)
            context.recorders.append(recorder)

    def _write(self, times: np.ndarray, values: np.ndarray) -> None:
        by_element = self.context.ranks.cell.frames(values.swapaxes(0, 1)[:, :, None], Spread(by_space=False))
        if elements := list(by_element):
            frames = np.stack(elements, axis=1).reshape(-1, 1, 1, len(self._chosen))
            self.context.backlog.add(self._file.write_dense, times.repeat(len(elements)), frames)

    def planned_output(self) -> Iterator[PlannedOutput]:
        if self.context.outputs.enabled:
            size = self.context.settings.nbatch * (_TIME_BYTES + 4 * len(self._chosen))
            yield PlannedOutput("every", 0, self.every * self.context.dt, size, size)

    def state(self) -> Iterator[StateEntry]:
        return self._file.entries()
