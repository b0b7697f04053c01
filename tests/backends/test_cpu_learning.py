"""Weights that are not shared learn and are normalised in one pass, with the bits of separate passes."""

import numpy as np
import pytest

from petapy.backends.cpu import backend, learning
from tests.support.running import open_column, write_model
from tests.support.sheets import assert_close, fixed, layer, link, model, random_sheet

MOMENTUM = {"type": "MomentumConn", "momentumMethod": "simple", "weightL2Decay": 0.01}
CLIPPED = {"nonnegativeConstraintFlag": True, "rMinX": 0.6, "rMinY": 0.6}
# The settings of two connections, and whether their weights are also written by ops that are not joined.
CASES = {
    "not normalised": ({}, False),
    "length": ({"normalizeMethod": "normalizeL2", "dWMaxDecayInterval": 1, "dWMaxDecayFactor": 0.5}, False),
    "momentum": ({"normalizeMethod": "normalizeContrastZeroMean", **MOMENTUM}, False),
    "late": ({"normalizeMethod": "normalizeSum", "immediateWeightUpdate": False}, True),
    "hole": ({"normalizeMethod": "normalizeMax", **CLIPPED}, False),
    "cutoff over all patches": ({"normalizeMethod": "normalizeL2", "normalize_cutoff": 0.2}, True),
}


def learned(folder, backend_name, settings, switched_off=(), **more):
    layers = {
        "Pre": random_sheet(nf=3),
        "Mirrored": random_sheet(nf=2, mirrorBCflag=True),
        "Post": layer("ANNLayer", nf=5, phase=1, VThresh=0, AMin=0, InitVType="ZeroV"),
    }
    learns = {"plasticityFlag": True, "dWMax": 0.01, "weightUpdatePeriod": 1, **settings}
    connections = {
        f"From{pre}": fixed(pre, "Post", nxp=5, nyp=3, sharedWeights=False) | learns
        for pre in ("Pre", "Mirrored")
    }
    folder.mkdir()
    path = write_model(folder, model(layers, connections | more, nbatch=3))
    with open_column(path, backend_name, switched_off=frozenset(switched_off)) as column:
        column.step(3)
        return [column[name].weights.data for name in connections | more]


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_joined_learning_has_the_bits_of_separate_ops(case, tmp_path, monkeypatch):
    (settings, is_written_apart), plans = CASES[case], []

    def join(ops):
        plans.append(learning.with_learning_joined(ops))
        return plans[-1]

    monkeypatch.setattr(backend, "with_learning_joined", join)
    joined = learned(tmp_path / "joined", "cpu", settings)
    plan = next(ops for ops in plans if any(isinstance(op, learning.LearnPatches) for op in ops))
    others = [op for op in plan if not isinstance(op, learning.LearnPatches)]
    assert len(plan) - len(others) == 2
    assert any(view.field.name.endswith(" W") for op in others for view in op.writes()) == is_written_apart
    plans.clear()
    np.testing.assert_equal(joined, learned(tmp_path / "separate", "cpu", settings, ["joined learning"]))
    assert not plans
    for found, wanted in zip(joined, learned(tmp_path / "oracle", "numpy", settings), strict=True):
        assert_close(found, wanted)


def test_a_copy_is_taken_before_the_original_is_normalised(tmp_path):
    settings = {"normalizeMethod": "normalizeL2"}
    copy = link(
        "CopyConn", "Pre", "Post", -1, originalConnName="FromPre", normalizeMethod="none", writeStep=-1
    )
    found, wanted = (learned(tmp_path / name, name, settings, Copy=copy) for name in ("cpu", "numpy"))
    assert_close(found[-1], wanted[-1])
    assert_close(found[0], wanted[0])
