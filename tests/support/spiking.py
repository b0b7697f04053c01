"""Pieces of spiking models."""

import numpy as np

POISSON = {"refractoryPeriod": 0, "absRefractoryPeriod": 0}


def poisson(rate, **more):
    return {"type": "Retina", "backgroundRate": rate, **POISSON, **more}


def constant(value, **more):
    return {"type": "ConstantLayer", "valueV": value, **more}


def record(column, steps, *names):
    """For each layer, its activity as (time 0 and each step, batch, y, x, feature)."""
    frames = [[column[name].activity for name in names]]
    for _ in range(steps):
        column.step()
        frames.append([column[name].activity for name in names])
    return [np.array(history) for history in zip(*frames, strict=True)]
