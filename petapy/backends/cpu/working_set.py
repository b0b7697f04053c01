"""How a coding problem is laid out for coordinate descent on a working set, and the stages of its rounds.

A site is one position of the code, with all its features. Sites are cut into plots, and each plot lists its members:
the neurons that are active or about to be. A row of plots, a band, is one task. Bands that are not neighbours share no
pixel, so the even ones are swept at once, and then the odd ones. All of this follows from shapes alone.

A field of type `Any` in these tuples is a view or a scratch here, and a Plane or a pointer in the loops.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from petapy.backends.cpu.delivery import direct, events, winograd
from petapy.backends.cpu.delivery.blocks import Blocks
from petapy.backends.cpu.delivery.geometry import Shapes, offsets, spread_stride, vectors_in
from petapy.backends.cpu.delivery.panels import Panels, packed_field, packing_stage, padded
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Loop, Scratch, Stage
from petapy.backends.sizes import ceil_divide, round_up
from petapy.ir.delivery import Deliver, TapAxis
from petapy.ir.fields import Field, View
from petapy.ir.solving import CodingProblem

_SWEEPS = 16
# The residual is built afresh after so many rounds, since each move of a member rounds it.
ROUNDS_OF_A_RESIDUAL = 24
# A round's first sweep moves each member to its own best value. Later ones overshoot more and more, up to a limit.
_RELAXATION_GROWTH, _MOST_RELAXATION = 0.1, 1.5
# After the first sweep, a plot rests while all violations around it are below this fraction of the scan's largest.
_ENOUGH_FOR_A_ROUND = 0.2
# Violations below this fraction of the tolerance are left alone. With more, the energy is noticeably higher.
NEGLIGIBLE = np.float32(0.2)
# An element is left to the accelerated LCA when a sweep costs as much as this many of its iterations.
_DEAREST_SWEEP = 1.3
# The least sites of a plot. Smaller plots come to rest sooner, but take more bookkeeping.
_PLOT_ROWS, _PLOT_COLUMNS = 8, 16
# A feature's vectors are taken so many at a time.
UNROLL = 4


class Plots(NamedTuple):
    """Their number and size, and for each plot what the rounds know of it."""

    bands: int
    across: int
    rows: int
    columns: int
    capacity: int
    # How many members it has, and the last rounds in which it was scanned and in which a member moved.
    counts: Any
    scanned: Any
    moved: Any
    # Its largest violation in its last scan, and in its last scan or sweep.
    worst: Any
    unrest: Any


class Members(NamedTuple):
    """Two numbers of each kind for a member, with room for `capacity` members in each plot."""

    # Where its patch begins in the padded residual, and its feature.
    names: Any
    # Its value, and its reach: 1 over its feature's squared norm, negated if pixels are hidden, or 0 until needed.
    values: Any


class WholeFeatures(NamedTuple):
    """Each is `vectors` whole vectors, which lie at `places` from where its patch begins."""

    weights: Field
    vectors: int
    places: np.ndarray


class Sites(NamedTuple):
    """The patch of site (y, x) begins at first + y * down + x * across in the padded residual."""

    ny: int
    nx: int
    nf: int
    first: int
    down: int
    across: int


class Goal(NamedTuple):
    threshold: Any
    tol: Any
    positive: bool


class Standing(NamedTuple):
    """For each batch element. It is `stopped` once it is finished or left to the accelerated LCA."""

    excess: Any
    iterations: Any
    finished: Any
    stopped: Any


def _margins(axis: TapAxis, sites: int, pixels: int) -> tuple[int, int]:
    return max(0, axis.offset), max(0, (sites - 1) * axis.source_step - axis.offset + axis.taps - pixels)


def _plot_side(axis: TapAxis, least: int, block: int) -> int:
    """Whole blocks of the scan, and so long that no patch reaches past the next plot's."""
    return round_up(max(least, ceil_divide(axis.taps, axis.source_step) - 1), block)


