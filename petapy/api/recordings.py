"""What `column.record` gives: spikes and traces that grow as the column steps."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from petapy.analysis.counting import SpikeCounter
from petapy.analysis.spikes import Spikes
from petapy.analysis.traces import Trace
from petapy.api.arguments import on_host, whole_number
from petapy.api.custody import Custody
from petapy.core.quantities import present
from petapy.core.records import Recorder
from petapy.io.sparse_frames import SparseFrames
from petapy.layers.base import Layer
from petapy.layers.recorders import SpikeRecorder
from petapy.layers.value_recorder import ValueRecorder, chosen_neurons, require_variable
from petapy.storage.record import meant_keyword


class _GrowingArray:
    def __init__(self, dtype: DTypeLike, *row_shape: int) -> None:
        self._rows, self._length = np.empty((0, *row_shape), dtype), 0

    def extended(self, rows: Any) -> np.ndarray:
        """All rows so far, read-only. They stay as they are when more come."""
        start, self._length = self._length, self._length + len(rows)
        if self._length > len(self._rows):
            earlier = self._rows[:start]
            self._rows = np.empty((max(self._length, 2 * start), *earlier.shape[1:]), earlier.dtype)
            self._rows[:start] = earlier
        self._rows[start : self._length] = rows
        filled = self._rows[: self._length]
        filled.flags.writeable = False
        return filled

    def repeat(self, times: int) -> None:
        """Each row so far."""
        self._rows, self._length = self._rows[: self._length].repeat(times, axis=0), self._length * times


class _Live:
    """Its arrays are replaced by longer ones whenever the column has stepped."""

    _custody: Custody
    _recorder: Recorder
    _arrays: dict[str, _GrowingArray]

    def _begin(self, custody: Custody, recorder: Recorder, **arrays: _GrowingArray) -> None:
        vars(self).update(_custody=custody, _recorder=recorder, _arrays=arrays)
        self._extend(**{name: array._rows for name, array in arrays.items()})
        self._plan(custody.open.context.recorders.append)

    def _plan(self, change: Callable[[Recorder], None]) -> None:
        change(self._recorder)
        self._custody.open.stepper.forget_plans()

    def _extend(self, **rows: np.ndarray) -> None:
        vars(self).update({name: self._arrays[name].extended(new) for name, new in rows.items()})

    def stop(self) -> None:
        """Record no further steps. What has been recorded stays."""
        recorders = self._custody.simulation.context.recorders
        if self._recorder in recorders and not self._custody.is_closed:
            with self._custody.changing():
                self._recorder.flush()
                self._plan(recorders.remove)
                for log in (view.field for op in self._recorder.ops() for view in op.writes()):
                    self._custody.open.context.backend.release(log)

    def __reduce__(self) -> Any:
        """A copy is the plain result so far."""
        plain: Any = type(self).__bases__[-1]
        return plain, tuple(getattr(self, name) for name in plain.__dataclass_fields__)


class LiveSpikes(_Live, Spikes):
    def __init__(self, custody: Custody, layer: Layer, element: int) -> None:
        context = layer.context
        if whole_number("element", element, 0) >= context.settings.nbatch:
            raise ValueError(f"the batch elements are 0 to {context.settings.nbatch - 1}, not {element}")

        counter = SpikeCounter(meant_keyword(custody.open.model.readers[layer.name].record))

        def take(times: np.ndarray, frames: SparseFrames) -> None:
            own = frames.only(np.arange(len(frames.counts)) % context.settings.nbatch == element)
            spike_value = present(getattr(layer, "spikeValue", None))
            counter.spike_value = spike_value if np.ndim(spike_value) == 0 else None
            if (revision := counter.revision(own.values)) > 1:
                self._arrays["times"].repeat(revision)
                self._arrays["neurons"].repeat(revision)
            spike_times, neurons = counter.listed(own.values, times.repeat(own.counts), own.indices)
            self._extend(times=spike_times, neurons=neurons, frame_times=times)
            vars(self).update(lists_each=counter.has_counted_all)

        vars(self).update(shape=layer.size, dt=context.dt)
        self._begin(
            custody,
            SpikeRecorder(layer.spike_history, context.ranks.everyone, take, for_all=True),
            times=_GrowingArray(np.float64),
            neurons=_GrowingArray(np.int64),
            frame_times=_GrowingArray(np.float64),
        )


class LiveTrace(_Live, Trace):
    def __init__(self, custody: Custody, layer: Layer, variable: str, neurons: Any, every: int) -> None:
        context, chosen = layer.context, chosen_neurons(layer, on_host(neurons))
        require_variable(layer, variable)

        def take(times: np.ndarray, values: np.ndarray) -> None:
            self._extend(times=times, values=np.concatenate(context.ranks.batch.gather_all(values), axis=1))

        recorder = ValueRecorder(layer, variable, chosen, whole_number("every", every, 1), take)
        vars(self).update(neurons=chosen, variable=variable)
        self._begin(
            custody,
            recorder,
            times=_GrowingArray(np.float64),
            values=_GrowingArray(recorder.dtype, context.settings.nbatch, len(chosen)),
        )


def start_recording(
    custody: Custody, name: str, variable: str | None, neurons: Any, every: int, element: int
) -> LiveSpikes | LiveTrace:
    layer = custody.open[name]
    if not isinstance(layer, Layer):
        raise TypeError(f"{layer.subject} is not a layer, so it has no neurons to record")
    if variable is None:
        if neurons is not None or every != 1:
            raise TypeError(
                f"all spikes are recorded: neurons and every are for a variable, as in record({name!r}, 'V')"
            )
        return LiveSpikes(custody, layer, element)
    if element != 0:
        raise TypeError("a variable is recorded in all batch elements: element is for spikes")
    return LiveTrace(custody, layer, variable, neurons, every)
