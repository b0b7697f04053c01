"""Stochastic delivery. All streams make their first draw, then their second, and so on."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from petapy.backends.numpy import Arrays
from petapy.backends.registry import kernel
from petapy.ir.release import LARGEST_WORD, Release, ReleaseBySource, ReleaseByTarget
from petapy.ir.taus import COMPONENTS, next_word

# The y, x and feature of some neurons.
Neurons = tuple[np.ndarray, ...]


@contextmanager
def _streams(op: Release, array: Arrays) -> Iterator[SimpleNamespace]:
    stored = {name: array(view)[0] for name, view in zip(COMPONENTS, op.streams, strict=True)}
    streams = SimpleNamespace(**stored)
    yield streams
    for name, words in stored.items():
        words[...] = getattr(streams, name)


def _thresholds(op: Release, activity: np.ndarray) -> np.ndarray:
    return (activity * np.float32(op.dt)).astype(float) * LARGEST_WORD


def _lie_in(neurons: Neurons, rows: range, columns: range) -> np.ndarray:
    y, x, _ = neurons
    return (rows.start <= y) & (y < rows.stop) & (columns.start <= x) & (x < columns.stop)


def _chosen(neurons: Neurons, choice: np.ndarray) -> Neurons:
    return tuple(np.broadcast_to(index, choice.shape)[choice] for index in neurons)


def _weights(op: Release, array: Arrays, sources: Neurons, targets: Neurons) -> np.ndarray:
    tap_y, tap_x = (
        targets[n] * axis.target_step - sources[n] * axis.source_step + axis.offset
        for n, axis in enumerate([op.y, op.x])
    )
    weights = op.weights
    ends = array(weights.sources)[0][sources] + array(weights.targets)[0][targets]
    return array(weights.field.view()).reshape(-1)[ends + weights.rows[tap_y] + weights.columns[tap_x]]


@kernel(ReleaseBySource, "numpy")
def release_by_source(op: ReleaseBySource, array: Arrays) -> None:
    _, ny, nx, nf = op.target.shape
    senders = np.indices(op.source.shape[1:], sparse=True)
    patch = (op.y.taps // op.y.target_step, op.x.taps // op.x.target_step, nf)
    with _streams(op, array) as streams:
        for source, target in zip(array(op.source), array(op.target), strict=True):
            thresholds, sums = _thresholds(op, source), target.astype(float)
            for q, p, g in np.ndindex(patch):
                receivers = (
                    op.y.first_target(senders[0]) + q,
                    op.x.first_target(senders[1]) + p,
                    np.array(g),
                )
                draws = (source != 0) & _lie_in(receivers, op.rows, op.columns)
                passes = draws & (next_word(streams, draws) + 1.0 <= thresholds)
                passes &= _lie_in(receivers, range(ny), range(nx))
                reached = _chosen(receivers, passes)
                np.add.at(sums, reached, _weights(op, array, _chosen(senders, passes), reached))
            target[...] = sums


@kernel(ReleaseByTarget, "numpy")
def release_by_target(op: ReleaseByTarget, array: Arrays) -> None:
    _, ny, nx, nf = op.source.shape
    receivers = np.indices(op.target.shape[1:], sparse=True)
    first_y, first_x = op.y.reversed().first_target(receivers[0]), op.x.reversed().first_target(receivers[1])
    window = (op.y.taps // op.y.source_step, op.x.taps // op.x.source_step, nf)
    with _streams(op, array) as streams:
        for source, target in zip(array(op.source), array(op.target), strict=True):
            thresholds, sums = _thresholds(op, source), target.astype(float)
            for q, p, f in np.ndindex(window):
                y, x, _ = senders = (first_y + q, first_x + p, np.array(f))
                passes = next_word(streams) < thresholds[y.clip(0, ny - 1), x.clip(0, nx - 1), f]
                passes &= _lie_in(senders, range(ny), range(nx))
                sums[passes] += _weights(op, array, _chosen(senders, passes), _chosen(receivers, passes))
            target[...] = sums
