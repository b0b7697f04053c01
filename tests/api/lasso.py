"""Convolutional sparse coding with an explicit matrix and coordinate descent. It shares nothing with petapy."""

import numpy as np


def matrix(features, size, stride, overhang):
    """A column for each (row, column, feature) of the code, cut off at the image's edges."""
    count, height, width, channels = features.shape
    rows, columns = -(-size[0] // stride[0]), -(-size[1] // stride[1])
    result = np.zeros((*size, channels, rows, columns, count))
    for row, column, dy, dx in np.ndindex(rows, columns, height, width):
        y, x = row * stride[0] - overhang[0] + dy, column * stride[1] - overhang[1] + dx
        if 0 <= y < size[0] and 0 <= x < size[1]:
            result[y, x, :, row, column] = features[:, dy, dx].T
    return result.reshape(size[0] * size[1] * channels, -1)


def solve(basis, image, threshold, positive):
    gram, slope = basis.T @ basis, basis.T @ image.ravel()
    code = np.zeros(len(gram))
    for _ in range(20_000):
        largest_change = 0
        for index in np.flatnonzero((code != 0) | (np.abs(slope) > threshold)):
            drive = slope[index] + gram[index, index] * code[index]
            shrunk = max(drive - threshold, 0) if positive or drive > 0 else min(drive + threshold, 0)
            change = shrunk / gram[index, index] - code[index]
            code[index] += change
            slope -= change * gram[index]
            largest_change = max(largest_change, abs(change))
        if largest_change < 1e-6:
            return code
    raise AssertionError("the reference did not converge")


def energy(basis, image, code, threshold):
    return np.square(image.ravel() - basis @ code.ravel()).sum() / 2 + threshold * np.abs(code).sum()