class WorkingSet:
    def __init__(self, problem: CodingProblem) -> None:
        self.problem = problem
        self.batch, ny, nx, nf = problem.code.shape
        _, height, width, channels = problem.input.shape
        (top, bottom), (left, right) = _margins(problem.y, ny, height), _margins(problem.x, nx, width)
        # The last vector of a patch's row may pass its end, but must stay out of the next row.
        self._pitch = pitch = spread_stride((left + width + right) * channels + LANES)
        self._corner = top * pitch + left * channels
        self.residual = self._field("padded residual", (top + height + bottom) * pitch)
        # 1 where the residual counts, and 0 in its margins and under the mask.
        self.visible = self._field("visible", self.residual.shape[3], batch=None if problem.mask else 1)
        first = self._corner - problem.y.offset * pitch - problem.x.offset * channels
        self.sites = Sites(ny, nx, nf, first, problem.y.source_step * pitch, problem.x.source_step * channels)
        self._scan = Deliver(
            source=self.pixels_of(self.residual),
            target=problem.code,
            weights=problem.weights.reversed(),
            y=problem.y.reversed(),
            x=problem.x.reversed(),
        )
        self._shapes = Shapes.of(self._scan)
        self._method = min(direct, winograd, key=lambda method: method.best_blocking(self._shapes).cycles)
        self._blocking = self._method.best_blocking(self._shapes)
        self.plots = self._plots()
        size = 2 * self.plots.bands * self.plots.across * self.plots.capacity
        self.members = Members(self._field("members", size, np.int32), self._field("member values", size))
        self.goal = Goal(problem.threshold, problem.tol, problem.positive)
        stopped = self._field("stopped", 1, np.int32)
        self.standing = Standing(problem.excess, problem.iterations, problem.finished, stopped)

    def _field(self, name: str, size: int, dtype: type = np.float32, batch: int | None = None) -> View:
        return Field(
            f"{self.problem.code.field.name} {name}", (batch or self.batch, 1, 1, size), dtype
        ).view()

    def pixels_of(self, padded_view: View) -> View:
        """Without the margins, shaped like the input."""
        shape = (padded_view.shape[0], *self.problem.input.shape[1:])
        return View(
            padded_view.field, 0, self._corner, shape, (padded_view.strides[0], self._pitch, shape[3], 1)
        )

    def _plots(self) -> Plots:
        y, x, sites = self.problem.y, self.problem.x, self.sites
        down, across = self._blocking.grids
        rows, columns = _plot_side(y, _PLOT_ROWS, down.step), _plot_side(x, _PLOT_COLUMNS, across.step)
        grid = ceil_divide(sites.ny, rows), ceil_divide(sites.nx, columns)
        # A minimiser needs no more active neurons than there are pixels. The way there takes some more.
        each = min(sites.nf, 3 * y.source_step * x.source_step * self.problem.input.shape[3] + 13)
        capacity = spread_stride(2 * min(rows, sites.ny) * min(columns, sites.nx) * each) // 2
        counters = [self._field(name, math.prod(grid), np.int32) for name in ("counts", "scanned", "moved")]
        violations = [self._field(name, math.prod(grid)) for name in ("plot worst", "unrest")]
        return Plots(*grid, rows, columns, capacity, *counters, *violations)

    def _features(self) -> tuple[WholeFeatures, Stage]:
        weights, shapes = self.problem.weights, self._shapes.reversed()
        rows, columns = events.patch_entries(weights, shapes, shapes.target.nf)
        columns = padded(columns.reshape(1, -1, 3), UNROLL * LANES)
        panels = Panels.of(weights, rows, columns, columns.shape[1])
        packed = packed_field(weights, "whole features", panels.size)
        places = offsets((shapes.y.taps, self._pitch), (vectors_in(shapes.x.taps * shapes.target.nf), LANES))
        vectors = panels.width // LANES
        return WholeFeatures(packed, vectors, np.resize(places, vectors)), packing_stage(
            weights, panels, packed
        )

    def _most_members(self, features: WholeFeatures) -> int:
        """In cycles: an iteration is two deliveries and a map, and a sweep passes twice over each member's feature."""
        iteration = 2 * self._blocking.cycles + 6 * math.prod(self._shapes.target)
        return int(_DEAREST_SWEEP * iteration / (60 + 3 * features.vectors))

    def round_stages(self) -> list[Stage]:
        features, packing = self._features()
        known = {"plots": self.plots, "goal": self.goal, "standing": self.standing}
        limits = {
            "most_iterations": self.problem.most_iterations,
            "most_members": self._most_members(features),
        }
        judging = Stage(
            Loop("scanning", "judge"), known | limits, self.batch, work=4 * self.plots.counts.shape[3]
        )
        return [
            packing,
            *self._rebuilding_stages(features),
            *self._scanning_stages(known),
            judging,
            *self._sweeping_stages(features),
        ]

    def _member_stages(
        self, function: str, features: WholeFeatures, work: float, **more: Any
    ) -> Iterator[Stage]:
        """A pass over all members, which may change the residual."""
        arguments = {"residual": self.residual, "visible": self.visible, "features": features, **more}
        arguments |= {"plots": self.plots, "members": self.members, "standing": self.standing}
        for parity in range(2):
            bands = len(range(parity, self.plots.bands, 2))
            yield Stage(Loop("sweeping", function), arguments | {"parity": parity}, self.batch, bands, work)

    def _rebuilding_stages(self, features: WholeFeatures) -> Iterator[Stage]:
        image, rows = self.problem.input, ceil_divide(self.problem.input.shape[1], self.plots.bands)
        pixels = {"residual": self.pixels_of(self.residual), "visible": self.pixels_of(self.visible)}
        arguments = {"image": image, "rows": rows, "standing": self.standing, **pixels}
        work = math.prod(image.shape[1:]) / LANES
        yield Stage(Loop("sweeping", "copy_image"), arguments, self.batch, self.plots.bands, work)
        yield from self._member_stages("subtract_members", features, work)

    def _scanning_stages(self, known: dict[str, Any]) -> list[Stage]:
        is_winograd, room = self._method is winograd, 2 * (self.plots.capacity + 1)
        blocks = Blocks.of(self._blocking, self._scan, self.sites.nf, reads_past_rows=is_winograd)
        dense, packing = self._method.plan(self._scan.weights, self._shapes, blocks, self.sites.nf)
        arguments = {
            "source": self._scan.source,
            "blocks": blocks,
            "dense": dense,
            "sites": self.sites,
            **known,
        }
        arguments |= {"members": self.members, "kept": Members(Scratch(room, np.int32), Scratch(room))}
        loop = Loop("scanning", "scan", ("winograd" if is_winograd else "direct",))
        return [packing, Stage(loop, arguments, self.batch, self.plots.bands, self._blocking.cycles)]

    def _sweeping_stages(self, features: WholeFeatures) -> Iterator[Stage]:
        for number in range(_SWEEPS):
            yield from self._member_stages(
                "sweep",
                features,
                self._blocking.cycles / 8,
                goal=self.goal,
                relaxation=min(_MOST_RELAXATION, 1 + _RELAXATION_GROWTH * number),
                enough=_ENOUGH_FOR_A_ROUND if number else 0.0,
            )

    def writing_stage(self) -> Stage:
        arguments = {
            "plots": self.plots,
            "members": self.members,
            "sites": self.sites,
            "code": self.problem.code,
        }
        work = math.prod(self._shapes.target) / 2
        return Stage(Loop("sweeping", "write_code"), arguments, self.batch, self.plots.bands, work)
