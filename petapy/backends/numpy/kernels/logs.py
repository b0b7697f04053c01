"""Logs of spikes and values."""

from petapy.backends.numpy import Arrays
from petapy.backends.registry import kernel
from petapy.ir.logs import LogSpikes, LogValues, PlaySpikes


@kernel(LogSpikes, "numpy")
def log_spikes(op: LogSpikes, array: Arrays) -> None:
    array(op.end)[...] = array(op.start) + array(op.lists.count)
    for element, (start, end) in enumerate(zip(array(op.start).flat, array(op.end).flat, strict=True)):
        for log, listed in ((op.neurons, op.lists.neurons), (op.values, op.lists.values)):
            array(log)[element, 0, 0, start:end] = array(listed)[element, 0, 0, : end - start]


@kernel(LogValues, "numpy", types=("float32", "float64"))
def log_values(op: LogValues, array: Arrays) -> None:
    if (row := array(op.row).item()) >= 0:
        source = array(op.source)
        array(op.log)[:, row, 0] = source.reshape(len(source), -1)[:, array(op.neurons).reshape(-1)]


@kernel(PlaySpikes, "numpy")
def play_spikes(op: PlaySpikes, array: Arrays) -> None:
    old_first, old_end, first, end = array(op.bounds).flat
    places, values, target = (array(view).reshape(-1) for view in (op.places, op.values, op.target))
    target[slice(None) if old_first < 0 else places[old_first:old_end]] = 0
    target[places[first:end]] = values[first:end]
