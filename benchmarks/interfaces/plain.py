"""What a NumPy user would write, and the inputs that several cases share."""

import os
import struct

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

HEADER_BYTES = 80


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def sparse_noise(*shape, share=0.02):
    return (np.random.default_rng(0).random(shape, np.float32) < share).astype(np.float32)


def frame_type(shape):
    return np.dtype([("time", "f8"), ("values", "f4", shape)])


def write_durably(path, *parts):
    """As petapy does, it waits for the disk."""
    with open(path, "wb") as file:
        file.writelines(parts)
        file.flush()
        os.fsync(file.fileno())


def write_dense(path, frames):
    records = np.empty(len(frames), frame_type(frames.shape[1:]))
    records["time"], records["values"] = np.arange(len(frames)), frames
    write_durably(path, bytes(HEADER_BYTES), records.data)


def sparse_entries(path):
    """For each frame of a sparse PVP file, its time and its entries."""
    with open(path, "rb") as file:
        data, place, entry = file.read(), HEADER_BYTES, np.dtype([("index", "u4"), ("value", "f4")])
    while place < len(data):
        time, count = struct.unpack_from("<di", data, place)
        yield time, np.frombuffer(data, entry, count, place + 12)
        place += 12 + 8 * count


def dictionary(features=64, patch=8, channels=3):
    values = noise(features, patch, patch, channels)
    return values / np.sqrt(np.square(values).sum(axis=(1, 2, 3), keepdims=True))


def correlate(images, features, stride, pad):
    size = features.shape[1]
    padded = np.pad(images, [(0, 0), (pad, pad), (pad, pad), (0, 0)])
    windows = sliding_window_view(padded, (size, size), axis=(1, 2))[:, ::stride, ::stride]
    return np.tensordot(windows, features, [(4, 5, 3), (1, 2, 3)])


def reconstruct(codes, features, stride, pad):
    (count, rows, columns, _), size = codes.shape, features.shape[1]
    patches = np.tensordot(codes, features, 1)
    shape = (count, (rows - 1) * stride + size, (columns - 1) * stride + size, features.shape[3])
    images = np.zeros(shape, np.float32)
    for y in range(size):
        for x in range(size):
            images[:, y : y + rows * stride : stride, x : x + columns * stride : stride] += patches[
                :, :, :, y, x
            ]
    return images[:, pad : shape[1] - pad, pad : shape[2] - pad]


def fista(images, features, threshold, iterations=30, rate=0.05):
    """A positive code at stride 2. So few iterations give a rougher code than petapy's, which favours this side."""
    pad = features.shape[1] // 2 - 1
    code = ahead = np.zeros(
        (len(images), images.shape[1] // 2, images.shape[2] // 2, len(features)), np.float32
    )
    for iteration in range(iterations):
        slope = correlate(images - reconstruct(ahead, features, 2, pad), features, 2, pad)
        before, code = code, np.maximum(ahead + rate * (slope - threshold), 0)
        ahead = code + iteration / (iteration + 3) * (code - before)
    return code
