"""Gap junctions through listed synapses."""

import numpy as np

from petapy import read_pvp
from tests.support.running import open_column, write_model


def test_the_gap_strength_is_the_sum_of_the_weights_whatever_the_activity(backend_name, tmp_path):
    sources, targets, weights = [0, 1, 4, 4], [2, 2, 0, 3], [0.5, 0.25, 2.0, 0.125]
    wiring = {"sources": sources, "targets": targets, "weight": weights, "delay": [0, 1, 2, 3]}
    model = {
        "column": {"nx": 1, "ny": 1, "nbatch": 2, "dt": 1},
        "layers": {"Cells": {"type": "LIFGap", "nf": 5}},
        "connections": {"CellsToCells": {"type": "SparseConn", "channelCode": 3, **wiring}},
    }
    with open_column(write_model(tmp_path, model), backend_name) as column:
        column.step(2)
        column.checkpoint(tmp_path / "saved")
    strengths = np.asarray(read_pvp(tmp_path / "saved/Cells_gapStrength.pvp").values)
    assert np.array_equal(strengths[:, 0, 0], [np.bincount(targets, weights, 5)] * 2)
