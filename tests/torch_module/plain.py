"""Sparse coding with a dense matrix in float64, which shares nothing with petapy."""

import itertools

import numpy as np


def matrix(weight, size, stride, offset):
    """A row for each input value and a column for each neuron, and the shape of the code."""
    grid = [-(-n // step) for n, step in zip(size, stride, strict=True)]
    whole = np.zeros((weight.shape[1], *size, len(weight), *grid))
    for site, tap in itertools.product(np.ndindex(*grid), np.ndindex(weight.shape[2:])):
        pixel = np.multiply(site, stride) + tap - offset
        if (pixel >= 0).all() and (pixel < size).all():
            whole[:, *pixel, :, *site] = weight[:, :, *tap].T
    return whole.reshape(weight.shape[1] * np.prod(size), -1), (len(weight), *grid)


def lca(signals, weight, stride, offset, threshold, positive, steps=4000):
    """The leaky integrators of Rozell and others, for features of any norm."""
    features, shape = matrix(weight, signals.shape[2:], stride, offset)
    drive, overlap = signals.reshape(len(signals), -1) @ features, features.T @ features
    potential, rate = np.zeros_like(drive), 1 / max(1, np.linalg.norm(overlap, 2))
    for _ in range(steps):
        code = potential - potential.clip(-np.inf if positive else -threshold, threshold)
        potential += rate * (drive - potential - code @ overlap + code)
    return code.reshape(len(signals), *shape)
