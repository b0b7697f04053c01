"""`SparseCoder`, the PyTorch module and the operators."""

import importlib.util

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import petapy
from interfaces import case, plain
from interfaces.plain import dictionary, noise, sparse_noise

THRESHOLD = 2.0
FISTA = "30 iterations of FISTA"


def coder(**parameters):
    return petapy.SparseCoder.from_dictionary(dictionary(), threshold=THRESHOLD, normalize=None, **parameters)


def discarding(call):
    """For sides whose results are not meant to be equal."""
    return lambda: [call(), None][1]


@case("`SparseCoder.transform`", "20 images of 32x32x3", FISTA)
def transform(scale):
    images, ready = noise(2 * scale, 32, 32, 3), coder()
    yield discarding(lambda: ready.transform(images)), lambda: plain.fista(images, dictionary(), THRESHOLD)


@case("`SparseCoder.inverse_transform`", "200 codes of 16x16x64", "a transposed convolution")
def inverse_transform(scale):
    codes, ready = sparse_noise(20 * scale, 16, 16, 64), coder()
    yield lambda: ready.inverse_transform(codes), lambda: plain.reconstruct(codes, dictionary(), 2, 3)


@case("`SparseCoder.fit`", "10 updates from 2 images each", f"{FISTA} for each, and no learning")
def fit(scale):
    images = noise(2, 32, 32, 3)
    yield (
        discarding(lambda: coder(n_updates=scale, batch_size=2, random_state=0).fit(images)),
        lambda: [plain.fista(images, dictionary(), THRESHOLD) for _ in range(scale)],
    )


def torch_module(scale):
    import torch

    from petapy.torch import SparseCoding2d

    module, images = SparseCoding2d(3, 64, threshold=THRESHOLD), noise(2 * scale, 32, 32, 3)
    batch = torch.from_numpy(images).permute(0, 3, 1, 2).contiguous()
    yield lambda: module(batch).sum().backward(), lambda: plain.fista(images, dictionary(), THRESHOLD)


if importlib.util.find_spec("torch"):
    case("`petapy.torch`, forward and backward", "20 images of 32x32x3", f"{FISTA}, forward only")(
        torch_module
    )


@case("`ops.conv2d`", "10 images of 128x128x3 to 32 channels, 5x5, with a bias", "`tensordot` of windows")
def conv2d(scale):
    x, w, bias = noise(scale, 128, 128, 3), dictionary(32, 5), noise(32)
    yield lambda: petapy.ops.conv2d(x, w, bias, pad=2), lambda: plain.correlate(x, w, 1, 2) + bias


@case("`ops.pool2d`", "20 images of 64x64x64, 2x2", "`reshape` and `max`")
def pool2d(scale):
    x = noise(2 * scale, 64, 64, 64)
    yield lambda: petapy.ops.pool2d(x, 2, 2), lambda: x.reshape(-1, 32, 2, 32, 2, 64).max(axis=(2, 4))


@case("`ops.shift_conv2d`", "10 images of 64x64x72 to 64 channels", "slices and a matrix product")
def shift_conv2d(scale):
    x, w = noise(scale, 64, 64, 72), noise(72, 64)
    shift_y, shift_x = np.repeat(np.arange(-1, 2), 24), np.tile(np.repeat(np.arange(-1, 2), 8), 3)

    def by_hand():
        shifted, windows = x.copy(), sliding_window_view(x, (62, 62), axis=(1, 2))
        for first in range(0, 72, 8):
            moved = windows[:, 1 + shift_y[first], 1 + shift_x[first], first : first + 8]
            shifted[:, 1:-1, 1:-1, first : first + 8] = moved.transpose(0, 2, 3, 1)
        return (shifted @ w)[:, 1:-1, 1:-1]

    yield lambda: petapy.ops.shift_conv2d(x, w, shift_y, shift_x)[:, 1:-1, 1:-1], by_hand
