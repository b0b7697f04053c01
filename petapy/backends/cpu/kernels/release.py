"""Stochastic delivery, with the stream of one neuron in each lane of a vector.

The neurons that have streams are the owners, and those at the other end of their synapses are the partners.
A stream serves the batch elements in turn, so a task takes the whole batch, in a band of the owners' rows.
"""

from typing import NamedTuple

import numpy as np

from petapy.backends.cpu.delivery.events import SIFT
from petapy.backends.cpu.delivery.geometry import Reach, spread_stride
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Loop, Pointer, Scratch, Stage
from petapy.backends.registry import kernel
from petapy.backends.sizes import ceil_divide, round_up
from petapy.ir.delivery import TapAxis
from petapy.ir.fields import View
from petapy.ir.release import AddressedWeights, Release, ReleaseBySource, ReleaseByTarget

_CYCLES_PER_VECTOR = 10
_FEWEST_BANDS = 8


class Strips(NamedTuple):
    """The partners of a band, laid out so that those of a vector of owners lie side by side.

    Owners that are `period` columns apart use the same taps, and their partners are `advance` columns apart.
    So a row has a strip for each feature and each remainder of the column.
    """

    period: int
    advance: int
    patch_rows: int
    patch_columns: int
    strip_stride: int
    row_stride: int
    # Per row of owners, the first row of its partners. Per owner of the first period, their first column.
    tops: np.ndarray
    lefts: np.ndarray
    # Per row of owners or owner of the first period, and then per entry: what its tap adds to a weight's place.
    row_taps: np.ndarray
    column_taps: np.ndarray
    # Like `column_taps`: where in a row the partner's first feature is.
    places: np.ndarray
    # For each place in a row, where that partner is in a row of its view, or -1.
    neurons: np.ndarray
    # The partners that are drawn for.
    first_row: int
    end_row: int
    first_column: int
    end_column: int


class OwnerLanes(NamedTuple):
    """Scratch for one vector of owners."""

    # The three words of their streams, one after the other.
    words: Pointer
    limits: Pointer
    weight_starts: Pointer
    totals: Pointer


def _strips(owners: View, partners: View, y: TapAxis, x: TapAxis, weights: AddressedWeights) -> Strips:
    """The axes and the weights lead from the owners. All partners that their patches cover are drawn for."""
    (_, ny, nx, _), features = owners.shape, partners.shape[3]
    down, across = Reach.of(y, ny), Reach.of(x, min(nx, x.target_step))
    left, advance = int(across.starts[0]), x.source_step
    shifts, remainders = np.divmod(across.starts[:, None] - left + np.arange(across.entries), advance)
    stride = spread_stride(round_up(ceil_divide(nx, x.target_step), LANES) + int(shifts.max()))
    remainder, feature, place = np.ogrid[:advance, :features, :stride]
    column = left + place * advance + remainder
    neurons = column * partners.strides[2] + feature * partners.strides[3]
    return Strips(
        period=x.target_step,
        advance=advance,
        patch_rows=down.entries,
        patch_columns=across.entries,
        strip_stride=stride,
        row_stride=neurons.size,
        tops=down.starts,
        lefts=across.starts,
        row_taps=weights.rows[down.cells[:, None] + np.arange(down.entries) * y.target_step],
        column_taps=weights.columns[across.cells[:, None] + np.arange(across.entries) * x.target_step],
        places=remainders * features * stride + shifts,
        neurons=np.where((column >= 0) & (column < partners.shape[2]), neurons, -1),
        first_row=int(down.starts[0]),
        end_row=int(down.starts[-1]) + down.entries,
        first_column=left,
        end_column=int(column.max()) + 1,
    )


def _rows_per_patch(y: TapAxis) -> int:
    """Owners that are further apart than this have no partner in common."""
    return ceil_divide(y.taps, y.source_step)


def _varies_by_position(places: View) -> bool:
    return any(places.shape[axis] > 1 and places.strides[axis] for axis in (1, 2))


def _stage(op: Release, weights: AddressedWeights, strips: Strips, tops: range, height: int) -> Stage:
    """For the bands that begin at these rows."""
    by_source = isinstance(op, ReleaseBySource)
    owners, partners = (op.source, op.target) if by_source else (op.target, op.source)
    spans = [np.ptp(strips.tops[top : top + height]) for top in tops]
    rows = int(max(spans, default=0)) + strips.patch_rows
    arguments = {
        "owners": owners,
        "partners": partners,
        "streams": op.streams,
        "weights": weights.field,
        "owner_places": weights.sources,
        "partner_places": weights.targets,
        "dt": float(op.dt),
        "strips": strips,
        "bands": (tops.start, tops.step, height),
        "canvas": Scratch(rows * strips.row_stride + LANES, np.float32 if by_source else np.uint32),
        "lists": (Scratch(strips.row_stride + SIFT, np.int32), Scratch(strips.row_stride + SIFT)),
        "lanes": OwnerLanes(
            Scratch(3 * LANES, np.uint32), Scratch(LANES, np.uint32), Scratch(LANES, np.int64), Scratch(LANES)
        ),
    }
    variant = _varies_by_position(weights.sources), _varies_by_position(weights.targets)
    loop = Loop("release", "release", (by_source, *variant))
    draws = owners.size * strips.patch_rows * strips.patch_columns * partners.shape[3]
    work = _CYCLES_PER_VECTOR * draws / LANES * height / tops.step
    return Stage(loop, arguments, tasks=len(tops), work=work)


@kernel(ReleaseBySource, "cpu")
def release_by_source(op: ReleaseBySource) -> list[Stage]:
    """Neighbouring bands add to the same targets, so the even ones go first and then the odd ones."""
    strips = _strips(op.source, op.target, op.y, op.x, op.weights)._replace(
        first_row=op.rows.start,
        end_row=op.rows.stop,
        first_column=op.columns.start,
        end_column=op.columns.stop,
    )
    height = _rows_per_patch(op.y)
    return [
        _stage(op, op.weights, strips, range(first, op.source.shape[1], 2 * height), height)
        for first in (0, height)
    ]


@kernel(ReleaseByTarget, "cpu")
def release_by_target(op: ReleaseByTarget) -> list[Stage]:
    y, weights, ny = op.y.reversed(), op.weights.reversed(), op.target.shape[1]
    strips = _strips(op.target, op.source, y, op.x.reversed(), weights)
    height = min(_rows_per_patch(y), ceil_divide(ny, _FEWEST_BANDS))
    return [_stage(op, weights, strips, range(0, ny, height), height)]
