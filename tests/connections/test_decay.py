"""Weight decay without momentum."""

import numpy as np
import pytest

from tests.support.sheets import assert_close, fixed, random_sheet, running

LAYERS = {"Pre": random_sheet(nf=2), "Post": random_sheet(nf=3)}


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("immediate", [True, False])
@pytest.mark.parametrize(("l1", "l2"), [(0.125, 0), (0, 0.25), (0.125, 0.25)])
def test_a_hyperconn_decays_by_the_weights_before_each_update(
    shared, immediate, l1, l2, backend_name, tmp_path
):
    rule = {"plasticityFlag": True, "dWMax": 0.01, "weightUpdatePeriod": 1, "normalizeDw": False}
    rule |= {"immediateWeightUpdate": immediate, "weightL1Decay": l1, "weightL2Decay": l2}
    connection = fixed("Pre", "Post", -1, sharedWeights=shared, wMinInit=-1) | rule
    with running(tmp_path, LAYERS, {"Link": connection}, backend_name) as column:
        expected, activities = column["Link"].weights.data, [column[name].activity for name in LAYERS]
        hebbian = 0.01 * np.einsum(f"byxf,byxg->{'' if shared else 'yx'}fg", *activities).reshape(
            expected.shape
        )
        for update in range(3):
            towards_zero = np.sign(expected) * np.minimum(abs(expected), l1)
            expected = expected + hebbian * (immediate or update > 0) - l2 * expected - towards_zero
            column.step()
            assert_close(column["Link"].weights.data, expected)
