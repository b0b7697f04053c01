"""The matrices of Winograd's algorithm F(4, taps), which makes 4 outputs with 3 + taps products.

outputs = OUTPUT @ ((FILTER @ weights) * (INPUT @ inputs)). The interpolation points are 0, then pairs of
opposite sign, then infinity if one more is needed.
"""

from functools import cache

import numpy as np

OUTPUTS = 4
# For each number of taps, the positive points. These keep the rounding error smallest.
POINTS = {1: (), 2: (0.75, 2.5), 3: (0.625, 1.5), 4: (0.5, 1.0, 2.5), 5: (0.5, 1.0, 2.0)}
# Measured: what each axis multiplies the rounding error by.
ERROR_FACTORS = {1: 0.3, 2: 0.55, 3: 0.7, 4: 1.1, 5: 1.35}


def expected_error(y_taps: int, x_taps: int, depth: int) -> float:
    """The largest error, as a share of the largest output, if `depth` channels are summed."""
    return 3e-6 * ERROR_FACTORS[y_taps] * ERROR_FACTORS[x_taps] * (1 + depth / 36) ** 0.5


def _powers(taps: int, count: int) -> np.ndarray:
    points = [0.0, *(sign * point for point in POINTS[taps] for sign in (1, -1))]
    at_infinity = np.eye(count)[-1]
    return np.vstack([np.vander(points, count, increasing=True), at_infinity])[: OUTPUTS + taps - 1]


@cache
def matrices(taps: int) -> dict[str, np.ndarray]:
    if taps == 1:
        return {"input": np.eye(OUTPUTS), "filter": np.ones((OUTPUTS, 1)), "output": np.eye(OUTPUTS)}
    inverse = np.linalg.inv(_powers(taps, OUTPUTS + taps - 1)).T
    inverse[np.abs(inverse) < 1e-12] = 0
    # With a last coefficient of 1, each row of the input transform saves a multiplication.
    scales = np.array([[row[np.flatnonzero(row)[-1]]] for row in inverse])
    return {
        "input": (inverse / scales).round(12),
        "filter": (_powers(taps, taps) * scales).round(12),
        "output": _powers(taps, OUTPUTS).T,
    }
