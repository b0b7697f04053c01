"""Copies of parts of a layer, with zeros where the layer ends."""

from petapy.backends.cpu.delivery.geometry import FLOATS_PER_LINE
from petapy.backends.cpu.loops.calling import inlined
from petapy.backends.cpu.loops.vectors import Code, LoopValue, at, routine
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Plane, Pointer

# The processor does not foresee the jump from one run to the next.
RUNS_AHEAD = 4


@routine
def clear(code: Code, values: LoopValue, count: LoopValue) -> None:
    """It writes whole vectors, so up to one more than asked."""
    for index in code.range(0, count, LANES):
        code.store(values + index, code.vector(0))


@routine
def clear_runs(code: Code, out: LoopValue, stride: LoopValue, runs: LoopValue, run: LoopValue) -> None:
    """It writes no further than each run, which must be at least a vector long."""
    for number in code.range(0, runs):
        place = out + number * stride
        for index in code.range(0, run - LANES, LANES, unroll=2):
            code.store(place + index, code.vector(0))
        code.store(place + (run - LANES), code.vector(0))


@routine
def prefetch_runs(code: Code, values: LoopValue, stride: LoopValue, runs: LoopValue, run: LoopValue) -> None:
    for number in code.range(0, runs):
        for index in code.range(0, run, FLOATS_PER_LINE):
            code.prefetch(values + number * stride + index, cache_level=2)


@routine
def copy_runs(
    code: Code,
    source: LoopValue,
    source_stride: LoopValue,
    out: LoopValue,
    out_stride: LoopValue,
    runs: LoopValue,
    run: LoopValue,
) -> None:
    """It reads no further than each run, but fills the run's last vector with zeros."""
    whole = run & -LANES
    rest = code.first_lanes(run - whole)
    for number in code.range(0, runs):
        origin, place = source + number * source_stride, out + number * out_stride
        for index in code.range(0, whole, LANES):
            code.store(place + index, code.load(origin + index))
            code.prefetch(origin + index + source_stride * RUNS_AHEAD)
        with code.when(whole.compare("<", run)):
            code.store(place + whole, code.load_part(origin + whole, rest))


@inlined
def copy_window(
    source: Plane, top: int, left: int, rows: int, columns: int, out: Pointer, stride: int
) -> None:
    """Each row of `out` needs room for one vector more."""
    first_column, end_column = max(0, left), min(source.nx, left + columns)
    margin, run = (first_column - left) * source.nf, (end_column - first_column) * source.nf
    for row in range(rows):
        line = at(out, row * stride)
        if run <= 0 or not 0 <= top + row < source.ny:
            clear(line, columns * source.nf)
            continue
        clear(line, margin)
        origin = at(source.data, (top + row) * source.y_stride + first_column * source.nf)
        copy_runs(origin, source.y_stride, at(line, margin), 0, 1, run)
        clear(at(line, margin + run), (left + columns - end_column) * source.nf)
