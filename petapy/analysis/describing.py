"""Words and tables about a file, a checkpoint, a run or a model."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from petapy.analysis.checkpoint import Checkpoint
from petapy.analysis.diagnosis import failures
from petapy.analysis.folders import NotJoinable, Output
from petapy.analysis.network import Network
from petapy.analysis.run import Run
from petapy.analysis.survey import Survey
from petapy.analysis.sweeps import RunComparison, SweepRuns
from petapy.connections.base import Connection
from petapy.connections.pooling import WindowedConnection
from petapy.connections.sparse import SparseConn
from petapy.connections.weighted import WeightedConnection
from petapy.core.checking import varying_parameters
from petapy.core.schema import Unavailable
from petapy.engine.building import BuiltModel
from petapy.engine.memory import needed_bytes, shortage
from petapy.io.hdf5.codes import Codes
from petapy.io.sparse_reading import batch_size
from petapy.modelfile.document import Document
from petapy.modelfile.text import value_text
from petapy.parallel.resources import total_host_memory
from petapy.storage.checkpoints.folders import parts
from petapy.storage.checkpoints.manifest import MANIFEST, verify
from petapy.units import size_text
from petapy.weights.geometry import AxisGeometry


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """After a blank line. Without rows there is nothing."""
    cells = [headings, *([str(cell) for cell in row] for row in rows)]
    if len(cells) > 1:
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        yield ""
        for row in cells:
            yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _frame_text(output: Output) -> str:
    """In the order of a model's parameters: nx, ny, nf."""
    if "weights" not in output.kind:
        ny, nx, nf = output.values.shape[1:4]
        return f"{nx} x {ny} x {nf}"
    arbors, patches, nyp, nxp, nfp = output.values.shape[1:]
    return f"{patches} patches of {nxp} x {nyp} x {nfp}" + (f" in {arbors} arbors" if arbors > 1 else "")


def _times_text(output: Output) -> str:
    ends = [*output.times[:1], *output.times[-1:]]
    return " to ".join(dict.fromkeys(f"{time:.10g}" for time in ends)) or "none"


def describe_output(output: Output) -> Iterator[str]:
    yield f"Kind:        {output.kind}"
    if not len(output):
        yield "Frames:      0"
        return
    yield f"Frames:      {len(output)}, {batch_size(output)} at each time"
    yield f"Times:       {_times_text(output)}"
    yield f"Each frame:  {_frame_text(output)}"
    yield f"As an array: {output.values.shape}, {size_text(output.values.size * output.values.dtype.itemsize)}"
    last = output.values[-1]
    finite = last[np.isfinite(last)]
    facts = [f"{np.count_nonzero(last) / last.size:.2%} not zero"]
    if finite.size:
        facts.insert(
            0, f"from {finite.min():.6g} to {finite.max():.6g}, mean {finite.mean(dtype=np.float64):.6g}"
        )
    if finite.size < last.size:
        facts.append(f"{last.size - finite.size} NaN or infinite")
    yield f"Last frame:  {', '.join(facts)}"


def describe_outputs(outputs: Mapping[str, Output]) -> Iterator[str]:
    def row(name: str) -> list[object]:
        try:
            output, remark = outputs[name], ""
        except NotJoinable as error:
            output, remark = error.part, " in each block"
        return [name, output.kind, _frame_text(output) + remark, len(output), _times_text(output)]

    return _table(["Name", "Kind", "Each frame", "Frames", "Times"], map(row, outputs))


def describe_file(outputs: Mapping[str, Output]) -> Iterator[str]:
    if len(outputs) == 1:
        yield from describe_output(*outputs.values())
    else:
        yield f"The file holds {len(outputs)} arrays."
        yield from describe_outputs(outputs)


def describe_codes(codes: Codes) -> Iterator[str]:
    yield f"{codes!r}. Items that were left out: {len(codes.skipped):,}."
    yield f"From the run in {codes.settings['run']}, with {codes.settings['coder']}."


def _size_on_disk(folder: Path) -> str:
    return size_text(sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()))


def describe_checkpoint(checkpoint: Checkpoint) -> Iterator[str]:
    """Raises DataError if a file is not as it was written."""
    folders = parts(checkpoint.path)
    for folder in folders:
        verify(folder)
    state = "its checksums agree" if (folders[0] / MANIFEST).exists() else "it has no checksums"
    size = _size_on_disk(checkpoint.path)
    yield f"A checkpoint of t = {checkpoint.time:.10g}, step {checkpoint.step}: {size}, and {state}."
    yield from describe_outputs(checkpoint.arrays)


