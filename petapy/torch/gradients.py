"""The gradients of a sparse code, from the conditions that make it optimal.

With D the dictionary, each active neuron has D'(input - D code) = threshold * sign(code). A small change leaves the
same neurons active, so differentiating this gives one linear system on them: D'D adjoint = the code's gradient.
"""

import torch
from torch import Tensor

from petapy.torch.convolving import PlacedFeatures

# Active features may be dependent, which makes D'D singular. Its diagonal is raised by this fraction of `tol`,
# since a code that is solved to `tol` is not settled along such flat directions anyway.
_DAMPING = 0.1
# Below this, the rounding of float32 outweighs both the damping and what further steps would gain.
_LEAST_TOL = 1e-4


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(tuple(range(1, a.ndim)), keepdim=True)


def adjoint_of(
    gradient: Tensor, code: Tensor, features: PlacedFeatures, tol: float, max_steps: int
) -> tuple[Tensor, bool]:
    """The system's solution by conjugate gradients, for each sample by itself, and whether all converged."""
    tol = max(tol, _LEAST_TOL)
    # In these units every active feature has the norm 1, and every silent one 0.
    scale = torch.where(code != 0, features.squared_norms().rsqrt(), 0)
    rest = torch.where(code != 0, scale * gradient, 0)
    # The squares of a tiny or huge gradient would leave the range of float32.
    size = rest.abs().amax(tuple(range(1, rest.ndim)), keepdim=True)
    rest /= torch.where(size > 0, size, 1)
    solution, direction, error = torch.zeros_like(rest), rest.clone(), _dot(rest, rest)
    enough = min(tol, 0.5) ** 2 * error
    for _ in range(max_steps):
        is_open = error > enough
        if not is_open.any():
            break
        response = features.drive(features.reconstruction(scale * direction))
        response.mul_(scale).add_(direction, alpha=_DAMPING * tol)
        step = torch.where(is_open, error / _dot(direction, response), 0)
        solution.addcmul_(step, direction)
        rest.addcmul_(step, response, value=-1)
        error, before = _dot(rest, rest), error
        direction.mul_(torch.where(is_open, error / before, 0)).add_(rest)
    return solution.mul_(scale).mul_(size), not (error > enough).any()


def weight_gradient(
    signal: Tensor, code: Tensor, adjoint: Tensor, signal_gradient: Tensor, features: PlacedFeatures
) -> Tensor:
    residual = signal - features.reconstruction(code)
    return features.correlation(residual, adjoint) - features.correlation(signal_gradient, code)
