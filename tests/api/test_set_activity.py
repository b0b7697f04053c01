"""Activity that a program sets is delayed like any other."""

import numpy as np
import pytest

import petapy

CONNECTIONS = {
    "IdentConn": {},
    "SparseConn": {"probability": 1, "weight": 1},
    "HyPerConn": {
        "nxp": 3,
        "nyp": 3,
        "weightInitType": "UniformWeight",
        "weightInit": 1,
        "plasticityFlag": False,
        "normalizeMethod": "none",
    },
}


def model_of(source, connection, delay, phase=1, **parameters):
    model = petapy.Model(nx=1, ny=1, dt=0.1)
    model.add(getattr(petapy, source), "P", mirrorBCflag=True, **parameters)
    model.add(petapy.HyPerLayer, "Q", phase=phase, InitVType="ZeroV")
    model.add(getattr(petapy, connection), "PToQ", channelCode=0, delay=delay / 10, **CONNECTIONS[connection])
    return model


def received(column, given):
    found = []
    for value in given:
        if value is not None:
            column["P"].activity = value
            assert column["P"].activity.item() == value
        column.step()
        found.append(column["Q"].activity.item())
    return found


@pytest.mark.parametrize("phase", [0, 1])
@pytest.mark.parametrize("delay", [0, 1, 3])
@pytest.mark.parametrize("connection", CONNECTIONS)
@pytest.mark.parametrize("source", ["ArrayLayer", "ConstantLayer"])
def test_each_step_of_delay_adds_one(source, connection, delay, phase):
    model = model_of(source, connection, delay, phase, **{"valueV": 0} if source == "ConstantLayer" else {})
    given, synapses = [1, 2, 0, 4, 5, 6], 9 if connection == "HyPerConn" else 1
    with petapy.load(model, backend="numpy") as column:
        np.testing.assert_array_equal(received(column, given), synapses * np.array(([0] * delay + given)[:6]))


def test_it_is_held_through_a_stretch_and_a_restart(backend_name, tmp_path):
    model = model_of("ConstantLayer", "IdentConn", 2, valueV=0)
    with petapy.load(model, backend=backend_name) as column:
        received(column, [1, 2])
        column["P"].activity = 3
        column.checkpoint(tmp_path / "saved")
        column.step(3)
        assert column["Q"].activity.item() == 3
    with petapy.load(model, backend=backend_name, restart=tmp_path / "saved") as column:
        assert received(column, [None] * 4) == [1, 2, 3, 3]


def test_a_spike_that_is_forced_reaches_listed_synapses():
    with petapy.load(model_of("CurrentLIF", "SparseConn", 2, phase=0), backend="numpy") as column:
        assert received(column, [None, 1, None, None, None]) == [0, 0, 0, 1, 0]
