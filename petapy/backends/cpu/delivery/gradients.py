"""The gradient of shared weights. Each task has some of the weights, and sums over the batch on its own."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from petapy.backends.cpu.delivery import events
from petapy.backends.cpu.delivery.areas import SHORTEST_TASK_CYCLES
from petapy.backends.cpu.delivery.events import SIFT, Canvas, Keys, Sample
from petapy.backends.cpu.delivery.geometry import (
    Fold,
    Shapes,
    even_part,
    fold,
    offsets,
    power_of_two_up_to,
    source_taps,
    spread_stride,
    target_taps,
)
from petapy.backends.cpu.delivery.panels import Panels, entries, in_parts, padded
from petapy.backends.cpu.delivery.tiles import TILES, Tile, best_tile
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Loop, Scratch, Stage
from petapy.backends.sizes import ceil_divide, round_up
from petapy.ir.delivery import Filter, Gradient
from petapy.ir.fields import Field, View, table

# So many positions at a time keep both factors in cache. Wider tiles have more sums to load and store.
BLOCK_POSITIONS = 128 if LANES >= 16 else 96
# A task has about these rows and columns of the weight matrix.
TASK_ROWS, TASK_COLUMNS = 288, 128
# If that leaves fewer tasks, the positions are split as well.
FEWEST_TASKS = 8
# Each slab has sums of its own to clear and to add up, which should be a small share of its work.
LEAST_CYCLES_PER_SUM = 20
SPARSE_TASK_FEATURES, MOST_SPARSE_TASKS = 32, 16

_ONE = table("no scale", np.ones(1), 0)


def scaling(op: Gradient) -> dict[str, View | bool]:
    return {"scale": op.scale or _ONE, "rounded": op.scale is not None}


class Product(NamedTuple):
    """The gradient as (sources in a window, positions) times (positions, targets in a group).

    A task has `near` features of the source and `far` features of the target, and one of at most `slabs`
    shares of the positions.
    """

    cycles: float
    y: Fold
    x: Fold
    near: int
    far: int
    tile: Tile
    slabs: int


def _share(features: int, most: int, unit: int) -> int:
    """Equal parts of about `most`, in whole units unless one part is all."""
    return min(features, round_up(ceil_divide(features, max(1, round(features / max(1, most)))), unit))


def _product(shapes: Shapes, repeats: int) -> Product:
    y, x = fold(shapes.y, shapes.target.ny), fold(shapes.x, shapes.target.nx, repeats)
    taps, group, positions = y.span * x.span, y.group * x.group, y.positions * x.positions
    near = _share(shapes.source.nf, min(TASK_ROWS // taps, TASK_COLUMNS), 1)
    far = _share(shapes.target.nf, TASK_COLUMNS // group, 2 * LANES)
    if (near, far) == (shapes.source.nf, shapes.target.nf) and positions < FEWEST_TASKS * BLOCK_POSITIONS:
        # There are too few positions to share out, and a single task would leave the other threads idle.
        far = _share(far, max(far // 2, 2 * LANES), 2 * LANES)
    tile = best_tile(taps * near, group * far, positions)
    copying = positions * (y.advance * x.advance * near / LANES + group * (2 + far / LANES))
    parts = ceil_divide(shapes.source.nf, near) * ceil_divide(shapes.target.nf, far)
    cycles = tile.cycles(taps * near, group * far, positions) + copying
    sums = taps * near * round_up(group * far, tile.width)
    worthwhile = int(cycles / (SHORTEST_TASK_CYCLES + LEAST_CYCLES_PER_SUM * sums))
    return Product(parts * cycles, y, x, near, far, tile, min(ceil_divide(FEWEST_TASKS, parts), worthwhile))


@cache
def product(shapes: Shapes) -> Product:
    """Neighbours along x may fill the vectors: a pair, or as many as fit in one. More of them do not pay."""
    fewest = shapes.y.source_step * shapes.x.source_step * shapes.target.nf
    alone, grouped = _product(shapes, 1), _product(shapes, max(2, LANES // fewest))
    # A group has more sums, which may leave too little work for a second thread.
    idles_threads = grouped.slabs < 2 <= alone.slabs
    return grouped if grouped.cycles * (2 if idles_threads else 1) < alone.cycles else alone


def dense_cycles(shapes: Shapes) -> float:
    return min(product(shapes).cycles, product(shapes.reversed()).cycles)


class GradientOperand(NamedTuple):
    """Room for some features of one block of a view, in cells of group_rows * group_columns neurons."""

    neurons: Any  # a View, which the loop sees as a Plane
    features: int
    group_rows: int
    group_columns: int
    cells_down: int
    cells_across: int
    cell: int
    line: int
    values: Scratch


class Sharing(NamedTuple):
    """A task has one part of the weights, `rows` rows of a panel, and one slab of the blocks of positions."""

    rows: int
    parts: int
    slabs: int
    blocks: int
    blocks_across: int


def _oriented(op: Gradient) -> tuple[Shapes, Filter, View, View]:
    """The vectors run along the far side's features, so the side that fills them better goes there."""

    def cycles(shapes: Shapes, weights: Filter, *_: View) -> float:
        scattered = len(weights.targets) > 1 and abs(weights.targets[1] - weights.targets[0]) > 1
        # Storing a sum out of order takes about a cycle more.
        count = shapes.y.taps * shapes.x.taps * shapes.source.nf * shapes.target.nf
        return product(shapes).cycles + (count if scattered else 0)

    as_given = Shapes.of(op), op.sums, op.source, op.target
    turned = Shapes.of(op).reversed(), op.sums.reversed(), op.target, op.source
    return min(as_given, turned, key=lambda option: cycles(*option))


