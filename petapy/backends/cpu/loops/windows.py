"""Copies of parts of a layer, with zeros where the layer ends."""

from petapy.backends.cpu.loops.calling import inlined
from petapy.backends.cpu.loops.vectors import Code, Value, at, routine
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Plane, Pointer


@routine
def clear(code: Code, values: Value, count: Value) -> None:
    """It writes whole vectors, so up to one more than asked."""
    for index in code.range(0, count, LANES):
        code.store(values + index, code.vector(0))


@routine
def copy_runs(
    code: Code, source: Value, source_stride: Value, out: Value, out_stride: Value, runs: Value, run: Value
) -> None:
    """It reads no further than each run, but fills the run's last vector with zeros."""
    whole = run & -LANES
    rest = code.first_lanes(run - whole)
    for number in code.range(0, runs):
        origin, place = source + number * source_stride, out + number * out_stride
        for index in code.range(0, whole, LANES):
            code.store(place + index, code.load(origin + index))
        with code.when(whole.compare("<", run)):
            code.store(place + whole, code.load_part(origin + whole, rest))


@inlined
def copy_window(
    source: Plane, top: int, left: int, rows: int, columns: int, out: Pointer, stride: int
) -> None:
    """Each row of `out` needs room for one vector more."""
    first_row, end_row = max(0, top), min(source.ny, top + rows)
    first_column, end_column = max(0, left), min(source.nx, left + columns)
    if end_row - first_row < rows or end_column - first_column < columns:
        clear(out, rows * stride)
    if first_column < end_column:
        origin = at(source.data, first_row * source.y_stride + first_column * source.nf)
        place = at(out, (first_row - top) * stride + (first_column - left) * source.nf)
        run = (end_column - first_column) * source.nf
        copy_runs(origin, source.y_stride, place, stride, end_row - first_row, run)
