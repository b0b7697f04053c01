"""Random problems against plain loops, on every back end, with each gradient also checked as an adjoint."""

import numpy as np
import pytest

from petapy import ops
from tests.support import brute_force

LAYOUTS = {"NHWC": "NHWC", "NCHW": "NCHW", "CHWN": "CHWN", "HWCN": "HWCN"}
LAYOUTS |= {"byxf": "NHWC", "bfyx": "NCHW", "yxfb": "HWCN"}
CHANNELS = [1, 2, 3, 5, 8, 13, 16, 37, 70]
TOLERANCES = {"float32": 2e-5, "float16": 1e-3}


class Trial:
    """Draws a problem. Activities are (N, H, W, C) here, and in the trial's layout for the operator."""

    def __init__(self, seed, dtype):
        self.random, self.dtype = np.random.default_rng(seed), dtype
        self.layout = list(LAYOUTS)[seed % len(LAYOUTS)]

    def pair(self, low, high):
        return tuple(map(int, self.random.integers(low, high, 2, endpoint=True)))

    def array(self, *shape, ties=False):
        if self.dtype == "int8":
            return self.random.integers(*((-2, 3) if ties else (-128, 128)), shape).astype(np.int8)
        values = self.random.standard_normal(shape)
        return (values.round() if ties else values).astype(self.dtype)

    def image(self, least, **options):
        least = np.maximum(least, 1)
        return self.array(
            self.random.integers(1, 4), *self.pair(least, least + 11), self.channels(), **options
        )

    def channels(self):
        return self.random.choice(CHANNELS)

    def stored(self, activity):
        stored = np.einsum(f"NHWC->{LAYOUTS[self.layout]}", activity).copy()
        stored.flags.writeable = False
        return stored

    def restored(self, activity):
        assert activity.flags.c_contiguous
        return np.einsum(f"{LAYOUTS[self.layout]}->NHWC", activity)

    def call(self, operator, *arguments, **options):
        before = [np.copy(argument) for argument in arguments]
        results = operator(*arguments, **options, layout=self.layout)
        for argument, copy in zip(arguments, before, strict=True):
            np.testing.assert_array_equal(argument, copy)
        shapes = tuple(x.shape for x in results) if isinstance(results, tuple) else results.shape
        assert ops.output_shape(operator, *arguments, **options, layout=self.layout) == shapes
        return results

    def assert_matches(self, found, expected):
        assert (found.dtype, found.shape) == (self.dtype, expected.shape)
        if self.dtype == "int8":
            # A sum of rounded shares can fall on either side of a half.
            assert (abs(found - expected.clip(-128, 127)) <= 0.5001).all()
        else:
            atol = TOLERANCES[self.dtype] * abs(expected).max(initial=0)
            np.testing.assert_allclose(found, expected, rtol=0, atol=atol)

    def assert_adjoint(self, y, dy, x, dx):
        """<A x, dy> = <x, A' dy>"""
        if self.dtype != "int8":
            left, right = y.astype(float) * dy, x.astype(float) * dx
            assert abs(left.sum() - right.sum()) <= TOLERANCES[self.dtype] * (
                abs(left).sum() + abs(right).sum()
            )

    def check_linear(self, forward, backward, x, w, expected, gradients):
        """`forward(x, bias)` and `backward(x, dy)` are the operator; `gradients(dy)` is the truth."""
        bias, dy = self.array(expected.shape[3]), self.array(*expected.shape)
        y = self.restored(forward(self.stored(x), None))
        self.assert_matches(y, expected)
        self.assert_matches(self.restored(forward(self.stored(x), bias)), expected + bias)
        dx, dw, dbias = backward(self.stored(x), self.stored(dy))
        for found, wanted in zip((self.restored(dx), dw, dbias), gradients(dy), strict=True):
            self.assert_matches(found, wanted)
        self.assert_adjoint(y, dy, x, self.restored(dx))
        self.assert_adjoint(y, dy, w, dw)


def _check_convolution(trial):
    size, stride, pad = trial.pair(1, 5), trial.pair(1, 3), trial.pair(0, 3)
    x = trial.image(np.subtract(size, np.multiply(2, pad)))
    w = trial.array(trial.channels(), *size, x.shape[3])
    trial.check_linear(
        lambda x, bias: trial.call(ops.conv2d, x, w, bias, stride, pad),
        lambda x, dy: trial.call(ops.conv2d_backward, x, w, dy, stride, pad),
        x,
        w,
        brute_force.conv2d(x, w, stride, pad),
        lambda dy: brute_force.conv2d_backward(x, w, dy, stride, pad),
    )


