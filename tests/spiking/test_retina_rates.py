"""A rate that a Retina cannot reach is reported, and one that it can is not."""

import pytest

import petapy

FREE = {"refractoryPeriod": 0, "absRefractoryPeriod": 0}


@pytest.mark.parametrize(
    ("parameters", "light", "messages"),
    [
        ({"backgroundRate": 10_000, **FREE}, 0, []),
        ({"backgroundRate": 20_000, **FREE}, 0, ["backgroundRate cannot be reached"]),
        ({"backgroundRate": 320}, 0, []),
        ({"backgroundRate": {"ramp": {0: 0, 900: 325}}}, 0, ["backgroundRate cannot be reached"]),
        ({"foregroundRate": 20_000, **FREE}, 0.1, ["foregroundRate is lowered"]),
        ({"foregroundRate": 1000}, 0.3, []),
        ({"foregroundRate": 1000, "beginStim": 0.5}, 0.4, ["at t = 0.5 its input asks for a rate"]),
    ],
)
def test_warnings(parameters, light, messages, backend_name, caplog):
    model = petapy.Model(nx=2, ny=1, dt=0.1)
    model.add(petapy.ConstantLayer, "Light", valueV=light)
    model.add(petapy.Retina, "R", **parameters)
    model.add(petapy.IdentConn, "LightToR", channelCode=0)
    with petapy.load(model, backend=backend_name) as column:
        column.step(10)
    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert len(warnings) == len(messages)
    assert all(message in warning for message, warning in zip(messages, warnings, strict=True))
