"""ShiftConn, and the connections that follow it, against plain loops."""

import numpy as np
import pytest

from petapy.errors import ModelError
from tests.support import brute_force
from tests.support.running import open_column, write_model

MODEL = """
vars: {scale: 1}
column: {nx: 12, ny: 6, nbatch: 2, stopTime: 1, randomSeed: 1234567890}
layers:
  Fine: {type: ConstantLayer, nf: 11, InitVType: UniformRandomV, minV: -1}
  Top: {type: ConstantLayer, nxScale: "${scale}", nf: 4, InitVType: UniformRandomV, minV: -1}
  Result: {type: HyPerLayer, nxScale: "${scale}", nf: 4, phase: 1}
  Cloned: {type: HyPerLayer, nxScale: "${scale}", nf: 4, phase: 1}
  Back: {type: HyPerLayer, nf: 11, phase: 1}
connections:
  FineToResult: {type: ShiftConn, channelCode: 0, weightInitType: GaussianRandomWeight, normalizeMethod: none,
      weightUpdatePeriod: 1, dWMax: 0.5}
  FineToCloned: {type: CloneConn, originalConnName: FineToResult, pre: Fine, post: Cloned, channelCode: 0}
  TopToBack: {type: TransposeConn, originalConnName: FineToResult, pre: Top, post: Back, channelCode: 0}
"""
IN_ROW_ORDER = [-1, -1, -1, 0, 0, 0, 1, 1, 1, -1, -1], [-1, 0, 1, -1, 0, 1, -1, 0, 1, -1, 0]
WIDE = [2, -2, 0, 1, 1, 0, -1, 2, 2, 0, -2], [0, 2, -2, 1, 1, -1, 2, 2, 0, 0, -2]


@pytest.mark.parametrize(("stride", "window", "shared"), [(1, 3, True), (3, 5, True), (1, 5, False)])
def test_delivery_clone_transpose_and_learning(stride, window, shared, backend_name, tmp_path):
    shifts = IN_ROW_ORDER if window == 3 else WIDE
    overrides = {"vars.scale": str(1 / stride), "FineToResult.sharedWeights": str(shared)}
    if window != 3:
        given = {"window": window, "shiftY": shifts[0], "shiftX": shifts[1]}
        overrides |= {f"FineToResult.{name}": str(value) for name, value in given.items()}
    with open_column(write_model(tmp_path, MODEL), backend_name, overrides=overrides) as column:
        shape = (1, 1, 11, 4) if shared else (6, 12, 11, 4)
        before = column["FineToResult"].weights.data.reshape(shape).astype(float)
        column.step(1)
        after = column["FineToResult"].weights.data.reshape(shape).copy()
        fine, top, result, cloned, back = (
            column[name].activity for name in ["Fine", "Top", "Result", "Cloned", "Back"]
        )
    geometry = (*shifts, (window, window), (1, stride))
    seen = brute_force.shifted(fine, *geometry)
    np.testing.assert_allclose(result, (seen[..., None] * before).sum(-2), atol=1e-5)
    np.testing.assert_array_equal(cloned, result)
    sent = (top[..., None, :] * before).sum(-1)
    np.testing.assert_allclose(back, brute_force.unshifted(sent, fine.shape, *geometry), atol=1e-5)
    products = seen[..., None] * result[..., None, :]
    change = products.mean((0, 1, 2)) if shared else products.sum(0)
    np.testing.assert_allclose(after, before + 0.5 * change, atol=1e-5)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"FineToResult.shiftX": "[0, 1]"}, "shiftX has 2 values, but Fine has 11 features"),
        ({"FineToResult.shiftY": str(WIDE[0])}, "shiftY has 2, but a window of 3 allows"),
        ({"FineToResult.shiftY": str([0.5] * 11)}, "shiftY has 0.5, but .* whole numbers"),
        ({"FineToResult.window": "7"}, "window is 7, which is larger than Fine"),
        ({"FineToResult.nxp": "3"}, "nxp must be"),
        ({"vars.scale": "2"}, "whole multiples"),
        ({"vars.scale": "0.5", "FineToResult.sharedWeights": "false"}, "must be shared"),
        ({"TopToBack.pvpatchAccumulateType": "stochastic"}, "cannot deliver stochastically"),
    ],
)
def test_mistakes(overrides, message, tmp_path):
    with pytest.raises(ModelError, match=message):
        open_column(write_model(tmp_path, MODEL), overrides=overrides)
