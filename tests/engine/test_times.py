"""Times do not drift, however long the run."""

from decimal import Decimal

import numpy as np
import pytest

import petapy
from petapy.core.ticks import Ticks
from petapy.storage.checkpoints.folders import CLOCK
from tests.support.spiking import poisson

# Nearly twelve days of steps of 0.1 ms. A float32 has a resolution of 64 ms there.
LATE = 10**10


@pytest.mark.parametrize(("first", "interval"), [("0", "0.1"), ("0.7", "0.025"), ("0", "0.3")])
@pytest.mark.parametrize("start", [0, LATE])
def test_ticks_are_the_nearest_floats(first, interval, start):
    wanted = [float(Decimal(first) + Decimal(interval) * number) for number in range(start, start + 100)]
    ticks = Ticks(float(first), float(interval), exact=True)
    assert ticks.after(wanted[0], 99).tolist() == list(map(ticks.next, wanted[:-1])) == wanted[1:]


def test_a_time_between_ticks_goes_on_from_there():
    assert Ticks(0, 0.2, exact=True).after(0.5, 2) == pytest.approx([0.7, 0.9])


def model_of(layer, **column):
    model = petapy.Model(nx=1, ny=1, dt=0.1, randomSeed=1, **column)
    model.add(petapy.Retina, "R", **{name: x for name, x in layer.items() if name != "type"})
    return model


@pytest.mark.parametrize("exact", [True, False])
def test_frames_have_the_times_of_their_steps(exact, tmp_path):
    model = model_of(poisson(10, writeStep=0.3), stopTime=60, exactTimes=exact)
    fixed = {"weightInitType": "UniformWeight", "plasticityFlag": False, "normalizeMethod": "none"}
    model.add(petapy.HyPerConn, "RToR", channelCode=0, nxp=1, nyp=1, writeStep=0.3, **fixed)
    with petapy.load(model, backend="numpy", output=tmp_path) as column:
        column.run()
    wanted = np.arange(0, 601, 3) / 10 if exact else np.cumsum([0, *[0.1] * 600])[::3]
    np.testing.assert_array_equal(petapy.read_pvp(tmp_path / "R.pvp").times, wanted)
    if exact:
        np.testing.assert_array_equal(petapy.read_pvp(tmp_path / "RToR.pvp").times, wanted)


def test_checkpoints_by_time_come_in_their_steps(tmp_path):
    numbered = {"checkpointWrite": True, "checkpointWriteDir": tmp_path / "saved"}
    timed = {"checkpointWriteTriggerMode": "time", "checkpointWriteTimeInterval": 1.1}
    with petapy.load(
        model_of(poisson(10), stopTime=4.4, **numbered, **timed), output=tmp_path / "out"
    ) as column:
        column.run()
    assert sorted(x.name[-2:] for x in (tmp_path / "saved").glob("Checkpoint*")) == [
        "00",
        "11",
        "22",
        "33",
        "44",
    ]


def spiking_steps(column, steps):
    return [step for step in range(1, steps + 1) if column.step() or column["R"].activity.item()]


@pytest.mark.parametrize(("period", "interval"), [(0.3, 4), (2, 21), (3, 31), (0.25, 3)])
def test_a_retina_is_silent_for_just_its_refractory_period(period, interval, backend_name):
    with petapy.load(model_of(poisson(1e4, absRefractoryPeriod=period)), backend=backend_name) as column:
        assert set(np.diff(spiking_steps(column, 70))) == {interval}


def test_bursts_keep_their_steps_late_in_a_run(tmp_path):
    model = model_of(poisson(0, foregroundRate=1e4, burstFreq=400, burstDuration=0.3, writeStep=-1))
    model.add(petapy.ConstantLayer, "Light", valueV=1)
    model.add(petapy.IdentConn, "LightToR", channelCode=0)
    with petapy.load(model, backend="numpy") as column:
        column.checkpoint(tmp_path / "late")
    (tmp_path / "late/manifest.json").unlink()
    (tmp_path / "late/timeinfo.bin").write_bytes(CLOCK.pack(LATE / 10, LATE))
    with petapy.load(model, backend="numpy", restart=tmp_path / "late") as column:
        assert spiking_steps(column, 51) == [1, 2, 25, 26, 27, 50, 51]
        assert column.time == (LATE + 51) / 10
