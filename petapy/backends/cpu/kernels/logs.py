"""Logs of spikes and values."""

from petapy.backends.cpu.stages import Loop, Stage
from petapy.backends.registry import kernel
from petapy.ir.logs import LogSpikes, LogValues, PlaySpikes

# The cycles that the spikes of one step take, at a guess.
_SPIKE_WORK = 100


@kernel(LogSpikes, "cpu")
def log_spikes(op: LogSpikes) -> list[Stage]:
    return [Stage(Loop("logs", "log_spikes"), vars(op), elements=op.end.shape[0], work=_SPIKE_WORK)]


@kernel(LogValues, "cpu", types=("float32", "float64"))
def log_values(op: LogValues) -> list[Stage]:
    batch = op.source.shape[0]
    source = op.source.in_a_row() if op.source.is_dense else op.source
    arguments = {"source": source, "neurons": op.neurons.field, "row": op.row.field, "log": op.log}
    return [Stage(Loop("logs", "log_values"), arguments, elements=batch, work=2 * op.neurons.size)]


@kernel(PlaySpikes, "cpu")
def play_spikes(op: PlaySpikes) -> list[Stage]:
    return [Stage(Loop("logs", "play_spikes"), vars(op), work=_SPIKE_WORK)]
