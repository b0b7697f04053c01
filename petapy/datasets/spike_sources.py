"""Where given spikes come from: lists, an event camera's records, or an earlier run's file."""

import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from petapy.errors import DataError
from petapy.io.event_files import EventTable, table_of_hdf5, table_of_npy
from petapy.io.pvp import PvpFile
from petapy.io.recording import HDF5_SUFFIXES, Recording
from petapy.io.sparse_reading import batch_size, frame_blocks, open_frames, read_sparse
from petapy.ir.fields import Shape

_CHUNK_SPIKES = 1 << 18
# The share by which a time may be off if it was made by adding up ten million steps.
_DRIFT = 1e-9


class SpikeChunk(NamedTuple):
    """Spikes in any order. A place counts batch elements and then neurons. Without `values`, each is 1."""

    times: np.ndarray
    places: np.ndarray
    values: np.ndarray | None = None
    # The share by which the times may be off.
    rounding: float = 0.0


class SpikeSource(NamedTuple):
    """`read(chunk)` checks what it gives. A `batch` of 1 serves every batch element."""

    chunks: list[range]
    read: Callable[[range], SpikeChunk]
    batch: int = 1
    # True if its spikes of time 0 are a state to start from.
    has_start: bool = False
    # The file of the layer whose spikes these are, if any.
    frames: PvpFile | Recording | None = None


class CameraClock(NamedTuple):
    """A record's t stands for (t - origin) * unit, in ms."""

    origin: float
    unit: float


def _chunks(count: int) -> list[range]:
    return list(itertools.starmap(range, itertools.pairwise([*range(0, count, _CHUNK_SPIKES), count])))


def _rounding(times: np.ndarray) -> float:
    return max(float(np.finfo(times.dtype).eps) / 2, _DRIFT) if times.dtype.kind == "f" else 0.0


def _first_outside(numbers: np.ndarray, length: int) -> int | None:
    """The position of the first that is not a whole number from 0 and below `length`."""
    is_inside = (numbers >= 0) & (numbers < length)
    if numbers.dtype.kind == "f":
        is_inside &= numbers == np.floor(numbers)
    return None if is_inside.all() else int(is_inside.argmin())


def _numbers(name: str, values: Any) -> np.ndarray:
    try:
        numbers = np.array(values, ndmin=1)
    except ValueError:
        raise DataError(f"{name} must be one list of numbers, with an entry for each spike") from None
    if numbers.ndim > 1 or numbers.dtype.kind not in "biuf":
        raise DataError(f"{name} must be one list of numbers, not {numbers.dtype} of shape {numbers.shape}")
    return numbers


def listed_source(shape: Shape, times: Any, neurons: Any, elements: Any = None) -> SpikeSource:
    """`shape` is the layer's, with its batch. A single number serves all spikes."""
    given = {"times": times, "neurons": neurons, "elements": 0 if elements is None else elements}
    lists = {name: _numbers(name, values) for name, values in given.items()}
    if len({len(lists[name]) for name in lists if np.ndim(given[name])}) > 1:
        lengths = " and ".join(f"{len(lists[name])} {name}" for name in lists if np.ndim(given[name]))
        raise DataError(f"each spike needs one of each, but there are {lengths}")
    if lists["neurons"].dtype.kind == "b":
        raise DataError("neurons must be numbers, not flags. numpy.flatnonzero gives the numbers of a mask")
    times, neurons, numbers = np.broadcast_arrays(*lists.values())
    size = math.prod(shape[1:])
    for kind, values, length in (("neuron", neurons, size), ("batch element", numbers, shape[0])):
        if (n := _first_outside(values, length)) is not None:
            raise DataError(
                f"spike {n}, at {times[n]:.10g} ms, is for {kind} {values[n]:.10g}, "
                f"but the layer has the {kind}s 0 to {length - 1}"
            )
    places = numbers.astype(np.int64) * size + neurons.astype(np.int64)

    def read(chunk: range) -> SpikeChunk:
        rows = slice(chunk.start, chunk.stop)
        return SpikeChunk(times[rows], places[rows], rounding=_rounding(times))

    return SpikeSource(_chunks(len(times)), read, 1 if elements is None else shape[0])


def camera_source(shape: Shape, table: EventTable, clock: CameraClock) -> SpikeSource:
    """A layer with one feature takes events of one polarity. With more, OFF is feature 0 and ON is feature 1."""
    _, ny, nx, nf = shape
    first = table.read(slice(0, 1))
    for field, length, parameter in (("y", ny, "ny"), ("p", nf, "nf")):
        if field not in first and length > 1:
            raise DataError(
                f"the events have no field {field}, so the layer's {parameter} must be 1, not {length}"
            )
    for field, values in first.items():
        _numbers(f"the field {field}", values)

    def read(chunk: range) -> SpikeChunk:
        columns, zeros = table.read(slice(chunk.start, chunk.stop)), np.zeros(len(chunk), np.int8)
        if len(t := columns["t"]) != len(chunk):
            raise DataError(f"event {chunk.start + len(t)} is no longer in the file")
        x, y, p = columns["x"], columns.get("y", zeros), columns.get("p", zeros)
        features = np.where(p < 0, p + 1, p) if nf > 1 else p != first.get("p", 0)
        for values, length in ((x, nx), (y, ny), (features, nf)):
            if (n := _first_outside(values, length)) is not None:
                event = ", ".join(f"{field} = {column[n]}" for field, column in columns.items())
                raise DataError(
                    f"event {chunk.start + n} ({event}) lies outside the layer, which has nx = {nx}, ny = {ny} and "
                    f"nf = {nf}{'. Two polarities need nf = 2' * (values is features and nf == 1)}"
                )
        places = y.astype(np.int64)
        for values, length in ((x, nx), (features, nf)):
            places *= length
            np.add(places, values, out=places, casting="unsafe")
        return SpikeChunk(
            np.subtract(t, clock.origin, dtype=np.float64) * clock.unit, places, rounding=_rounding(t)
        )

    return SpikeSource(_chunks(table.length), read)


def _run_source(shape: Shape, place: str) -> SpikeSource:
    output = open_frames(place)
    if output.values.shape[1:] != shape[1:]:
        raise DataError(
            f"{place} has frames of (ny, nx, nf) = {output.values.shape[1:]}, the layer {shape[1:]}"
        )
    times, batch = output.times, batch_size(output)
    if batch not in (1, shape[0]):
        raise DataError(f"{place} has {batch} batch elements, so nbatch must be {batch}, not {shape[0]}")

    def read(chunk: range) -> SpikeChunk:
        listed = read_sparse(output, chunk)
        frames = chunk.start + listed.frame_numbers()
        if not (is_finite := np.isfinite(listed.values)).all():
            raise DataError(f"frame {frames[is_finite.argmin()]} of {place} holds NaN or infinity")
        places = frames % batch * math.prod(shape[1:]) + listed.indices
        return SpikeChunk(times[frames], places, listed.values, _DRIFT)

    return SpikeSource(frame_blocks(output), read, batch, has_start=True, frames=output)


def file_source(shape: Shape, path: Path, member: str | None, clock: CameraClock) -> SpikeSource:
    suffix, table = path.suffix.lower(), None
    if suffix == ".npy":
        table = table_of_npy(path)
    elif suffix in HDF5_SUFFIXES:
        table = table_of_hdf5(path, member)
    elif suffix != ".pvp":
        raise DataError(f"{path} must be a .pvp, .npy or HDF5 file")
    if table is None:
        return _run_source(shape, f"{path}:{member}" if member else str(path))
    return camera_source(shape, table, clock)
