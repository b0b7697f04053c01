"""Time each of petapy.ops beside PyTorch, on the CPU, in float32.

    python benchmarks/operators.py --torch /path/to/python-with-torch [WORD ...]

Each side runs in a process of its own, on all the cores that this one may use, and the two take `turns`.
petapy gets NHWC. PyTorch gets both of its memory formats, and its better time counts. A gradient is timed
from the arguments that petapy's function takes, so max pooling must find its maxima again on both sides.
"""

import argparse
import math
import os
import sys
from typing import NamedTuple

import numpy as np
import turns

TOLERANCE = 1e-3


class Case(NamedTuple):
    operator: str
    x: tuple
    size: int
    stride: int = 1
    pad: int = 0
    filters: int = 0
    mode: str = ""

    def __str__(self):
        filters = f" to {self.filters}" * bool(self.filters)
        shape = "x".join(map(str, self.x))
        return f"{self.operator} {self.mode}".ljust(31) + f"{shape}{filters}, {self.size}/{self.stride}"


def both_ways(operator, *arguments, **options):
    return [Case(name, *arguments, **options) for name in (operator, f"{operator}_backward")]


CASES = [
    *both_ways("conv2d", (8, 56, 56, 64), 3, pad=1, filters=64),
    *both_ways("conv2d", (16, 14, 14, 256), 3, pad=1, filters=256),
    *both_ways("conv2d", (8, 128, 128, 3), 5, pad=2, filters=32),
    *both_ways("conv2d", (8, 128, 128, 32), 5, pad=2, filters=3),
    *both_ways("conv2d", (8, 224, 224, 3), 7, stride=2, pad=3, filters=64),
    *both_ways("pool2d", (8, 112, 112, 64), 3, stride=2, pad=1, mode="max"),
    *both_ways("pool2d", (32, 32, 32, 128), 2, stride=2, mode="max"),
    *both_ways("pool2d", (8, 112, 112, 64), 3, stride=2, pad=1, mode="avg_inside"),
    *both_ways("pool2d", (32, 32, 32, 128), 2, stride=2, mode="avg"),
    Case("average_unpool2d", (8, 56, 56, 64), 3, stride=2),
    Case("average_unpool2d", (32, 16, 16, 128), 2, stride=2),
    *both_ways("shift_conv2d", (8, 56, 56, 64), 3, filters=64, mode="in turn"),
    *both_ways("shift_conv2d", (16, 28, 28, 144), 3, filters=144, mode="in turn"),
    *both_ways("shift_conv2d", (8, 56, 56, 64), 3, filters=64, mode="in runs"),
    *both_ways("shift_conv2d", (16, 28, 28, 144), 3, filters=144, mode="in runs"),
]


def arrays_of(case):
    """x, w, bias and dy, which are the same in both processes."""
    batch, height, width, channels = case.x
    is_shift = case.operator.startswith("shift")
    span = 1 if is_shift else case.size - 2 * case.pad
    y = (
        batch,
        (height - span) // case.stride + 1,
        (width - span) // case.stride + 1,
        case.filters or channels,
    )
    w = (channels, case.filters) if is_shift else (case.filters, case.size, case.size, channels)
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, np.float32) for shape in (case.x, w, (case.filters,), y)]


def shift_groups(case):
    """(channels, down, right). They take the shifts in turn, as in a ShiftConn, or in runs, which suits PyTorch."""
    count, reach = case.size**2, case.size // 2
    ends = np.linspace(0, case.x[3], count + 1).astype(int).tolist()
    for n, (y, x) in enumerate(np.ndindex(case.size, case.size)):
        channels = slice(ends[n], ends[n + 1]) if case.mode == "in runs" else slice(n, None, count)
        yield channels, y - reach, x - reach


def petapy_calls(case):
    from petapy import ops

    x, w, bias, dy = arrays_of(case)
    shifts = np.zeros((case.x[3], 2), int)
    for channels, *shift in shift_groups(case):
        shifts[channels] = shift
    window = case.size, case.stride
    arguments = {
        "conv2d": (x, w, bias, case.stride, case.pad),
        "conv2d_backward": (x, w, dy, case.stride, case.pad),
        "pool2d": (x, *window, case.pad, case.mode),
        "pool2d_backward": (x, dy, *window, case.pad, case.mode),
        "average_unpool2d": (x, *window),
        "shift_conv2d": (x, w, *shifts.T, bias, *window),
        "shift_conv2d_backward": (x, w, *shifts.T, dy, *window),
    }
    return [lambda: getattr(ops, case.operator)(*arguments[case.operator])]


