import itertools

import numpy as np
import pytest

from petapy.api.coding.models import SolverSettings
from petapy.api.coding.solver import Solver
from petapy.api.coding.tiling import Tiling
from tests.api import lasso


def matrix(features, size, stride, offsets, grid):
    """A column for each neuron, written out one weight at a time."""
    basis = np.zeros((*size, features.shape[-1], *grid, len(features)))
    for site, tap in itertools.product(np.ndindex(grid), np.ndindex(features.shape[1:-1])):
        place = np.multiply(site, stride) - offsets + tap
        if (place >= 0).all() and (place < size).all():
            basis[(*place, slice(None), *site)] = features[(slice(None), *tap)].T
    return basis.reshape(np.prod(size) * features.shape[-1], -1)


def check(tiling, size, offsets, grid, backend, hidden=0.0):
    random = np.random.default_rng(0)
    features = random.normal(size=(3, *tiling.patch, 2)) / np.sqrt(2 * np.prod(tiling.patch))
    data = random.normal(size=(2, *size, 2))
    known = random.random(data.shape) >= hidden
    settings = SolverSettings(tiling, 0.3, tol=1e-3, backend=backend, threads=1)
    solver, basis = (
        Solver(settings, features.astype(np.float32), check),
        matrix(features, size, tiling.stride, offsets, grid),
    )
    codes, has_converged = solver.encode(np.ma.masked_array(data, ~known))
    assert codes.shape == (2, *grid, 3)
    assert codes.any()
    assert has_converged.all()
    for item, seen, code in zip(data, known, codes, strict=True):
        best = lasso.solve(basis[seen.ravel()], item[seen], 0.3, True)
        np.testing.assert_allclose(code.ravel(), best, atol=1e-2)
    decoded = solver.decode(codes, size).reshape(2, -1)
    np.testing.assert_allclose(decoded, codes.reshape(2, -1) @ basis.T, atol=1e-4)
    np.testing.assert_allclose(solver.correlate(data).reshape(2, -1), data.reshape(2, -1) @ basis, atol=1e-4)
    np.testing.assert_array_equal(solver.encode(np.ma.masked_array(data, ~known)[1:]).codes, codes[1:])


@pytest.mark.parametrize("hidden", [0, 0.3])
@pytest.mark.parametrize(
    ("tiling", "size", "offsets", "grid"),
    [
        (Tiling((6,), (2,)), (15,), (2,), (8,)),
        (Tiling((5,), (3,), ("valid",)), (15,), (0,), (4,)),
        (Tiling((3, 4), (3, 2), (1, "valid")), (9, 9), (1, 0), (3, 3)),
        (Tiling((3, 3, 4), (1, 2, 2)), (4, 5, 4), (1, 1, 1), (4, 3, 2)),
        (Tiling((2, 2, 2), (2, 1, 2)), (5, 3, 4), (0, 0, 0), (3, 3, 2)),
        (Tiling((5, 3, 3), (2, 2, 2), ("valid", "same", "same")), (10, 3, 4), (0, 1, 1), (3, 2, 2)),
    ],
)
def test_codes_of_any_axes_and_padding_are_the_optimum(tiling, size, offsets, grid, hidden):
    check(tiling, size, offsets, grid, "numpy", hidden)


@pytest.mark.slow
def test_clips_and_other_paddings_on_every_back_end(backend_name):
    check(Tiling((3, 3, 4), (1, 2, 2)), (4, 5, 4), (1, 1, 1), (4, 3, 2), backend_name)
    check(Tiling((5,), (3,), ("valid",)), (15,), (0,), (4,), backend_name)
    check(Tiling((3, 4), (3, 2), (1, "valid")), (9, 9), (1, 0), (3, 3), backend_name)