def describe_run(run: Run) -> Iterator[str]:
    survey = Survey(run)
    yield survey.progress
    yield from describe_outputs(run.outputs)
    yield from _table(["Probe", "Files"], ([name, len(probe.paths)] for name, probe in run.probes.items()))
    yield from _table(["Checkpoint", "Time"], ([x.path, f"{x.time:.10g}"] for x in run.checkpoints))
    yield from _table(["Parameter", "Between steps"], run.set_values.items())
    for title, explanation in failures(survey):
        yield f"\n{title}. {explanation}"


def describe_sweep(sweep: SweepRuns) -> Iterator[str]:
    comparison = RunComparison(sweep)
    yield comparison.summary
    yield from _table(comparison.headings, comparison.cells())


def describe_grid(document: Document) -> Iterator[str]:
    """The values of each run of a model's sweep."""
    runs = list(zip(*(sweep.entries for sweep in document.sweeps), strict=True))
    yield f"A sweep of {len(runs)} runs."
    yield from _table(
        ["run", *(f"{sweep.group}.{sweep.parameter}" for sweep in document.sweeps)],
        ([number, *(value_text(entry.value) for entry in entries)] for number, entries in enumerate(runs)),
    )


def _pairs(axis: AxisGeometry) -> int:
    """How many pre and post positions are joined. Only the patches near the two ends are cut short."""
    edge = min(axis.pre // 2, axis.patch * axis.cell)
    ends = np.concatenate([np.arange(edge), np.arange(axis.pre - edge - axis.pre % 2, axis.pre)])
    return int(axis.in_use(ends).sum()) + (axis.pre - len(ends)) * axis.patch


def count_synapses(connection: Connection) -> int:
    """Between real neurons of one batch element. For random wiring, the expected number."""
    if isinstance(connection, SparseConn):
        connection.choice.attach()
        return round(connection.choice.expected)
    if not isinstance(connection, WeightedConnection | WindowedConnection):
        return math.prod(connection.pre.size)
    features = connection.pre.nf * (connection.post.nf if isinstance(connection, WeightedConnection) else 1)
    return _pairs(connection.geometry.y) * _pairs(connection.geometry.x) * features * connection.arbors


def _connection_facts(connection: object) -> tuple[str, int | None, str]:
    """Its patch, its synapses, and the weights that it stores, as far as they are known without plugins."""
    try:
        if not isinstance(connection, Connection):
            return "", None, "?"
        synapses, patch, weights = count_synapses(connection), "", ""
        if isinstance(connection, WeightedConnection | WindowedConnection):
            patch = f"{connection.geometry.nxp} x {connection.geometry.nyp}"
        if isinstance(connection, WeightedConnection) and connection.held():
            weights = f"{math.prod(connection.weights.shape):,}"
        return patch, synapses, f"{synapses:,}" if isinstance(connection, SparseConn) else weights
    except Unavailable:
        return "", None, "?"


def describe_model(model: BuiltModel) -> Iterator[str]:
    network, settings = Network(model.context.document), model.context.settings
    steps = max(0, math.ceil(settings.stopTime / settings.dt - 0.5))
    yield f"{settings.nx} x {settings.ny}, a batch of {settings.nbatch}, {steps:,} steps of {settings.dt:g}."
    layers, neurons = [], 0
    for name, layer in network.layers.items():
        ny, nx, nf = network.size(layer)
        neurons += ny * nx * nf
        layers.append(
            [name, layer.keyword, layer.get("phase", 0), f"{nx} x {ny} x {nf}", f"{ny * nx * nf:,}"]
        )
    yield from _table(["Layer", "Type", "Phase", "Shape", "Neurons"], layers)
    connections, synapses = [], 0
    for member, pre, post, _ in network.links:
        patch, count, weights = _connection_facts(model.context.components.get(member.name))
        channel = member.get("channelCode", -1)
        synapses += count if count and channel >= 0 else 0
        counted = "?" if count is None else f"{count:,}"
        connections.append(
            [member.name, member.keyword, f"{pre} -> {post}", channel, patch, counted, weights]
        )
    yield from _table(
        ["Connection", "Type", "Layers", "Channel", "Patch", "Synapses", "Weights"], connections
    )
    yield from _table(["Probe", "Type"], ([name, probe.keyword] for name, probe in network.probes.items()))
    varying = (x for component in model.components for x in varying_parameters(component))
    yield from _table(
        ["Parameter", "Varies as"], ([f"{x.target.group.name}.{x.name}", repr(x)] for x in varying)
    )
    if not model.is_whole:
        yield f"\n{neurons:,} neurons. Synapses and memory depend on the plugins, which --plugins would run."
        return
    yield f"\n{neurons:,} neurons and {synapses:,} synapses that deliver, in each batch element."
    if message := shortage(model, total_host_memory()):
        yield f"On this machine alone, {message}."
    else:
        yield f"Its arrays take {size_text(needed_bytes(model))} of memory."
