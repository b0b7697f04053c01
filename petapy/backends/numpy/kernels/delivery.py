"""Delivery and weight gradients, one tap at a time, in float64."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from petapy.backends.numpy import Arrays
from petapy.backends.numpy.kernels.equations import evaluate
from petapy.backends.registry import kernel
from petapy.ir.delivery import (
    Correlation,
    Deliver,
    DeliverPatches,
    Delivery,
    Gradient,
    Patches,
    PatchGradient,
    TapAxis,
)
from petapy.ir.fields import View

# For each tap along one axis: its number, the sources that use it, and their targets.
Taps = list[tuple[int, np.ndarray, np.ndarray]]


def _filter_taps(axis: TapAxis, sources: int, targets: int) -> Taps:
    taps = []
    for tap in range(axis.taps):
        target, rest = np.divmod(tap + np.arange(sources) * axis.source_step - axis.offset, axis.target_step)
        used = (rest == 0) & (target >= 0) & (target < targets)
        taps.append((tap, np.flatnonzero(used), target[used]))
    return taps


def _patch_taps(axis: TapAxis, owners: int, others: int) -> Taps:
    taps = []
    for entry in range(axis.taps // axis.target_step):
        other = axis.first_target(np.arange(owners)) + entry
        used = (other >= 0) & (other < others)
        taps.append((entry, np.flatnonzero(used), other[used]))
    return taps


def _synapses(
    taps: Any, op: Delivery | Correlation, near: View, far: View
) -> Iterator[tuple[int, int, Any, Any]]:
    """Each tap (r, s), with the index of the neurons that it joins in either view."""
    rows, columns = taps(op.y, near.shape[1], far.shape[1]), taps(op.x, near.shape[2], far.shape[2])
    for (r, near_y, far_y), (s, near_x, far_x) in itertools.product(rows, columns):
        yield r, s, np.s_[:, near_y[:, None], near_x], np.s_[:, far_y[:, None], far_x]


def _patches(patches: Patches, array: Arrays) -> np.ndarray:
    flat, size = array(patches.field.view()).reshape(-1)[patches.offset :], math.prod(patches.size)
    return flat[: len(flat) // size * size].reshape(-1, *patches.size)


def finish(op: Delivery, sums: np.ndarray, array: Arrays) -> None:
    """Store what a delivery has sent, and run its epilogue."""
    target = array(op.target)
    target[...] = target + sums if op.accumulate else sums
    if op.epilogue:
        evaluate(op.epilogue, array)


def _rounded(contributions: np.ndarray, op: Gradient, array: Arrays) -> np.ndarray:
    """Sum over the batch."""
    return (contributions if op.scale is None else np.rint(contributions * array(op.scale).item())).sum(0)


@kernel(Deliver, "numpy")
def deliver(op: Deliver, array: Arrays) -> None:
    weights = array(op.weights.field.view()).reshape(-1)[op.weights.indices()].astype(float)
    source, sums = array(op.source).astype(float), np.zeros(op.target.shape)
    for r, s, senders, receivers in _synapses(_filter_taps, op, op.source, op.target):
        sums[receivers] += np.ascontiguousarray(source[senders]) @ weights[:, r, s]
    finish(op, sums, array)


@kernel(DeliverPatches, "numpy")
def deliver_patches(op: DeliverPatches, array: Arrays) -> None:
    patches, table = _patches(op.weights, array), array(op.weights.table)
    source, sums = array(op.source).astype(float), np.zeros(op.target.shape)
    views = (op.target, op.source) if op.reverse else (op.source, op.target)
    for q, p, owners, others in _synapses(_patch_taps, op, *views):
        weights = patches[table[owners], q, p]
        if op.reverse:
            sums[owners] += (weights * source[others][..., None, :]).sum(-1)
        else:
            np.add.at(sums, others, (weights * source[owners][..., None]).sum(-2))
    finish(op, sums, array)


@kernel(Gradient, "numpy")
def gradient(op: Gradient, array: Arrays) -> None:
    sums, indices = array(op.sums.field.view()).reshape(-1), op.sums.indices()
    source, target = array(op.source).astype(float), array(op.target).astype(float)
    for r, s, senders, receivers in _synapses(_filter_taps, op, op.source, op.target):
        pairs = zip(source[senders], target[receivers], strict=True)
        products = np.array([np.tensordot(pre, post, ((0, 1), (0, 1))) for pre, post in pairs])
        sums[indices[:, r, s]] += _rounded(products, op, array)


@kernel(PatchGradient, "numpy")
def patch_gradient(op: PatchGradient, array: Arrays) -> None:
    sums, table = _patches(op.sums, array), array(op.sums.table)
    source, target = array(op.source).astype(float), array(op.target).astype(float)
    for q, p, owners, others in _synapses(_patch_taps, op, op.source, op.target):
        products = source[owners][..., None] * target[others][..., None, :]
        sums[table[owners][0], q, p] += products.sum(0)
