import numpy as np
import pytest

from petapy.errors import ModelError
from tests.support.sheets import assert_close, layer, link, random_sheet, running


def test_each_batch_element_gets_its_delayed_winner(backend_name, tmp_path):
    layers = {
        "Source": random_sheet(nf=3),
        "Growing": layer("LeakyIntegrator", nf=3, InitVType="ZeroV"),
        "Winner": layer("HyPerLayer", phase=1),
    }
    connections = {
        "Drive": link("IdentConn", "Source", "Growing"),
        "Late": link("WTAConn", "Growing", "Winner", delay=2),
        "Now": link("WTAConn", "Source", "Winner"),
    }
    with running(tmp_path, layers, connections, backend_name) as column:
        column.step(5)
        winners = np.max(column["Source"].activity, axis=-1, keepdims=True)
        assert_close(column["Winner"].activity, (3 + 1) * winners)


@pytest.mark.parametrize("shape", [{"nf": 2}, {"nxScale": 0.5}])
def test_another_shape_is_refused(shape, tmp_path):
    layers = {"Source": random_sheet(nf=2), "Winner": layer("HyPerLayer", **shape)}
    with pytest.raises(ModelError, match="with nf = 1"):
        running(tmp_path, layers, {"Best": link("WTAConn", "Source", "Winner")})
