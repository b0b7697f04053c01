"""Random delivery and gradient ops, and their results by loops over every synapse."""

import itertools
import math
from dataclasses import replace

import numpy as np

from petapy.ir.delivery import Deliver, DeliverPatches, Filter, Gradient, Patches, PatchGradient, TapAxis
from petapy.ir.fields import Field
from tests.support.backends import open_backend

FEW_FEATURES = (1, 1, 2, 3, 5, 8)
MANY_FEATURES = (1, 2, 3, 7, 16, 20, 32, 49, 70)
DENSITIES = (0.0, 0.004, 0.05, 0.3, 1.0, 1.0)


def field_of(values, name="values"):
    return Field(name, values.shape, values.dtype, contents=lambda: values)


def values_of(view):
    """What a view holds before any op has run."""
    return view.select(np.ascontiguousarray(view.field.contents()).reshape(-1), 0)


def random_activity(rng, shape, densities=(1.0,)):
    """A view with a density per batch element. It is often a window on a larger field, full of NaN."""
    top, bottom, left, right = rng.integers(0, 3, 4) * rng.integers(2)
    batch, height, width, features = shape
    whole = np.full((batch, top + height + bottom, left + width + right, features), np.nan, np.float32)
    window = np.s_[:, top : top + height, left : left + width]
    active = rng.random(shape) < rng.choice(densities, (batch, 1, 1, 1))
    whole[window] = rng.standard_normal(shape) * active
    return field_of(whole).view()[window]


