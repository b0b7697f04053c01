from contextlib import ExitStack

import numpy as np
import pytest

from petapy.plugin import Neuron
from tests.support.running import open_column, write_model


class Alarm(Neuron):
    """Fires once, at the time that V holds."""

    def equation(self, s):
        s.A = np.abs(s.t - s.V) < s.dt / 2


@pytest.fixture
def build(tmp_path):
    """Start a column from layers and connections. It writes nothing."""
    with ExitStack() as columns:

        def column_of(layers, connections=None, backend="numpy", **settings):
            column = {"nx": 1, "ny": 1, "randomSeed": 1234567890, **settings}
            path = write_model(
                tmp_path, {"column": column, "layers": layers, "connections": connections or {}}
            )
            return columns.enter_context(open_column(path, backend, extra_keywords={"Alarm": Alarm}))

        yield column_of