def torch_shifted(x, case, direction=1):
    """Slices copied into a new tensor. With direction -1 it is the transpose."""
    import torch

    reach, (height, width) = case.size // 2, x.shape[2:]
    inside = slice(reach, height - reach), slice(reach, width - reach)
    shifted = torch.empty_like(x) if direction > 0 else torch.zeros_like(x)
    for edge in (slice(reach), slice(-reach, None)):
        shifted[:, :, edge] = x[:, :, edge]
        shifted[:, :, :, edge] = x[:, :, :, edge]
    for channels, down, right in shift_groups(case):
        moved = slice(reach + down, height - reach + down), slice(reach + right, width - reach + right)
        if direction > 0:
            shifted[:, channels, *inside] = x[:, channels, *moved]
        else:
            shifted[:, channels, *moved].add_(x[:, channels, *inside])
    return shifted


def torch_call(case, memory_format):
    import torch
    from torch.nn import functional

    aten = torch.ops.aten
    x, w, bias, dy = map(torch.from_numpy, arrays_of(case))
    w = w.T[:, None, None, :] if w.ndim == 2 else w
    x, w, dy = (array.permute(0, 3, 1, 2).contiguous(memory_format=memory_format) for array in (x, w, dy))
    size, stride, pad = ([value] * 2 for value in (case.size, case.stride, case.pad))
    averaging = (size, stride, pad, False, case.mode == "avg", None)

    def conv_backward(x):
        return aten.convolution_backward(
            dy, x, w, [len(w)], stride, pad, [1, 1], False, [0, 0], 1, [True] * 3
        )

    def max_backward():
        indices = aten.max_pool2d_with_indices(x, size, stride, pad)[1]
        return aten.max_pool2d_with_indices_backward(dy, x, size, stride, pad, [1, 1], False, indices)

    def shift_backward():
        seen, dw, dbias = conv_backward(torch_shifted(x, case))
        return torch_shifted(seen, case, -1), dw, dbias

    if case.operator == "average_unpool2d":
        shape = (*x.shape[:2], *((length - 1) * case.stride + case.size for length in x.shape[2:]))
        like = torch.empty(shape, memory_format=memory_format)
        return lambda: aten.avg_pool2d_backward(x, like, *averaging)
    if case.mode == "max":
        return (
            max_backward
            if "backward" in case.operator
            else lambda: functional.max_pool2d(x, size, stride, pad)
        )
    return {
        "conv2d": lambda: functional.conv2d(x, w, bias, stride, pad),
        "conv2d_backward": lambda: conv_backward(x),
        "pool2d": lambda: functional.avg_pool2d(x, *averaging),
        "pool2d_backward": lambda: aten.avg_pool2d_backward(dy, x, *averaging),
        "shift_conv2d": lambda: functional.conv2d(torch_shifted(x, case), w, bias),
        "shift_conv2d_backward": shift_backward,
    }[case.operator]


def torch_calls(case):
    import torch

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    return [torch_call(case, layout) for layout in (torch.channels_last, torch.contiguous_format)]


def prepared(calls):
    """The norms of the results, and the calls."""
    results = calls[0]()
    results = results if isinstance(results, tuple) else [results]
    return [math.sqrt(np.square(np.asarray(result)).sum(dtype=float)) for result in results], calls


def compare(number, ours, theirs):
    """Print a line, and return whether the case fails."""
    case, agree = CASES[number], np.allclose(ours(number), theirs(number), TOLERANCE)
    our_time, their_time, ratio = turns.in_turns(ours, theirs)
    wanted = 1.5 if case.operator == "shift_conv2d" else 1
    remark = f"  below {wanted}" * (ratio < wanted) + "  results differ" * (not agree)
    print(f"{case!s:61}{1e3 * our_time:10.2f}{1e3 * their_time:12.2f}{ratio:7.2f}{remark}", flush=True)
    return bool(remark)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*", metavar="WORD", help="only the cases whose line has all of these")
    parser.add_argument(
        "--torch", default=sys.executable, metavar="PYTHON", help="an interpreter that has PyTorch"
    )
    parser.add_argument("--serve", choices=["petapy", "torch"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        calls_of = petapy_calls if arguments.serve == "petapy" else torch_calls
        return turns.serve(lambda number: prepared(calls_of(CASES[number])))
    chosen = [n for n, case in enumerate(CASES) if all(word in str(case) for word in arguments.words)]
    print(f"{'operator':31}{'input, window/stride':30}{'petapy ms':>10}{'PyTorch ms':>12}{'ratio':>7}")
    with (
        turns.peer(sys.executable, __file__, "--serve", "petapy") as ours,
        turns.peer(arguments.torch, __file__, "--serve", "torch") as theirs,
    ):
        return min(1, sum(compare(number, ours, theirs) for number in chosen))


if __name__ == "__main__":
    sys.exit(main())