def dense_stages(op: Gradient, sample: Sample) -> list[Stage]:
    shapes, weights, near_view, far_view = _oriented(op)
    cycles, y, x, near, far, tile, most_slabs = product(shapes)
    taps = source_taps(shapes.y, y, np.arange(y.span)), source_taps(shapes.x, x, np.arange(x.span))
    rows = in_parts(entries(*taps, weights.sources), near)
    columns = in_parts(entries(target_taps(shapes.y, y), target_taps(shapes.x, x), weights.targets), far)
    columns = padded(columns.reshape(len(columns), -1, 3), tile.width)
    panels = Panels.of(weights, rows, columns, columns.shape[1])

    across = even_part(x.positions, BLOCK_POSITIONS)
    down = even_part(y.positions, round(BLOCK_POSITIONS / across))
    pixel = spread_stride(near) if near % 64 == 0 else near
    height, width = y.sources_for(down), x.sources_for(across)
    line = spread_stride(width * pixel + LANES)
    left = GradientOperand(near_view, near, 1, 1, height, width, pixel, line, Scratch(height * line))
    cell = spread_stride(max(panels.width, y.group * x.group * far + -far % LANES))
    right = GradientOperand(
        far_view, far, y.group, x.group, down, across, cell, across * cell, Scratch(down * across * cell)
    )

    parts, blocks_across = len(rows) * panels.panels, ceil_divide(x.positions, across)
    blocks = ceil_divide(y.positions, down) * blocks_across
    size = y.span * x.span * near * panels.width
    slabs = power_of_two_up_to(min(blocks, most_slabs))
    sharing = Sharing(size // panels.width, parts, slabs, blocks, blocks_across)
    common = {
        "sums": weights.field,
        "panels": panels,
        "sharing": sharing,
        "slab_totals": Field(
            "gradient slabs", (1, 1, 1, parts * slabs * size if slabs > 1 else 1), np.float64
        ),
        "elements": Scratch(panels.width, np.int64),
    }
    arguments = {
        **common,
        **scaling(op),
        "source": op.source,
        "sample": sample,
        "y": y,
        "x": x,
        "left": left,
        "right": right,
        "tile": TILES.index(tile),
        "tile_shape": (tile.rows, tile.width),
        "window": tile.padded(offsets((y.span, line), (x.span, pixel), (near, 1))),
        "lines": offsets((down, y.advance * line)),
        "partial": Scratch(size + tile.rows * panels.width),
        "totals": Scratch(size, np.float64),
    }
    stages = [
        Stage(
            Loop("gradients", "correlate_dense"), arguments, None, parts * slabs, op.source.shape[0] * cycles
        )
    ]
    if slabs > 1:
        stages.append(Stage(Loop("gradients", "add_slabs"), common, None, parts, parts * slabs * size))
    return stages


def sparse_stage(op: Gradient, sample: Sample) -> Stage:
    shapes = Shapes.of(op)
    features = max(SPARSE_TASK_FEATURES, ceil_divide(shapes.source.nf, MOST_SPARSE_TASKS))
    features = even_part(shapes.source.nf, features)
    patches, columns = events.patch_entries(op.sums, shapes, shapes.target.nf)
    # The patches of each task's features come together.
    patches = padded(patches, features).reshape(*patches.shape[:2], -1, features, 3).transpose(2, 0, 1, 3, 4)
    panels = Panels.of(op.sums, patches, columns, columns.size // 3)
    canvas, size = Canvas.of(shapes, shapes.target.nf), panels.size // len(patches)
    neurons = shapes.source.nx * features + SIFT
    arguments = {
        **scaling(op),
        "source": op.source,
        "target": op.target,
        "sample": sample,
        "sums": op.sums.field,
        "panels": panels,
        "features": features,
        "task_rows": panels.depth // len(patches),
        "canvas": canvas,
        "keys": Keys.of(shapes, features),
        "window": Scratch((shapes.target.ny + 1) * canvas.stride),
        "indices": Scratch(neurons, np.int32),
        "values": Scratch(neurons),
        "elements": Scratch(panels.width, np.int64),
        "partial": Scratch(size),
        "totals": Scratch(size, np.float64),
    }
    work = op.source.shape[0] * events.cycles_by_neuron(shapes, 0.02)
    return Stage(Loop("gradients", "correlate_sparse"), arguments, None, len(patches), work)
