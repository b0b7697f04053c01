"""Small finished runs, for the tests of what reads them."""

import numpy as np
import yaml

import petapy
from tests.support import running

# The names give no hint of each object's part, and some would be markup or mathematics if they were not text.
TARGET, ERROR, CODE, COPY, WEIGHTS = "<img src=x onerror=alert(1)>", "Recon", r"$x_{ & y$", "Error", "層 <b>"
PERIOD, PERIODS, BATCH = 60, 4, 2


def coding_model():
    written = {"writeStep": PERIOD, "initialWriteTime": PERIOD}
    plain = {"type": "HyPerLayer", "InitVType": "ZeroV"}
    return {
        "column": {"nx": 8, "ny": 6, "nbatch": BATCH, "stopTime": PERIOD * PERIODS, "randomSeed": 1234567890},
        "layers": {
            TARGET: {"type": "PvpLayer", "inputPath": "input.pvp", "displayPeriod": PERIOD, **written},
            ERROR: {**plain, "phase": 1, "writeStep": -1},
            CODE: {
                "type": "HyPerLCALayer",
                "phase": 2,
                "nxScale": 0.5,
                "nyScale": 0.5,
                "nf": 5,
                "InitVType": "ZeroV",
                "VThresh": 0.2,
                "AShift": 0.2,
                "AMin": 0,
                "timeConstantTau": 5,
                "sparseLayer": True,
                **written,
            },
            COPY: {**plain, "phase": 3, **written},
        },
        "connections": {
            "a": {"type": "IdentConn", "pre": TARGET, "post": ERROR, "channelCode": 0},
            "b": {"type": "IdentConn", "pre": COPY, "post": ERROR, "channelCode": 1},
            WEIGHTS: {
                "type": "HyPerConn",
                "pre": CODE,
                "post": COPY,
                "channelCode": 0,
                "nxp": 4,
                "nyp": 4,
                "weightInitType": "UniformRandomWeight",
                "wMinInit": -1,
                "normalizeMethod": "normalizeL2",
                "dWMax": 0.01,
                "triggerLayerName": TARGET,
                "triggerOffset": 1,
                "writeStep": PERIOD,
            },
            "c": {
                "type": "TransposeConn",
                "originalConnName": WEIGHTS,
                "pre": ERROR,
                "post": CODE,
                "channelCode": 0,
                "writeStep": -1,
            },
        },
        "probes": {
            "Cost": {"type": "ColumnEnergyProbe", "probeOutputFile": "probes/total.txt"},
            "Squares": {
                "type": "L2NormProbe",
                "targetLayer": ERROR,
                "energyProbe": "Cost",
                "coefficient": 0.5,
                "exponent": 2,
                "textOutputFlag": False,
            },
            "Sum": {
                "type": "L1NormLCAProbe",
                "targetLayer": CODE,
                "energyProbe": "Cost",
                "textOutputFlag": False,
            },
        },
    }


def spiking_model(rate=100, **layer):
    cells = {"type": "Retina", "backgroundRate": rate, "refractoryPeriod": 0, "absRefractoryPeriod": 0}
    return {
        "column": {"nx": 8, "ny": 8, "dt": 0.5, "stopTime": 200, "randomSeed": 1234567890},
        "layers": {"Cells": {**cells, "sparseLayer": True, **layer}},
        "probes": {"Stats": {"type": "StatsProbe", "targetLayer": "Cells", "probeOutputFile": "stats.txt"}},
    }


def prepare(folder, model):
    running.write_model(folder, yaml.safe_dump(model, sort_keys=False))
    petapy.write_pvp(folder / "input.pvp", np.random.default_rng(0).normal(size=(8, 6, 8, 1)))


def finished(folder, model, *words):
    """The output folder of a run."""
    prepare(folder, model)
    assert running.petapy(folder, "run", "model.yaml", "--backend", "numpy", *words) == 0
    return folder / "output"