def random_filter(rng, shape, dtype=np.float32):
    """Shape (f, r, s, g), stored with its axes in any order."""
    order = rng.permutation(4)
    stored = rng.standard_normal([shape[axis] for axis in order]).astype(dtype)
    strides = dict(zip(order, np.array(stored.strides) // stored.itemsize, strict=True))
    return Filter(field_of(stored), *(np.arange(shape[axis]) * strides[axis] for axis in range(4)))


def random_axis(rng, longest, whole_patches=False):
    """An axis, and lengths for its source and target that roughly match."""
    step, kind = int(rng.choice([2, 2, 3, 4, 8])), rng.integers(3)
    source_step, target_step = [(1, 1), (1, step), (step, 1)][kind]
    taps = int(rng.integers(1, 10))
    if whole_patches or rng.random() < 0.5:
        taps = int(rng.integers(1, 6)) * max(source_step, target_step)
    length = int(rng.integers(1, longest + 1))
    sources, targets = (max(1, length // s + int(rng.integers(-1, 2))) for s in (source_step, target_step))
    return TapAxis(source_step, target_step, taps, int(rng.integers(-1, taps + 1))), sources, targets


def random_geometry(rng, longest, features, whole_patches=False):
    """What all four ops share."""
    (y, *heights), (x, *widths) = (random_axis(rng, longest, whole_patches) for _ in range(2))
    batch = int(rng.integers(1, 4))
    shapes = [(batch, *size, int(rng.choice(features))) for size in zip(heights, widths, strict=True)]
    return {
        "source": random_activity(rng, shapes[0], DENSITIES),
        "target": random_activity(rng, shapes[1]),
        "y": y,
        "x": x,
        "expect_sparse": bool(rng.integers(2)),
    }


def filter_shape(geometry):
    return geometry["source"].shape[3], geometry["y"].taps, geometry["x"].taps, geometry["target"].shape[3]


def random_patches(rng, geometry, dtype):
    """A patch for each source neuron, in any order, after some other data."""
    owners, y, x = (1, *geometry["source"].shape[1:]), geometry["y"], geometry["x"]
    size = (y.taps // y.target_step, x.taps // x.target_step, geometry["target"].shape[3])
    table = rng.permutation(math.prod(owners)).reshape(owners).astype(np.int32)
    offset = int(rng.integers(3)) * math.prod(size)
    stored = rng.standard_normal((1, 1, 1, offset + table.size * math.prod(size))).astype(dtype)
    return Patches(field_of(stored), offset, size, field_of(table).view())


def random_deliver(rng, longest=9, features=FEW_FEATURES):
    geometry = random_geometry(rng, longest, features)
    weights = random_filter(rng, filter_shape(geometry))
    return Deliver(**geometry, weights=weights, accumulate=bool(rng.integers(2)))


def random_deliver_patches(rng, longest=9, features=FEW_FEATURES):
    geometry = random_geometry(rng, longest, features, whole_patches=True)
    weights = random_patches(rng, geometry, np.float32)
    op = DeliverPatches(**geometry, weights=weights, accumulate=bool(rng.integers(2)))
    return way_back(rng, op) if rng.integers(2) else op


def random_gradient(rng, longest=9, features=FEW_FEATURES):
    geometry = random_geometry(rng, longest, features)
    return Gradient(**geometry, sums=random_filter(rng, filter_shape(geometry), np.float64))


def random_patch_gradient(rng, longest=9, features=FEW_FEATURES):
    geometry = random_geometry(rng, longest, features, whole_patches=True)
    return PatchGradient(**geometry, sums=random_patches(rng, geometry, np.float64))


def way_back(rng, op):
    """The delivery through the same synapses in the other direction, between new views."""
    source, target = random_activity(rng, op.target.shape, DENSITIES), random_activity(rng, op.source.shape)
    op = replace(op, source=source, target=target)
    if isinstance(op, DeliverPatches):
        return replace(op, reverse=not op.reverse)
    return replace(op, y=op.y.reversed(), x=op.x.reversed(), weights=op.weights.reversed())


def result_of(op, backend_name, threads=2):
    """The whole of the last field that the op writes, so that a write outside its view shows."""
    backend = open_backend(backend_name, threads)
    try:
        backend.compile([op])(0, 1)
        return backend.read(op.writes()[-1].field.view())
    finally:
        backend.close()


def assert_close(found, wanted, tolerance=2e-5):
    largest = np.abs(np.nan_to_num(wanted)).max()
    np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * largest)


def _joined(axis, sources, targets):
    for source, target in itertools.product(range(sources), range(targets)):
        tap = target * axis.target_step - source * axis.source_step + axis.offset
        if 0 <= tap < axis.taps:
            yield source, target, tap


def _synapses(op, weights, near, far):
    """For each joined pair of positions: their indices, and their (f, g) elements of the weights' field."""
    rows, columns = _joined(op.y, near.shape[1], far.shape[1]), _joined(op.x, near.shape[2], far.shape[2])
    for (near_y, far_y, r), (near_x, far_x, s) in itertools.product(rows, columns):
        if isinstance(weights, Filter):
            elements = weights.sources[:, None] + weights.rows[r] + weights.columns[s] + weights.targets
        else:
            patch = values_of(weights.table)[0, near_y, near_x, :, None]
            q, p = far_y - op.y.first_target(near_y), far_x - op.x.first_target(near_x)
            nyp, nxp, nfp = weights.size
            elements = weights.offset + ((patch * nyp + q) * nxp + p) * nfp + np.arange(nfp)
        yield np.s_[:, near_y, near_x], np.s_[:, far_y, far_x], elements


def result_by_loops(op):
    """Like `result_of`, straight from the definitions."""
    source, written = values_of(op.source).astype(float), op.writes()[0].field
    result = written.contents().astype(float).reshape(-1)
    if isinstance(op, Gradient | PatchGradient):
        for near, far, elements in _synapses(op, op.sums, op.source, op.target):
            result[elements] += source[near].T @ values_of(op.target)[far]
        return result.reshape(written.shape)
    weights = op.weights.field.contents().reshape(-1)
    target = result[op.target.offset :]
    target = np.lib.stride_tricks.as_strided(target, op.target.shape, [8 * s for s in op.target.strides])
    target *= op.accumulate
    if isinstance(op, DeliverPatches) and op.reverse:
        for near, far, elements in _synapses(op, op.weights, op.target, op.source):
            target[near] += source[far] @ weights[elements].T
    else:
        for near, far, elements in _synapses(op, op.weights, op.source, op.target):
            target[far] += source[near] @ weights[elements]
    return result.reshape(written.shape)
