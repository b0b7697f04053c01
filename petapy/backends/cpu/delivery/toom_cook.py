"""The matrices of Winograd's algorithm F(4, taps), which makes 4 outputs with 3 + taps products.

outputs = OUTPUT @ ((FILTER @ weights) * (INPUT @ inputs)). The interpolation points are 0, then pairs of
opposite sign, then infinity if one more is needed.
"""

from functools import cache

import numpy as np

from petapy.backends.cpu.delivery.geometry import even_part

OUTPUTS = 4
# For each number of taps, the positive points. Of those with few binary digits, these round least.
POINTS = {1: (), 2: (0.8125, 2.5), 3: (0.6875, 1.5), 4: (0.625, 1.125, 3.25), 5: (0.5, 1.0, 2.0)}
# Measured: what each axis multiplies the rounding error by.
ERROR_FACTORS = {1: 0.3, 2: 0.55, 3: 0.7, 4: 0.9, 5: 1.35}
# A long sum rounds more than several short ones, so channels are summed in runs. Each run costs a little
# time: they are as long as this error allows.
RUNS = (128, 64, 32)
SMALL_ERROR = 4e-6


def _error(y_taps: int, x_taps: int, depth: int, run: int) -> float:
    return 3e-6 * ERROR_FACTORS[y_taps] * ERROR_FACTORS[x_taps] * (1 + (run + depth / run) / 36) ** 0.5


def summed_run(y_taps: int, x_taps: int, depth: int) -> int:
    """How many of `depth` channels are summed on their own, before they join the total."""
    runs = [even_part(depth, most) for most in RUNS]
    return min(runs, key=lambda run: max(_error(y_taps, x_taps, depth, run), SMALL_ERROR))


def expected_error(y_taps: int, x_taps: int, depth: int) -> float:
    """The largest error, as a share of the largest output, if `depth` channels are summed."""
    return _error(y_taps, x_taps, depth, summed_run(y_taps, x_taps, depth))


def _powers(points: list[float], count: int, rows: int) -> np.ndarray:
    at_infinity = np.eye(count)[-1]
    return np.vstack([np.vander(points, count, increasing=True), at_infinity])[:rows]


@cache
def matrices(taps: int) -> dict[str, np.ndarray]:
    """Lagrange's polynomials, undivided, make the input transform. So its factors are exact, and end in a 1."""
    if taps == 1:
        return {"input": np.eye(OUTPUTS), "filter": np.ones((OUTPUTS, 1)), "output": np.eye(OUTPUTS)}
    size = OUTPUTS + taps - 1
    points = [0.0, *(sign * point for point in POINTS[taps] for sign in (1, -1))]
    inputs, divisors = np.zeros((size, size)), np.ones((size, 1))
    for row, point in enumerate(points):
        vanishing_at_others = np.poly([other for other in points if other != point])
        inputs[row, : len(points)] = vanishing_at_others[::-1]
        divisors[row] = np.polyval(vanishing_at_others, point)
    if len(points) < size:
        inputs[-1] = np.poly(points)[::-1]
    return {
        "input": inputs,
        "filter": _powers(points, taps, size) / divisors,
        "output": _powers(points, OUTPUTS, size).T,
    }