def _check_shift_convolution(trial):
    window, stride = trial.pair(1, 5), trial.pair(1, 3)
    x = trial.image(window)
    w = trial.array(x.shape[3], trial.channels())
    shifts = [trial.random.integers(-(size // 2), size // 2, x.shape[3], endpoint=True) for size in window]
    seen = brute_force.shifted(x, *shifts, window, stride)

    def gradients(dy):
        dx = brute_force.unshifted(dy.astype(float) @ w.T, x.shape, *shifts, window, stride)
        return dx, np.einsum("npqc,npqk->ck", seen, dy), dy.sum((0, 1, 2), float)

    trial.check_linear(
        lambda x, bias: trial.call(ops.shift_conv2d, x, w, *shifts, bias, window, stride),
        lambda x, dy: trial.call(ops.shift_conv2d_backward, x, w, *shifts, dy, window, stride),
        x,
        w,
        seen @ w,
        gradients,
    )


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("check", [_check_convolution, _check_shift_convolution], ids=["plain", "shift"])
def test_convolution_and_its_gradients(trials, check, dtype):
    for seed in trials:
        check(Trial(seed, dtype))


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
@pytest.mark.parametrize("mode", ["max", "sum", "avg", "avg_inside"])
def test_pooling_and_its_gradient(trials, mode, dtype):
    for seed in trials:
        trial = Trial(seed, dtype)
        size, stride = trial.pair(1, 4), trial.pair(1, 3)
        pad = trial.pair(0, np.subtract(size, 1))
        x = trial.image(np.subtract(size, np.multiply(2, pad)), ties=mode == "max" and seed % 2 == 0)
        settings = size, stride, pad, mode
        y = trial.restored(trial.call(ops.pool2d, trial.stored(x), *settings))
        trial.assert_matches(y, brute_force.pool2d(x, *settings))
        dy = trial.array(*y.shape)
        dx = trial.restored(trial.call(ops.pool2d_backward, trial.stored(x), trial.stored(dy), *settings))
        trial.assert_matches(dx, brute_force.pool2d_backward(x, dy, *settings))
        trial.assert_adjoint(y, dy, x, dx)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_average_unpooling(trials, dtype):
    for seed in trials:
        trial = Trial(seed, dtype)
        size, stride, x = trial.pair(1, 4), trial.pair(1, 3), trial.image(1)
        whole = (np.array(x.shape[1:3]) - 1) * stride + size
        cropped = trial.pair(whole - size + 1, whole) if seed % 2 else None
        y = trial.restored(trial.call(ops.average_unpool2d, trial.stored(x), size, stride, cropped))
        trial.assert_matches(y, brute_force.average_unpool2d(x, size, stride, cropped or whole))
        if dtype == "float32":
            np.testing.assert_allclose(y.sum((1, 2), float), x.sum((1, 2), float), atol=1e-4)


def test_int8_rounds_half_to_even_and_then_saturates(trials):
    x = np.array([0, 1, 1, 2, -1, 0, -2, -3, 100, 100, -100, -100], np.int8).reshape(1, 1, -1, 1)
    assert ops.pool2d(x, (1, 2), 2, mode="avg").ravel().tolist() == [0, 2, 0, -2, 100, -100]
    assert ops.pool2d(x, (1, 2), 2, mode="sum").ravel().tolist() == [1, 3, -1, -5, 127, -128]
    assert ops.average_unpool2d(x[:, :, 5:8], (1, 2), 2).ravel().tolist() == [0, 0, -1, -1, -2, -2]


def test_float16_is_summed_in_float32(trials):
    x = np.array([2048, 1, 1, 60000, 60000, 60000], np.float16).reshape(1, 2, 3, 1)
    assert ops.pool2d(x[:, :1], (1, 3), 1, mode="sum").item() == 2050
    assert ops.pool2d(x[:, 1:], (1, 3), 1, mode="avg").item() == 60000


def test_max_pooling_passes_nan_on_and_padding_loses_even_to_minus_infinity(trials):
    x = np.array([-np.inf, 1, np.nan, 2, np.nan, np.nan], np.float32).reshape(1, 1, -1, 1)
    np.testing.assert_array_equal(ops.pool2d(x, (1, 2), 2, (0, 1)).ravel(), [-np.inf, np.nan, np.nan, np.nan])
    dy = np.array([1, 2, 3], np.float32).reshape(1, 1, -1, 1)
    assert ops.pool2d_backward(x, dy, (1, 2), 2).ravel().tolist() == [0, 1, 2, 0, 3, 0]


@pytest.mark.parametrize(("batch", "channels", "filters"), [(0, 2, 3), (2, 0, 3), (2, 2, 0)])
def test_empty_arrays(trials, batch, channels, filters):
    x, dy = np.ones((batch, 4, 4, channels), np.float32), np.ones((batch, 4, 4, filters), np.float32)
    w, bias, shifts = (
        np.ones((filters, 3, 3, channels), np.float32),
        np.ones(filters, np.float32),
        [1] * channels,
    )
    np.testing.assert_array_equal(ops.conv2d(x, w, bias, pad=1), dy, strict=True)
    np.testing.assert_array_equal(ops.shift_conv2d(x, w[:, 0, 0].T, shifts, shifts, bias), dy, strict=True)
    for weights, gradients in [
        (w, ops.conv2d_backward(x, w, dy, pad=1)),
        (w[:, 0, 0].T, ops.shift_conv2d_backward(x, w[:, 0, 0].T, shifts, shifts, dy)),
    ]:
        for found, expected in zip(gradients, [0 * x, 0 * weights, 16 * batch * bias], strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)
    pooled = ops.pool2d(x, 2, 2)
    assert pooled.shape == (batch, 2, 2, channels)
    assert ops.pool2d_backward(x, pooled, 2, 2).shape == ops.average_unpool2d(pooled, 2, 2).shape == x.shape


def test_any_view_gives_what_its_copy_gives(trials):
    random = np.random.default_rng(0)
    base, w = random.random((2, 12, 6, 3), np.float32), random.random((3, 3, 3, 4), np.float32).T
    unaligned = np.frombuffer(b"\0" + base.tobytes(), np.float32, offset=1).reshape(base.shape)
    for x in [base[::-1, ::2], np.asfortranarray(base), np.broadcast_to(base[:1], base.shape), unaligned]:
        np.testing.assert_array_equal(ops.conv2d(x, w), ops.conv2d(x.copy(), w.copy()))


def test_weights_that_were_changed_in_place_are_used(trials):
    x, w = np.ones((1, 3, 3, 2), np.float32), np.ones((4, 3, 3, 2), np.float32)
    first = ops.conv2d(x, w)
    w *= 2
    np.testing.assert_allclose([first, ops.conv2d(x, w) / 2], 18, rtol=1e-5)
