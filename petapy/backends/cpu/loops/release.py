"""Stochastic delivery. A stream is a tuple of three words, each held in an int64."""

from typing import Any

import numpy as np

from petapy.backends.cpu.loops.calling import compiled, inlined
from petapy.backends.cpu.stages import Plane
from petapy.ir.release import LARGEST_WORD
from petapy.ir.taus import COMPONENTS

_FIRST, _SECOND, _THIRD = COMPONENTS.values()
Stream = tuple[Any, Any, Any]


@inlined
def _place(plane: Plane, element: int, y: int, x: int, feature: int) -> int:
    return element * plane.batch_stride + y * plane.y_stride + x * plane.x_stride + feature * plane.f_stride


@inlined
def _value(plane: Plane, element: int, y: int, x: int, feature: int) -> Any:
    return plane.data[_place(plane, element, y, x, feature)]


@inlined
def _load_stream(streams: Any, y: int, x: int, feature: int) -> Stream:
    return (
        np.int64(_value(streams[0], 0, y, x, feature)),
        np.int64(_value(streams[1], 0, y, x, feature)),
        np.int64(_value(streams[2], 0, y, x, feature)),
    )


@inlined
def _store_stream(streams: Any, y: int, x: int, feature: int, stream: Stream) -> None:
    for word in range(3):
        streams[word].data[_place(streams[word], 0, y, x, feature)] = stream[word]


@inlined
def _stepped(word: int, component: tuple[int, ...]) -> int:
    mask, k, q, r = component
    return (((word & mask) << k) & LARGEST_WORD) ^ ((((word << q) & LARGEST_WORD) ^ word) >> r)


@inlined
def _draw(stream: Stream) -> tuple[Stream, int]:
    z1, z2, z3 = _stepped(stream[0], _FIRST), _stepped(stream[1], _SECOND), _stepped(stream[2], _THIRD)
    return (z1, z2, z3), z1 ^ z2 ^ z3


@inlined
def _tap(axis: Any, source: int, target: int) -> int:
    return target * axis.target_step - source * axis.source_step + axis.offset


@inlined
def _targets(axis: Any, source: int, existing: tuple[int, int]) -> range:
    first = -(_tap(axis, source, 0) // axis.target_step)
    return range(max(first, existing[0]), min(first + axis.taps // axis.target_step, existing[1]))


@inlined
def _sources(axis: Any, target: int) -> range:
    stop = _tap(axis, 0, target) // axis.source_step + 1
    return range(stop - axis.taps // axis.source_step, stop)


@inlined
def _is_in(plane: Plane, y: int, x: int) -> bool:
    return 0 <= y < plane.ny and 0 <= x < plane.nx


@inlined
def _weight(weights: Any, along_y: Any, along_x: Any, sender: Any, receiver: Any) -> Any:
    taps = weights.rows[_tap(along_y, sender[0], receiver[0])]
    taps += weights.columns[_tap(along_x, sender[1], receiver[1])]
    return weights.field[_value(weights.sources, 0, *sender) + taps + _value(weights.targets, 0, *receiver)]


@compiled
def release_by_source(
    source: Plane,
    target: Plane,
    streams: Any,
    weights: Any,
    along_y: Any,
    along_x: Any,
    dt: float,
    rows: tuple[int, int],
    columns: tuple[int, int],
) -> None:
    for element in range(source.batch):
        for sender in np.ndindex(source.ny, source.nx, source.nf):
            activity = _value(source, element, *sender)
            if activity == 0:
                continue
            threshold, stream = np.float64(activity * dt) * LARGEST_WORD, _load_stream(streams, *sender)
            for y in _targets(along_y, sender[0], rows):
                for x in _targets(along_x, sender[1], columns):
                    for feature in range(target.nf):
                        stream, word = _draw(stream)
                        if word + 1 <= threshold and _is_in(target, y, x):
                            weight = _weight(weights, along_y, along_x, sender, (y, x, feature))
                            target.data[_place(target, element, y, x, feature)] += weight
            _store_stream(streams, sender[0], sender[1], sender[2], stream)


@compiled
def release_to_row(
    task: int, source: Plane, target: Plane, streams: Any, weights: Any, along_y: Any, along_x: Any, dt: float
) -> None:
    for column, target_feature, element in np.ndindex(target.nx, target.nf, target.batch):
        receiver = (task, column, target_feature)
        stream, total = _load_stream(streams, *receiver), _value(target, element, *receiver)
        for y in _sources(along_y, task):
            for x in _sources(along_x, column):
                for feature in range(source.nf):
                    stream, word = _draw(stream)
                    activity = (
                        _value(source, element, y, x, feature) if _is_in(source, y, x) else np.float32(0)
                    )
                    if word < np.float64(activity * dt) * LARGEST_WORD:
                        total += _weight(weights, along_y, along_x, (y, x, feature), receiver)
        target.data[_place(target, element, *receiver)] = total
        _store_stream(streams, task, column, target_feature, stream)
