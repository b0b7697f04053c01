"""Logs of spikes and values. Only the device knows how many spikes there are, so each thread takes several."""

from petapy.backends.cuda.code import BLOCK, KernelCode, Launch
from petapy.backends.cuda.context import LoweringContext
from petapy.backends.registry import kernel
from petapy.ir.logs import LogSpikes, LogValues, PlaySpikes

# A thread stands for about this many neurons, most of which are silent.
_NEURONS_PER_THREAD = 64


def _threads(neurons: int) -> int:
    return BLOCK * (1 + neurons // (BLOCK * _NEURONS_PER_THREAD))


@kernel(LogSpikes, "cuda")
def log_spikes(op: LogSpikes, context: LoweringContext) -> list[Launch]:
    code = KernelCode("log_spikes")
    for name, view in zip(("counts", "listed_neurons", "listed_values", "starts"), op.reads(), strict=True):
        code.view(name, view)
    for name, view in zip(("ends", "neurons", "values"), op.writes(), strict=True):
        code.output(name, view)
    statements = [
        "const Index first = starts(at.b, 0, 0, 0), count = counts(at.b, 0, 0, 0);",
        "for (Index spike = at.f; spike < count; spike += points.f) {",
        "    neurons(at.b, 0, 0, first + spike) = listed_neurons(at.b, 0, 0, spike);",
        "    values(at.b, 0, 0, first + spike) = listed_values(at.b, 0, 0, spike);",
        "}",
        "if (at.f == 0) ends(at) = int(first + count);",
    ]
    batch, _, _, neurons = op.lists.neurons.shape
    return [code.launch_per_point((batch, 1, 1, _threads(neurons)), statements)]


@kernel(LogValues, "cuda", types=("float32", "float64"))
def log_values(op: LogValues, context: LoweringContext) -> list[Launch]:
    code = KernelCode("log_values")
    for name, view in zip(("source", "neurons", "row"), op.reads(), strict=True):
        code.view(name, view)
    code.output("logged", op.log)
    statements = [
        "const Point neuron = source.shape.point(neurons[at.f]);",
        "if (row[0] >= 0) logged(at.b, row[0], 0, at.f) = source(at.b, neuron.y, neuron.x, neuron.f);",
    ]
    return [code.launch_per_point((op.log.shape[0], 1, 1, op.log.shape[3]), statements)]


@kernel(PlaySpikes, "cuda")
def play_spikes(op: PlaySpikes, context: LoweringContext) -> list[Launch]:
    def launch(name: str, *statements: str) -> Launch:
        code = KernelCode(name)
        for variable in ("bounds", "places", "values"):
            code.view(variable, getattr(op, variable))
        code.output("target", op.target)
        return code.launch_per_point((1, 1, 1, _threads(op.target.size)), statements)

    return [
        launch(
            "clear_spikes",
            "if (bounds[0] < 0) for (Index n = at.f; n < target.shape.f; n += points.f) target[n] = 0.0f;",
            "else for (Index n = bounds[0] + at.f; n < bounds[1]; n += points.f) target[places[n]] = 0.0f;",
        ),
        launch(
            "play_spikes",
            "for (Index n = bounds[2] + at.f; n < bounds[3]; n += points.f) target[places[n]] = values[n];",
        ),
    ]
