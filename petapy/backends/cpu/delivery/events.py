"""Event-driven kernels, which add one patch for each active source neuron, and when to use them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from petapy.backends.cpu.delivery.areas import Areas, is_only_stored
from petapy.backends.cpu.delivery.geometry import Shapes, even_part, offsets, spread_stride, vectors_in
from petapy.backends.cpu.delivery.panels import Panels, entries, in_parts, packed_field, packing_stage, padded
from petapy.backends.cpu.delivery.tiles import LONGEST_CHUNK
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Pointer, Scratch, Stage
from petapy.backends.sizes import ceil_divide, round_up
from petapy.ir.delivery import Deliver, Filter
from petapy.ir.fields import Field, View

SAMPLES = 128
# With this many source features, the patches of one position are summed in registers before they are added.
MANY_FEATURES = 8
# With fewer, one position follows the other before its stores have reached the cache.
QUICK_POSITION_FEATURES = 64
# Neurons are sifted so many at a time. A list of active ones needs room for that many more.
SIFT = 8
# Stretches of this many neurons are skipped if all are silent.
STRETCH = 32


class Sample(NamedTuple):
    """A batch element is sparse if fewer than `limit` of these neurons are active.

    They are fixed by the shape, so every task finds the same answer without waiting for a count.
    """

    neurons: np.ndarray
    limit: int

    @classmethod
    def of(cls, source: View, sparse_cycles: Callable[[float], float], dense_cycles: float) -> "Sample":
        limit = int(np.searchsorted([sparse_cycles(n / SAMPLES) for n in range(SAMPLES + 1)], dense_cycles))
        # Multiples of these irrational numbers cover the three axes evenly and match no lattice.
        fractions = np.arange(1, SAMPLES + 1)[:, None] * np.sqrt([2, 3, 5]) % 1
        return cls((fractions * source.shape[1:]).astype(np.int64) @ source.strides[1:], limit)


class Canvas(NamedTuple):
    """Rows of the far side of the patches, with margins so wide that no patch is cut along x."""

    stride: int
    margin: int
    # Per source row, the first row of its patch. Per source column, where its patch begins in a row.
    tops: np.ndarray
    places: np.ndarray
    # The source columns that reach any target.
    first_column: int
    end_column: int
    patch_rows: int
    run: int

    @classmethod
    def of(cls, shapes: Shapes, features: int) -> "Canvas":
        y, x = shapes.reaches()
        run = x.entries * features
        margin = round_up(run, LANES)
        stride = spread_stride(2 * margin + shapes.target.nx * features + LANES)
        first, end = x.sources_of(0, shapes.target.nx)
        return cls(stride, margin, y.starts, margin + x.starts * features, first, end, y.entries, run)


class Keys(NamedTuple):
    """The patch of source (y, x, f) is number rows[y] + columns[x] + f."""

    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, shapes: Shapes, features: int) -> "Keys":
        y, x = shapes.reaches()
        return cls(y.cells * shapes.x.target_step * features, x.cells * features)


class Events(NamedTuple):
    weights: Field
    # Weights are [part][chunk][patch][vector]. `vector_places` says where each vector of a patch lands.
    patches: int
    chunks: int
    chunk_vectors: int
    vector_places: np.ndarray
    canvas: Canvas
    keys: Keys
    column_step: int
    sums: Scratch
    # Scratch for the active neurons of an area: their indices in their rows, and their values.
    active_indices: Pointer
    active_values: Pointer
    # For each busy position: the end of its neurons, its place in a row, and the key of index 0.
    # With few features, two numbers for each busy stretch instead.
    positions: Pointer
    # For each source row, the end of its positions.
    row_ends: Pointer


def patch_vectors(shapes: Shapes) -> int:
    rows, columns = (ceil_divide(axis.taps, axis.target_step) for axis in (shapes.y, shapes.x))
    return rows * vectors_in(columns * shapes.target.nf)


def cycles_by_neuron(shapes: Shapes, density: float) -> float:
    """To add the patch of each active neuron on its own."""
    neurons = math.prod(shapes.source)
    fixed = neurons / LANES + 2 * math.prod(shapes.target) / LANES + 30 * shapes.source.ny
    return fixed + density * neurons * (30 + 2 * patch_vectors(shapes))


def cycles(shapes: Shapes, density: float) -> float:
    if shapes.source.nf < MANY_FEATURES:
        return cycles_by_neuron(shapes, density)
    neurons, vectors = math.prod(shapes.source), patch_vectors(shapes)
    floats = vectors * LANES * shapes.source.nf * shapes.y.target_step * shapes.x.target_step
    per_neuron = 2 + vectors * (0.6 if floats < 6000 else 1.0 if floats < 1_000_000 else 2.0)
    busy_positions = shapes.source.ny * shapes.source.nx * (1 - (1 - density) ** shapes.source.nf)
    fixed = cycles_by_neuron(shapes, 0) + neurons / 4
    return fixed + busy_positions * (15 + 2.5 * vectors) + density * neurons * per_neuron


def patch_entries(weights: Filter, shapes: Shapes, features: int) -> tuple[np.ndarray, np.ndarray]:
    """A matrix with a row per patch, (y cell, x cell, f), and a column per entry, (part, y, x * feature)."""
    y, x = shapes.y, shapes.x
    patches = entries(np.arange(y.target_step), np.arange(x.target_step), weights.sources)
    y_taps, x_taps = (np.arange(0, axis.taps, axis.target_step) for axis in (y, x))
    return patches, padded(in_parts(entries(y_taps, x_taps, weights.targets), features), LANES)


def _column_step(shapes: Shapes) -> int:
    """A load that straddles two recent stores must wait, so patches that overlap are kept apart in time."""
    if shapes.source.nf >= QUICK_POSITION_FEATURES:
        return 1
    return ceil_divide(shapes.x.taps, shapes.x.source_step) + 1


def can_add_in_place(op: Deliver, areas: Areas) -> bool:
    """Whether patches can go straight into the target, with the same bits as by way of a canvas."""
    narrowest = min(area.right - area.left for area in areas.tasks) * areas.features
    return is_only_stored(op, areas.features) and op.source.shape[3] < MANY_FEATURES and narrowest >= LANES


def plan(weights: Filter, shapes: Shapes, areas: Areas) -> tuple[Events, Stage]:
    """The loop's argument, and the stage that packs its weights."""
    canvas = Canvas.of(shapes, areas.features)
    places = offsets((canvas.patch_rows, canvas.stride), (vectors_in(canvas.run), LANES))
    by_position = shapes.source.nf >= MANY_FEATURES
    chunk = even_part(len(places), LONGEST_CHUNK) if by_position else len(places)
    rows, columns = patch_entries(weights, shapes, areas.features)
    panels = Panels.of(
        weights, rows, padded(columns.reshape(areas.parts, -1, 3), chunk * LANES), chunk * LANES
    )
    packed = packed_field(weights, ("events", shapes, areas.features), panels.size)
    source_rows = max(1, *(area.end_row - area.first_row for area in areas.tasks))
    row = shapes.source.nx * shapes.source.nf
    neurons = (source_rows * row if by_position else STRETCH) + SIFT
    records = source_rows * (shapes.source.nx if by_position else ceil_divide(row, STRETCH))
    events = Events(
        weights=packed,
        patches=panels.depth,
        chunks=panels.panels // areas.parts,
        chunk_vectors=chunk,
        vector_places=places,
        canvas=canvas,
        keys=Keys.of(shapes, shapes.source.nf),
        column_step=_column_step(shapes),
        sums=Scratch(areas.height * canvas.stride),
        active_indices=Scratch(neurons, np.int32),
        active_values=Scratch(neurons),
        positions=Scratch(3 * (records + 2), np.int64),
        row_ends=Scratch(source_rows + 1, np.int64),
    )
    return events, packing_stage(weights, panels, packed)
