"""Pooling and unpooling, one cell of the windows at a time, in row order."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from petapy.backends.numpy import Arrays
from petapy.backends.numpy.kernels.delivery import finish
from petapy.backends.registry import kernel
from petapy.ir.delivery import Delivery, TapAxis
from petapy.ir.pooling import (
    BY_SOURCES,
    NO_WINNER,
    MaxPool,
    SumPool,
    Unpool,
    window_bounds,
    window_length,
    window_start,
)


def _cells_along(axis: TapAxis, sources: int, targets: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    first, end = window_bounds(axis, sources, targets)
    for cell in range(window_length(axis)):
        source = window_start(axis, np.arange(targets)) + cell
        exists = (source >= first) & (source < end)
        yield source[exists], np.flatnonzero(exists)


def _cells(op: Delivery) -> Iterator[tuple[Any, Any]]:
    """For each cell, the index of the sources that lie there and of their targets."""
    rows = _cells_along(op.y, op.source.shape[1], op.target.shape[1])
    columns = _cells_along(op.x, op.source.shape[2], op.target.shape[2])
    for (source_y, target_y), (source_x, target_x) in itertools.product(rows, columns):
        yield np.s_[:, source_y[:, None], source_x], np.s_[:, target_y[:, None], target_x]


@kernel(SumPool, "numpy")
def sum_pool(op: SumPool, array: Arrays) -> None:
    sums, counts = np.zeros(op.target.shape, np.float32), np.zeros((1, *op.target.shape[1:3], 1), np.float32)
    for senders, receivers in _cells(op):
        sums[receivers] += array(op.source)[senders]
        counts[receivers] += 1
    finish(op, sums / (counts.clip(1) if op.divisor == BY_SOURCES else np.float32(op.divisor)), array)


@kernel(MaxPool, "numpy")
def max_pool(op: MaxPool, array: Arrays) -> None:
    best, winners = np.full(op.target.shape, -np.inf, np.float32), np.full(op.target.shape, NO_WINNER)
    cells = list(enumerate(_cells(op)))
    for cell, (senders, receivers) in cells if op.ties == "last" else cells[::-1]:
        values = array(op.source)[senders]
        wins = (values >= best[receivers]) | np.isnan(values)
        if op.skips_zeros:
            wins &= values != 0
        best[receivers] = np.where(wins, values, best[receivers])
        winners[receivers] = np.where(wins, cell, winners[receivers])
    if op.winners:
        array(op.winners)[...] = winners
    finish(op, np.where(winners == NO_WINNER, 0, best), array)


@kernel(Unpool, "numpy")
def unpool(op: Unpool, array: Arrays) -> None:
    received = np.zeros(op.target.shape, np.float32)
    for senders, receivers in _cells(op):
        row, column = (
            receivers[1] - op.y.first_target(senders[1]),
            receivers[2] - op.x.first_target(senders[2]),
        )
        cell = row * window_length(op.x.reversed()) + column
        sent = np.where(array(op.winners)[senders] == cell[..., None], array(op.source)[senders], 0)
        if op.keeps_strongest:
            is_stronger = (abs(sent) > abs(received[receivers])) | np.isnan(sent)
            received[receivers] = np.where(is_stronger, sent, received[receivers])
        else:
            received[receivers] += sent
    finish(op, received, array)
