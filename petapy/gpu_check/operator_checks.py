"""`petapy.ops` on the GPU's own arrays, against the NumPy back end."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from petapy import ops
from petapy.backends.choice import BackendChoice
from petapy.gpu_check.cases import TOLERANCES
from petapy.gpu_check.outcome import Check, Outcome, Setup, judged
from petapy.gpu_check.samples import relative_error
from petapy.ops.running import Runner, using

# For float16, two units in the last place.
_TOLERANCES = {"float32": TOLERANCES["float32"], "float16": 2e-3}
_SHIFTS = ([-1, 0, 1, 1, 0], [1, -1, 0, 1, -1])
_X = (2, 10, 14, 5)

# Each call gets a function that makes an array of a shape. It takes activities as NHWC.
CALLS: dict[str, Callable[..., Any]] = {
    "conv2d": lambda new, **how: ops.conv2d(new(_X), new((9, 3, 3, 5), False), new((9,), False), 2, 1, **how),
    "conv2d_backward": lambda new, **how: ops.conv2d_backward(
        new(_X), new((9, 3, 3, 5), False), new((2, 5, 7, 9)), 2, 1, **how
    ),
    "pool2d": lambda new, **how: ops.pool2d(new(_X), 3, 2, 1, **how),
    "pool2d_backward": lambda new, **how: ops.pool2d_backward(new(_X), new((2, 5, 7, 5)), 3, 2, 1, **how),
    "average_unpool2d": lambda new, **how: ops.average_unpool2d(new(_X), 3, 2, **how),
    "shift_conv2d": lambda new, **how: ops.shift_conv2d(new(_X), new((5, 9), False), *_SHIFTS, **how),
    "shift_conv2d_backward": lambda new, **how: ops.shift_conv2d_backward(
        new(_X), new((5, 9), False), *_SHIFTS, new((2, 10, 14, 9)), **how
    ),
}


def _results(name: str, dtype: str, layout: str, seed: int, move: Callable[[np.ndarray], Any]) -> list[Any]:
    random = np.random.default_rng(seed)

    def new(shape: tuple[int, ...], is_activity: bool = True) -> Any:
        values = random.standard_normal(shape).astype(dtype)
        return move(values.transpose(*map("NHWC".index, layout)) if is_activity else values)

    results = CALLS[name](new, layout=layout)
    return list(results) if isinstance(results, tuple) else [results]


def compare_operator(name: str, setup: Setup, folder: Path) -> Outcome:
    """The second call of each kind has other arrays, which the plan that was kept must take up."""
    emulator, reference = Runner(setup.gpu.open), Runner(BackendChoice("numpy").open)
    errors = dict.fromkeys(_TOLERANCES, 0.0)
    for dtype, layout in [("float32", "NHWC"), ("float16", "NCHW")]:
        for seed in range(2):
            results = partial(_results, name, dtype, layout, seed)
            if setup.gpu.name == "cuda":
                from petapy.backends.cuda.cupy_device import array_on

                found = [x.get() for x in results(partial(array_on, setup.gpu.device or 0))]
            else:
                with using(emulator):
                    found = results(np.asarray)
            with using(reference):
                pairs = zip(found, results(np.asarray), strict=True)
            errors[dtype] = max(errors[dtype], *(relative_error(*pair) for pair in pairs))
    summary = ", ".join(f"error {error:.1e} in {dtype}" for dtype, error in errors.items())
    return judged(all(error <= _TOLERANCES[dtype] for dtype, error in errors.items()), summary)


def operator_checks() -> list[Check]:
    return [Check("Operators", name, partial(compare_operator, name)) for name in CALLS]
