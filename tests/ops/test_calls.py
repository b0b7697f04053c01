"""What surrounds a computation: argument checks, shapes and counts, the cache of plans, threads and devices."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from petapy import ops
from petapy.backends.registry import select
from petapy.errors import PetapyError
from petapy.ir.fields import Field
from petapy.ir.ops import HostCall
from petapy.ops import running
from tests.support import brute_force
from tests.support.backends import open_backend
from tests.support.running import petapy

X, W, DY = (
    np.ones((2, 6, 5, 3), np.float32),
    np.ones((4, 3, 3, 3), np.float32),
    np.ones((2, 4, 3, 4), np.float32),
)
SHIFT = {"x": X, "w": W[:, 0, 0].T, "shift_y": [0, 1, -1], "shift_x": [1, 1, 0]}
VALID = {
    "conv2d": {"x": X, "w": W},
    "conv2d_backward": {"x": X, "w": W, "dy": DY},
    "pool2d": {"x": X, "size": 3, "stride": 1},
    "pool2d_backward": {"x": X, "dy": DY[..., :3], "size": 3, "stride": 1},
    "average_unpool2d": {"x": X, "size": 3, "stride": 2},
    "shift_conv2d": SHIFT,
    "shift_conv2d_backward": {**SHIFT, "dy": np.ones((2, 6, 5, 4), np.float32)},
}
WRONG = {
    "x": [X[0], X.astype(float), X.astype(">f4"), X.tolist(), None, np.ma.array(X)],
    "layout": ["NWHC", None],
    "stride": [0, 1.0, True, (1, 1, 1), "1", 2**70],
    "w": [W[0], W.astype(np.float16), None],
    "dy": [DY[:1], DY.astype(np.float16), None],
    "size": [0, (2,)],
}


@pytest.mark.parametrize("operator", VALID)
def test_a_wrong_argument_is_named(operator):
    for name in WRONG.keys() & {*VALID[operator], "layout", "stride"}:
        for value in WRONG[name]:
            with pytest.raises(ops.ArgumentError, match=f"^{name} "):
                getattr(ops, operator)(**VALID[operator] | {name: value})


@pytest.mark.parametrize(
    ("operator", "changed", "message"),
    [
        ("conv2d", {"x": X.astype(np.int8)}, "x must be float32 or float16, not int8"),
        ("conv2d", {"layout": "NCHW"}, "w has the shape .* for 3 channels, but x has 6 in the layout NCHW"),
        ("conv2d", {"x": X[:, :2]}, "w gives a window of 3 x 3, which is larger than x, 2 x 5"),
        ("conv2d", {"w": W[:, :0]}, "w must have at least one row"),
        ("conv2d", {"bias": np.ones(3, np.float32)}, r"bias must have the shape \(4,\)"),
        ("conv2d", {"pad": -1}, "pad must be from 0"),
        ("pool2d", {"size": (2, 8), "pad": 1}, "size gives a window of 2 x 8, .* with its padding, 8 x 7"),
        ("pool2d", {"pad": 3}, "pad must be less than size"),
        ("pool2d", {"mode": "avg-inside"}, "mode must be .* did you mean avg_inside"),
        (
            "average_unpool2d",
            {"output_size": (10, 11)},
            r"output_size must be from \(11, 9\).* to \(13, 11\)",
        ),
        ("average_unpool2d", {"output_size": 12}, "output_size must be"),
        ("shift_conv2d", {"shift_x": [0, -2, 0]}, r"shift_x\[1\] is -2, but a window of 3 allows at most 1"),
        ("shift_conv2d", {"shift_y": [0, 0]}, "shift_y has 2 values, but x has 3 channels"),
        ("shift_conv2d", {"shift_y": np.zeros(3)}, "shift_y must be .* ints"),
        ("shift_conv2d", {"window": 7}, "window gives a window of 7 x 7, which is larger"),
    ],
)
def test_messages(operator, changed, message):
    with pytest.raises(ops.ArgumentError, match=message):
        getattr(ops, operator)(**VALID[operator] | changed)


def test_settings_are_not_mistaken_for_those_of_an_earlier_call():
    ops.pool2d(X, (2, 2), 1)
    for name, size, stride in [("size", (2, 2.0), 1), ("stride", (2, 2), True)]:
        with pytest.raises(ops.ArgumentError, match=f"^{name} "):
            ops.pool2d(X, size, stride)
    x = np.arange(25, dtype=np.float32).reshape(1, 5, 5, 1)
    for shifts in (np.zeros(1, int), [0]):
        for shifts[0] in (-1, 1):
            shifted = ops.shift_conv2d(x, np.ones((1, 1), np.float32), [0], shifts)
            assert shifted[0, 2, 2, 0] == 12 + shifts[0]


def test_shapes_and_counts_need_no_arrays():
    x, w = (8, 3, 32, 30), (16, 5, 3, 3)
    assert ops.output_shape("conv2d", x, w, stride=2, pad=1, layout="NCHW") == (8, 16, 15, 15)
    products = 2 * 8 * 16 * 15 * 15 * 5 * 3 * 3
    assert ops.flops(ops.conv2d, x, w, stride=2, pad=1, layout="NCHW") == products
    assert (
        ops.flops("conv2d_backward", x, w, stride=2, pad=1, layout="NCHW") == 2 * products + 8 * 16 * 15 * 15
    )
    assert ops.flops("pool2d", (1, 9, 9, 2), 3, 2) == 4 * 4 * 2 * 9
    assert ops.output_shape("shift_conv2d", (1, 9, 7, 2), (2, 5), stride=2) == (1, 4, 3, 5)
    assert ops.flops("shift_conv2d", (1, 9, 7, 2), (2, 5), bias=(5,), stride=2) == 4 * 3 * 5 * (2 * 2 + 1)
    with pytest.raises(ops.ArgumentError, match=r"op must be .* did you mean conv2d"):
        ops.flops("conv", x, w)
    with pytest.raises(ops.ArgumentError, match="'stride'"):
        ops.output_shape("pool2d", x, 2)


def test_no_array_is_kept_alive(trials):
    x = X.copy()
    references = [weakref.ref(array) for array in (x, *ops.conv2d_backward(x, W, DY))]
    del x
    assert [reference() for reference in references] == [None] * 4


def test_plans_are_reused_and_then_dropped_with_their_back_end(monkeypatch):
    opened = []

    def open_another():
        opened.append(weakref.ref(backend := open_backend("cpu")))
        return backend

    monkeypatch.setattr(running, "MOST_PLANS", 3)
    with running.using(running.Runner(open_another)):
        for size in [1, 2, 3] * 3:
            ops.pool2d(X, size, 1)
        assert len(opened) == 1
        assert ops.pool2d(X, 4, 1, mode="sum").min() == 16
        gc.collect()
        assert [reference() is None for reference in opened] == [True, False]


def test_threads_may_call_at_once():
    images = np.random.default_rng(0).random((64, 2, 12, 12, 3), np.float32)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: ops.conv2d(x, W), images))
    expected = brute_force.conv2d(np.concatenate(images), W, (1, 1), (0, 0))
    np.testing.assert_allclose(np.concatenate(results), expected, rtol=1e-4)


def test_the_kernels_command_lists_each_back_end(tmp_path, capsys):
    assert petapy(tmp_path, "kernels") == 0
    rows = {tuple(line.split()[:2]) for line in capsys.readouterr().out.splitlines()}
    operators = ["Deliver", "Gradient", "MaxPool", "SumPool", "Unpool", "DeliverShifted"]
    assert {(operator, backend) for operator in operators for backend in ("cpu", "cuda", "numpy")} <= rows
    assert petapy(tmp_path, "kernels", "--backend", "cpu") == 0
    assert "cuda" not in capsys.readouterr().out


def test_an_op_without_a_kernel_is_described():
    with pytest.raises(
        PetapyError, match=r"no cpu kernel fits HostCall\(float32\[1, 2, 3, 4\].*registered: none"
    ):
        select(HostCall(print, (Field("x", (1, 2, 3, 4)).view(),)), "cpu")
