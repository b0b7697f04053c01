"""A dictionary and its transpose as PyTorch's own convolutions, which run wherever the tensors are."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional, grad

from petapy.api.coding.tiling import Tiling

_BY_RANK = {
    1: (functional.conv1d, functional.conv_transpose1d, grad.conv1d_weight),
    2: (functional.conv2d, functional.conv_transpose2d, grad.conv2d_weight),
    3: (functional.conv3d, functional.conv_transpose3d, grad.conv3d_weight),
}


class PlacedFeatures:
    """The features of `weight` on an input of `size`, with a position for each stride."""

    def __init__(self, weight: Tensor, tiling: Tiling, size: Sequence[int]) -> None:
        stride, offset = tiling.stride, tiling.offsets
        self.weight, self._stride, self._size = weight, stride, size
        self._convolve, self._spread, self._correlate = _BY_RANK[len(size)]
        self._inside = (..., *(slice(first, first + n) for first, n in zip(offset, size, strict=True)))
        self._margins: list[int] = []
        for patch, step, first, n in zip(weight.shape[2:], stride, offset, size, strict=True):
            self._margins[:0] = first, (n - 1) // step * step + patch - first - n

    def reconstruction(self, code: Tensor) -> Tensor:
        return self._spread(code, self.weight, stride=self._stride)[self._inside]

    def drive(self, signal: Tensor) -> Tensor:
        """The transpose of `reconstruction`."""
        return self._convolve(functional.pad(signal, self._margins), self.weight, stride=self._stride)

    def correlation(self, signal: Tensor, code: Tensor) -> Tensor:
        """The gradient, to the weight, of the sum of signal * reconstruction(code)."""
        return self._correlate(functional.pad(signal, self._margins), self.weight.shape, code, self._stride)

    def squared_norms(self) -> Tensor:
        """Of each neuron's feature, as far as it lies inside the input. The batch axis has length 1."""
        inside = functional.pad(self.weight.new_ones(1, 1, *self._size), self._margins)
        return self._convolve(inside, torch.square(self.weight).sum(1, keepdim=True), stride=self._stride)
