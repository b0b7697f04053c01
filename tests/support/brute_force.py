"""The operators as plain loops over (N, H, W, C), in float64."""

import numpy as np


def _window_counts(x, size, stride, pad):
    return [(x.shape[1 + axis] + 2 * pad[axis] - size[axis]) // stride[axis] + 1 for axis in (0, 1)]


def _windows(x, size, stride, pad):
    """Each output position, with the (r, s, i, j) of its cells that are inside x, in row order."""
    for p, q in np.ndindex(*_window_counts(x, size, stride, pad)):
        cells = [(r, s, p * stride[0] - pad[0] + r, q * stride[1] - pad[1] + s) for r, s in np.ndindex(*size)]
        yield p, q, [(r, s, i, j) for r, s, i, j in cells if 0 <= i < x.shape[1] and 0 <= j < x.shape[2]]


def conv2d(x, w, stride, pad):
    y = np.zeros((len(x), *_window_counts(x, w.shape[1:3], stride, pad), len(w)))
    for p, q, cells in _windows(x, w.shape[1:3], stride, pad):
        for r, s, i, j in cells:
            y[:, p, q] += x[:, i, j].astype(float) @ w[:, r, s].T
    return y


def conv2d_backward(x, w, dy, stride, pad):
    dx, dw, dy = np.zeros(x.shape), np.zeros(w.shape), dy.astype(float)
    for p, q, cells in _windows(x, w.shape[1:3], stride, pad):
        for r, s, i, j in cells:
            dx[:, i, j] += dy[:, p, q] @ w[:, r, s]
            dw[:, r, s] += dy[:, p, q].T @ x[:, i, j]
    return dx, dw, dy.sum((0, 1, 2))


def _divisor(mode, size, cells):
    return {"sum": 1, "avg": size[0] * size[1], "avg_inside": len(cells)}[mode]


def pool2d(x, size, stride, pad, mode):
    y = np.zeros((len(x), *_window_counts(x, size, stride, pad), x.shape[3]))
    for p, q, cells in _windows(x, size, stride, pad):
        values = np.array([x[:, i, j] for _, _, i, j in cells], float)
        y[:, p, q] = values.max(0) if mode == "max" else values.sum(0) / _divisor(mode, size, cells)
    return y


def pool2d_backward(x, dy, size, stride, pad, mode):
    dx, dy = np.zeros(x.shape), dy.astype(float)
    for p, q, cells in _windows(x, size, stride, pad):
        first_maximum = np.argmax([x[:, i, j] for _, _, i, j in cells], 0)
        for number, (_, _, i, j) in enumerate(cells):
            share = first_maximum == number if mode == "max" else 1 / _divisor(mode, size, cells)
            dx[:, i, j] += dy[:, p, q] * share
    return dx


def average_unpool2d(x, size, stride, output_size):
    y = np.zeros((len(x), *output_size, x.shape[3]))
    for p, q in np.ndindex(*x.shape[1:3]):
        top, left = p * stride[0], q * stride[1]
        window = y[:, top : top + size[0], left : left + size[1]]
        window += x[:, p, q, None, None].astype(float) / (window.shape[1] * window.shape[2])
    return y


def _shifted_sites(x, shift_y, shift_x, window, stride):
    """Each output position, with the index of what it reads in x."""
    _, height, width, channels = x.shape
    reach_y, reach_x = window[0] // 2, window[1] // 2
    for p, q in np.ndindex(height // stride[0], width // stride[1]):
        h, v = p * stride[0], q * stride[1]
        applies = reach_y <= h < height - reach_y and reach_x <= v < width - reach_x
        yield (
            p,
            q,
            np.s_[:, h + applies * np.array(shift_y), v + applies * np.array(shift_x), range(channels)],
        )


def shifted(x, shift_y, shift_x, window, stride):
    seen = np.zeros((len(x), x.shape[1] // stride[0], x.shape[2] // stride[1], x.shape[3]))
    for p, q, site in _shifted_sites(x, shift_y, shift_x, window, stride):
        seen[:, p, q] = x[site]
    return seen


def unshifted(seen, shape, shift_y, shift_x, window, stride):
    x = np.zeros(shape)
    for p, q, site in _shifted_sites(x, shift_y, shift_x, window, stride):
        x[site] += seen[:, p, q]
    return x
