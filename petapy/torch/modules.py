"""The modules, and the function that ties a code to its gradients."""

import warnings
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from petapy.api.arguments import positive_number, whole_number
from petapy.api.coding.models import SolverSettings
from petapy.api.coding.tiling import Tiling, lengths
from petapy.torch.convolving import PlacedFeatures
from petapy.torch.gradients import adjoint_of, weight_gradient
from petapy.torch.solving import solve


class _Encode(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, signal: Tensor, weight: Tensor, settings: SolverSettings, owner: object) -> Tensor:
        code, has_converged = solve(signal, weight, settings, owner)
        if not has_converged:
            _warn_of_limit("codes", settings)
        ctx.save_for_backward(signal, weight, code)
        ctx.settings = settings
        return code

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        (signal, weight, code), settings = ctx.saved_tensors, ctx.settings
        features = PlacedFeatures(weight, settings.tiling, signal.shape[2:])
        with torch.autocast(signal.device.type, enabled=False):
            adjoint, has_converged = adjoint_of(gradient, code, features, settings.tol, settings.max_steps)
            if not has_converged:
                _warn_of_limit("gradients", settings)
            to_signal = features.reconstruction(adjoint)
            if not ctx.needs_input_grad[1]:
                return to_signal, None, None, None
            return to_signal, weight_gradient(signal, code, adjoint, to_signal, features), None, None


def _warn_of_limit(what: str, settings: SolverSettings) -> None:
    message = f"some {what} had not converged after {settings.max_steps} steps: raise max_steps or tol"
    warnings.warn(message, RuntimeWarning, stacklevel=2)


class _SparseCoding(nn.Module):
    _AXES: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        in_channels: int,
        n_features: int,
        patch: int | Sequence[int] = 8,
        stride: int | Sequence[int] = 2,
        threshold: float = 0.5,
        *,
        positive: bool = True,
        tol: float = 0.05,
        max_steps: int = 5000,
        device: torch.device | str | None = None,
    ) -> None:
        super().__init__()
        self.in_channels = whole_number("in_channels", in_channels, 1)
        self.n_features = whole_number("n_features", n_features, 1)
        self.patch, self.stride = self._sizes("patch", patch), self._sizes("stride", stride)
        self.threshold, self.positive, self.tol, self.max_steps = threshold, positive, tol, max_steps
        self._settings(self.patch)
        shape = (n_features, in_channels, *self.patch)
        self.weight = nn.Parameter(torch.empty(shape, dtype=torch.float32, device=device))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw random features of norm 1."""
        nn.init.normal_(self.weight)
        self.normalize_weight()

    def normalize_weight(self) -> None:
        """Give each feature the norm 1, in place. One that is all zeros stays so."""
        with torch.no_grad():
            self.weight.copy_(nn.functional.normalize(self.weight.flatten(1)).view(self.weight.shape))

    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight
        batch = self._as_batch("input", input, weight.shape[1], weight)
        # torch.compile must not trace the solver. Asking for that loads the compiler, so only then.
        encode = torch.compiler.disable(_Encode.apply) if torch.compiler.is_compiling() else _Encode.apply
        code = encode(batch, weight, self._settings(weight.shape[2:]), self)
        return code if input.ndim == code.ndim else code[0]

    def decode(self, code: Tensor, size: int | Sequence[int] | None = None) -> Tensor:
        """The sum of features that a code describes. `size` is the input's, by default a whole number of strides."""
        weight = self.weight
        batch, settings = self._as_batch("code", code, len(weight), weight), self._settings(weight.shape[2:])
        grid = tuple(batch.shape[2:])
        size = settings.tiling.covered(grid) if size is None else self._sizes("size", size)
        if (needed := settings.tiling.grid(size)) != grid:
            raise ValueError(f"an input of the size {size} has a code of {needed}, not {grid}")
        signal = PlacedFeatures(weight, settings.tiling, size).reconstruction(batch)
        return (signal if code.ndim == signal.ndim else signal[0]).contiguous()

    def extra_repr(self) -> str:
        names = ("patch", "stride", "threshold", "positive", "tol", "max_steps")
        settings = ", ".join(f"{name}={getattr(self, name)}" for name in names)
        return f"{self.in_channels}, {self.n_features}, {settings}"

    def _sizes(self, name: str, value: Any) -> tuple[int, ...]:
        return lengths(name, value, len(self._AXES))

    def _settings(self, patch: Sequence[int]) -> SolverSettings:
        """From the attributes as they are now, since a program may change them between calls."""
        if not isinstance(self.positive, bool):
            raise TypeError(f"positive must be True or False, not {self.positive!r}")
        return SolverSettings(
            Tiling.checked(tuple(patch), self.stride, "same"),
            positive_number("threshold", self.threshold),
            self.positive,
            positive_number("tol", self.tol),
            whole_number("max_steps", self.max_steps, 1),
        )

    def _as_batch(self, name: str, tensor: Tensor, channels: int, weight: Tensor) -> Tensor:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"the {name} must be a tensor, not {type(tensor).__name__}")
        batch = tensor[None] if tensor.ndim == len(self._AXES) + 1 else tensor
        if batch.ndim != len(self._AXES) + 2 or batch.shape[1] != channels or 0 in batch.shape[2:]:
            raise ValueError(
                f"the {name} must have the shape ([batch,] {channels}, {', '.join(self._AXES)}), "
                f"not {tuple(tensor.shape)}"
            )
        if batch.device != weight.device:
            raise ValueError(f"the {name} is on {batch.device}, but the weight is on {weight.device}")
        if batch.device.type not in ("cpu", "cuda"):
            raise ValueError(f"{type(self).__name__} runs on the CPU and on CUDA, not on {batch.device}")
        if batch.dtype in (torch.float16, torch.bfloat16) and torch.is_autocast_enabled(batch.device.type):
            batch = batch.float()
        for what, dtype in (("weight", weight.dtype), (name, batch.dtype)):
            if dtype != torch.float32:
                raise TypeError(
                    f"{type(self).__name__} computes in float32, but the {what} is {dtype}: "
                    "convert it with .float()"
                )
        return batch


class SparseCoding1d(_SparseCoding):
    """SparseCoding2d for signals of ([batch,] channels, length)."""

    _AXES = ("length",)


class SparseCoding2d(_SparseCoding):
    """Gives the code that minimises |input - reconstruction|^2 / 2 + threshold * |code|_1.

    The input is ([batch,] in_channels, height, width), and the code has `n_features` channels and a position for
    each stride. Gradients reach the input and `weight`, which is (n_features, in_channels, *patch).

    Args:
        patch: a feature's size: a number, or one for each axis.
        stride: the features' spacing: a number, or one for each axis.
        threshold: higher gives a sparser code.
        positive: allow no negative coefficients.
        tol: a code is finished when no coefficient's slope is above this fraction of the threshold.
            It also sets how exact the gradients are.
        max_steps: the most iterations spent on a code, and on its gradients.
    """

    _AXES = ("height", "width")


class SparseCoding3d(_SparseCoding):
    """SparseCoding2d for video or volumes of ([batch,] channels, depth, height, width)."""

    _AXES = ("depth", "height", "width")
