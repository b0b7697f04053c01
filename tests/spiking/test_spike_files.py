"""Frames that are written in bulk are those that a program sees step by step."""

import numpy as np
import pytest

import petapy
from petapy.core.schedules import WriteClock
from petapy.layers import recorders
from tests.support.spiking import record


def network(**layer):
    """Sum repeats the spikes of S, within a margin that is stored."""
    model = petapy.Model(nx=6, ny=4, nbatch=3, dt=0.1, randomSeed=1234567890)
    model.add(petapy.Retina, "S", nf=3, backgroundRate=3000, refractoryPeriod=0, absRefractoryPeriod=0)
    model.add(petapy.HyPerLayer, "Sum", nf=3, phase=1, mirrorBCflag=True, **layer)
    model.add(petapy.IdentConn, "SToSum", channelCode=0)
    weights = {"weightInitType": "UniformWeight", "normalizeMethod": "none", "plasticityFlag": False}
    model.add(petapy.HyPerConn, "SumToSum", channelCode=-1, nxp=3, nyp=3, **weights)
    return model


@pytest.mark.parametrize("sparse", [True, False])
@pytest.mark.parametrize(("interval", "kind"), [(0.1, "pvp"), (0.25, "pvp"), (0.3, "hdf5")])
def test_files_hold_every_frame_that_is_due(backend_name, sparse, interval, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(recorders, "_SPIKE_LOG_BYTES", 7 * 8 * 216)
    monkeypatch.setattr(recorders, "_FRAME_RING_BYTES", 5 * 4 * 216)
    model = network(sparseLayer=sparse, writeStep=interval, initialWriteTime=0.01)
    with petapy.load(model, backend="numpy", output=False) as column:
        (seen,) = record(column, 30, "Sum")
    with petapy.load(
        model, backend=backend_name, output=tmp_path, set={"column.outputFormat": kind}
    ) as column:
        column.step(4)
        column.step(26)
    written = petapy.open_run(tmp_path)["Sum"]
    steps = np.ceil((np.arange(0.01, 3.05, interval) - 0.05) / 0.1).astype(int)
    np.testing.assert_allclose(written.times, 0.1 * steps.repeat(3))
    np.testing.assert_array_equal(written.values, seen[steps].reshape(-1, 4, 6, 3))
    assert 0.2 < seen[1:].mean() < 0.4


def test_a_log_has_room_for_every_neuron_in_every_step(backend_name, tmp_path):
    model = petapy.Model(nx=1, ny=1, nbatch=2)
    model.add(petapy.ConstantLayer, "Busy", nf=5, valueV=-2.5, sparseLayer=True)
    with petapy.load(model, backend=backend_name, output=tmp_path) as column:
        column.step(1100)
    petapy.write_pvp(
        tmp_path / "expected", np.full((2202, 1, 1, 5), -2.5), np.arange(1101).repeat(2), kind="sparse"
    )
    assert (tmp_path / "Busy.pvp").read_bytes() == (tmp_path / "expected").read_bytes()


@pytest.mark.parametrize("first", [-0.33, 0, 0.7, 9])
@pytest.mark.parametrize("interval", [0, 0.03, 0.1, 0.15, 0.4])
def test_a_clock_takes_many_steps_as_it_takes_one(first, interval):
    times = 0.1 * np.arange(60)
    single, bulk = (WriteClock(first, interval, 0.05) for _ in range(2))
    expected = []
    for time in times:
        expected.append(single.due(time))
        if expected[-1]:
            single.passed()
    assert [x for part in np.split(times, [1, 20]) for x in bulk.take_each(part)] == expected
    assert bulk.next == single.next


def test_spikes_are_written_before_nan_ends_a_run(tmp_path):
    model = petapy.Model(nx=1, ny=1, errorOnNotANumber=True)
    model.add(petapy.SpikeLayer, "S", times=[5, 500], neurons=0)
    model.add(petapy.CurrentLIF, "Broken", writeStep=-1)
    with petapy.load(model, backend="numpy", output=tmp_path) as column:
        column.step(200)
        column["Broken"].V = np.nan
        with pytest.raises(petapy.PetapyError, match="NaN at t = 201"):
            column.step(3000)
    assert petapy.read_spikes(tmp_path / "S.pvp").times.tolist() == [5, 500]
