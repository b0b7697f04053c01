"""A variable of some neurons over time."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from petapy.analysis.folders import Output
from petapy.analysis.network import RecordedGroup
from petapy.analysis.spikes import new_axes
from petapy.errors import DataError
from petapy.io.sparse_reading import batch_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# As many as have colours of their own.
MOST_LINES = 10


@dataclass(frozen=True, eq=False)
class Trace:
    """`values[n, b, k]` is the variable of neuron `neurons[k]`, in batch element b, at `times[n]` in ms."""

    times: np.ndarray
    values: np.ndarray
    neurons: np.ndarray
    variable: str

    def __len__(self) -> int:
        return len(self.times)

    def __repr__(self) -> str:
        return f"<Trace: {self.variable} of {len(self.neurons)} neurons at {len(self)} times>"

    def plot(self, axes: "Axes | None" = None, element: int = 0) -> "Axes":
        """A line for each neuron of one batch element. Without `axes` it makes a figure."""
        axes = axes or new_axes()
        lines = axes.plot(self.times, self.values[:, element], lw=1)
        if len(lines) <= MOST_LINES:
            axes.legend(
                lines, map(str, self.neurons), title="neuron", loc="upper left", bbox_to_anchor=(1, 1)
            )
        axes.set(xlabel="time (ms)", ylabel=self.variable)
        axes.margins(x=0)
        return axes


def read_trace(output: Output, probe: RecordedGroup, most_values: int | None = None) -> Trace:
    """What a StateProbe wrote. With `most_values`, only as many of the last steps as stay within that."""
    batch, width = batch_size(output), output.values.shape[3]
    stop = len(output) // batch
    start = 0 if most_values is None else max(0, stop - max(2, most_values // (batch * width)))
    frames = slice(start * batch, stop * batch)
    if isinstance(listed := probe.get("neurons"), dict):
        raise DataError(f"{listed['file']}, which lists the neurons of {probe.name}, is not beside pv.params")
    neurons = np.array(listed or range(width), np.int64)
    values = output.values[frames].reshape(-1, batch, width)
    return Trace(output.times[frames][::batch], values, neurons, probe.get("variable"))
