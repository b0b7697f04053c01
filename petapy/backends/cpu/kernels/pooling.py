"""Pooling and unpooling. One loop serves all of them, with a rule for combining the values of a window."""

from typing import NamedTuple

import numpy as np

from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Loop, Receiver, Scratch, Stage
from petapy.backends.registry import kernel
from petapy.backends.sizes import ceil_divide
from petapy.ir.delivery import Delivery, TapAxis
from petapy.ir.fields import Field, View
from petapy.ir.pooling import (
    BY_SOURCES,
    MaxPool,
    SumPool,
    Unpool,
    window_bounds,
    window_length,
    window_start,
)

# How many features the loop can take at a time. It takes the most that there are.
CHUNKS = tuple(2**power for power in range((8 * LANES).bit_length()))
TILE_FLOATS = 2048
TASK_CYCLES = 20_000


class PoolingWalk(NamedTuple):
    """One axis. Target j visits counts[j] sources, from firsts[j] on, `step` apart.

    The number of the cell that joins source i and target j is the sum, over both axes, of
    source_cells[i] + target_cells[j].
    """

    firsts: np.ndarray
    counts: np.ndarray
    step: int
    source_cells: np.ndarray
    target_cells: np.ndarray


def chunks_of(rule: str) -> tuple[int, ...]:
    """A winner takes a register of its own."""
    return CHUNKS[:-1] if "winner" in rule else CHUNKS


def _walk(op: Delivery, axis: TapAxis, dimension: int, cell_stride: int) -> PoolingWalk:
    sources, targets = np.arange(op.source.shape[dimension]), np.arange(op.target.shape[dimension])
    first, end = window_bounds(axis, len(sources), len(targets))
    if isinstance(op, Unpool):
        cells = -axis.first_target(sources) * cell_stride, targets * cell_stride
    else:
        cells = sources * cell_stride, -window_start(axis, targets) * cell_stride
    # Of equal values, the one that is visited later wins. Where nobody asks, forwards is faster.
    if isinstance(op, MaxPool) and op.winners and op.ties == "first":
        return PoolingWalk(end - 1, end - first, -1, *cells)
    return PoolingWalk(first, end - first, 1, *cells)


def _stages(op: Delivery, rule: str, winners: View | None = None) -> list[Stage]:
    batch, ny, nx, nf = op.target.shape
    if not op.target.size:
        return []
    chunk = max(size for size in chunks_of(rule) if size <= nf)
    vectors = ceil_divide(nf, chunk) * max(1, chunk // LANES)
    work = ny * nx * vectors * (4 + 2 * window_length(op.y) * window_length(op.x))
    task_rows, tile_columns = max(1, ny * TASK_CYCLES // work), min(nx, max(1, TILE_FLOATS // nf))
    window_columns = window_length(op.x.reversed() if isinstance(op, Unpool) else op.x)
    # Stores that go straight to memory overlap with the loads; those of a receiver wait their turn.
    is_direct = not (op.accumulate or op.epilogue)
    arguments = {
        "source": op.source,
        # A rule that has no use for a view is given the source.
        "winners": winners or op.source,
        "target": op.target if is_direct else op.source,
        "is_direct": is_direct,
        "divisor": float(op.divisor if isinstance(op, SumPool) else 1),
        "rows": _walk(op, op.y, 1, window_columns),
        "columns": _walk(op, op.x, 2, 1),
        "size": (ny, nx),
        "chunk": chunk,
        "task_rows": task_rows,
        "tile_columns": nx if is_direct else tile_columns,
        "tile": Scratch(tile_columns * nf),
        "receiver": Receiver(op.target, op.accumulate, op.epilogue),
    }
    return [Stage(Loop("pooling", "pool", (rule,)), arguments, batch, ceil_divide(ny, task_rows), work)]


@kernel(SumPool, "cpu")
def sum_pool(op: SumPool) -> list[Stage]:
    rules: dict[float, str] = {1: "sum", BY_SOURCES: "mean of sources"}
    return _stages(op, rules.get(op.divisor, "mean"))


@kernel(MaxPool, "cpu")
def max_pool(op: MaxPool) -> list[Stage]:
    if op.skips_zeros:
        winners = op.winners or Field("unused winners", op.target.shape).view()
        return _stages(op, "nonzero winner", winners)
    return _stages(op, "winner" if op.winners else "maximum", op.winners)


@kernel(Unpool, "cpu")
def unpool(op: Unpool) -> list[Stage]:
    return _stages(op, "strongest routed" if op.keeps_strongest else "routed sum", op.winners)
