"""The transpose of a transpose is the original, in the margin too."""

import numpy as np
import pytest

from tests.support.sheets import fixed, layer, link, random_sheet, running


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize(("scale", "nxp"), [(1, 3), (0.5, 3), (2, 6)])
def test_turned_twice_weights_deliver_from_the_margin_again(shared, scale, nxp, backend_name, tmp_path):
    posts = {name: layer("HyPerLayer", nxScale=scale, nf=3, phase=1) for name in ("Post", "Again", "Copied")}
    connections = {
        "Link": fixed("Pre", "Post", nxp=nxp, nyp=3, sharedWeights=shared),
        "Once": link("TransposeConn", "Post", "Pre", -1, originalConnName="Link"),
        "Twice": link("TransposeConn", "Pre", "Again", originalConnName="Once"),
        "Copy": link("CopyConn", "Pre", "Copied", originalConnName="Twice", normalizeMethod="none"),
        "Thrice": link("TransposeConn", "Post", "Pre", -1, originalConnName="Twice"),
    }
    with running(
        tmp_path, {"Pre": random_sheet(nf=2, mirrorBCflag=True), **posts}, connections, backend_name
    ) as column:
        column.step()
        assert column["Post"].activity.all()
        for name in ("Again", "Copied"):
            np.testing.assert_array_equal(column[name].activity, column["Post"].activity)
        for name, same in [("Twice", "Link"), ("Thrice", "Once")]:
            np.testing.assert_array_equal(column[name].weights.data, column[same].weights.data)
