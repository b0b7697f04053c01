"""A SpikeLayer shows in each step what a histogram of its spikes has."""

import h5py
import numpy as np
import pytest

import petapy
from petapy.datasets import spike_sources, timeline
from petapy.layers.spiking import given

STEPS, SHAPE = 60, (3, 4, 2)


@pytest.fixture(autouse=True)
def _in_small_pieces(monkeypatch):
    monkeypatch.setattr(spike_sources, "_CHUNK_SPIKES", 50)
    monkeypatch.setattr(timeline, "_WINDOW_SPIKES", 100)
    monkeypatch.setattr(timeline, "_SAMPLING", 10)
    monkeypatch.setattr(given, "_LEAST_STOCK", 120)


def network(nbatch=2, **layer):
    """A connection makes the layer keep a margin and a delay line."""
    model = petapy.Model(nx=4, ny=3, nbatch=nbatch, dt=0.1, stopTime=6)
    model.add(petapy.SpikeLayer, "S", **{"nf": 2, "mirrorBCflag": True, **layer})
    model.add(petapy.HyPerLayer, "Sum", phase=1)
    weights = {"weightInitType": "UniformWeight", "normalizeMethod": "none", "plasticityFlag": False}
    model.add(petapy.HyPerConn, "SToSum", channelCode=0, nxp=3, nyp=3, delay=0.2, **weights)
    return model


def events(count=600, is_sorted=False):
    """As Tonic gives them."""
    random, records = np.random.default_rng(1), np.zeros(count, [(x, "<i8") for x in "xyt"] + [("p", "?")])
    for field, end in zip("yxpt", (*SHAPE, 100 * STEPS + 1), strict=True):
        records[field] = random.integers(end, size=count)
    records["t"][:3] = 0, 100, 101
    return np.sort(records, order="t") if is_sorted else records


def histogram(records):
    counts = np.zeros((STEPS, *SHAPE))
    np.add.at(
        counts, (np.maximum(records["t"] - 1, 0) // 100, records["y"], records["x"], 1 * records["p"]), 1
    )
    return counts.reshape(STEPS, -1)


def played(column, steps=STEPS):
    trace = column.record("S", "activity")
    column.step(steps)
    return trace.values


@pytest.mark.parametrize("is_sorted", [True, False])
def test_events_of_one_step_add_up(backend_name, is_sorted):
    records = events(is_sorted=is_sorted)
    with petapy.load(network(), feed={"S": records}, backend=backend_name) as column:
        spikes, activity = column.record("S"), played(column)
    assert histogram(records).max() > 1
    np.testing.assert_array_equal(activity, np.stack([histogram(records)] * 2, axis=1))
    assert len(spikes) == len(records)


@pytest.mark.parametrize("form", ["npy", "records", "group"])
def test_a_file_of_events_plays_on_after_a_restart(form, tmp_path):
    records, path = events(), tmp_path / ("events.npy" if form == "npy" else "events.h5")
    stored = records.astype([("x", "<u2"), ("y", "<u2"), ("t", "<u8"), ("p", "i1")])
    stored["t"] += 1_700_000_000_123_456
    stored["p"] = 2 * stored["p"] - 1
    if form == "npy":
        np.save(path, stored)
    else:
        with h5py.File(path, "w") as file:
            file.update(
                {"events": stored} if form == "records" else {f"events/{x}": stored[x] for x in "xytp"}
            )
    model = network(inputPath=str(path), eventTimeOrigin=1_700_000_000_123_456)
    with petapy.load(model, backend="numpy", output=tmp_path / "out") as column:
        column.step(23)
        column.checkpoint(tmp_path / "saved")
    with petapy.load(model, backend="numpy", output=tmp_path / "out", restart=tmp_path / "saved") as column:
        column.run()
    written = np.reshape(petapy.read_pvp(tmp_path / "out/S.pvp").values[3::2], (STEPS, -1))
    np.testing.assert_array_equal(written, histogram(records))
    assert len(petapy.read_spikes(tmp_path / "out/S.pvp")) == len(records)


@pytest.mark.parametrize(("kind", "sparse"), [("pvp", True), ("pvp", False), ("hdf5", True)])
def test_an_earlier_run_is_played_with_no_shift(kind, sparse, tmp_path):
    source = petapy.Model(nx=4, ny=3, nbatch=2, dt=0.1, stopTime=6, outputFormat=kind)
    steady = {"refractoryPeriod": 0, "absRefractoryPeriod": 0}
    source.add(petapy.Retina, "R", nf=2, backgroundRate=3000, sparseLayer=sparse, **steady)
    with petapy.load(source, backend="numpy", output=tmp_path / "first") as column:
        column.run()
    model = network(inputPath=str(tmp_path / "first" / ("R.pvp" if kind == "pvp" else "run.h5:R")))
    with petapy.load(model, backend="numpy", output=tmp_path / "second") as column:
        column.run()
    first, second = petapy.open_run(tmp_path / "first")["R"], petapy.open_run(tmp_path / "second")["S"]
    assert first.values[:2].any()
    np.testing.assert_array_equal(second.values, first.values)


def test_spikes_are_fed_trial_by_trial(tmp_path):
    with petapy.load(network(), backend="numpy") as column:
        with pytest.raises(petapy.PetapyError, match="has nothing to show"):
            column.step()
        first, second = column.record("S"), column.record("S", element=1)
        column["S"].feed(times=np.float32([0.7, 0.3, 0.31, 5]), neurons=[3, 4, 4, 9], elements=[0, 1, 0, 0])
        column.step(10)
        column.checkpoint(tmp_path / "saved")
        with pytest.raises(petapy.DataError, match=r"at 0\.5 ms, but the column is at 1 ms already"):
            column["S"].feed(times=[2, 0.5], neurons=0)
        column["S"].feed(times=column.time + np.array([0, 0.2]), neurons=23)
        column["S"].activity = 1
        column.step(50)
    np.testing.assert_allclose([first.times, first.neurons], [[0.4, 0.7, 1.1, 1.2], [4, 3, 23, 23]])
    np.testing.assert_allclose([second.times, second.neurons], [[0.3, 1.1, 1.2], [4, 23, 23]])
    with petapy.load(network(), backend="numpy", restart=tmp_path / "saved") as column:
        column["S"].feed(first)
        assert np.argwhere(played(column, 5)[:, 0]).tolist() == [[0, 23], [1, 23]]


def changed(field, value):
    records = events().astype([(x, "<f8") for x in "xytp"])
    records[field][417] = value
    return {"data": records}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (changed("x", 4), r"event 417 \(x = 4.0, .*\) lies outside the layer, which has nx = 4"),
        (changed("y", -1), "event 417 .* lies outside"),
        (changed("p", 2), "event 417 .* lies outside"),
        (changed("t", np.nan), "a spike at nan ms"),
        (changed("t", -1000), "a spike at -1 ms"),
        ({"data": np.zeros((5, 4))}, "records with the fields x, y, t and p"),
        ({"times": [1, 2], "neurons": [0, 24]}, "spike 1, at 2 ms, is for neuron 24, but .* 0 to 23"),
        ({"times": [1, 2], "neurons": [True, False]}, "not flags"),
        ({"times": [1, 2], "neurons": [0]}, "2 times and 1 neurons"),
        ({"times": [1], "neurons": [0], "elements": [2]}, "batch element 2"),
    ],
)
def test_a_spike_that_cannot_be_played_is_named(arguments, words):
    with petapy.load(network(), backend="numpy") as column, pytest.raises(petapy.DataError, match=words):
        column["S"].feed(**arguments)


def test_two_polarities_are_not_merged():
    records = events()
    with petapy.load(network(nf=1), feed={"S": records[records["p"]]}, backend="numpy") as column:
        assert played(column)[:, 0].sum() == records["p"].sum()
    with pytest.raises(petapy.DataError, match="Two polarities need nf = 2"):
        petapy.load(network(nf=1), feed={"S": records}, backend="numpy")


def test_a_camera_whose_clock_starts_in_1970_is_pointed_out(caplog):
    model = petapy.Model(nx=1, ny=1)
    model.add(petapy.SpikeLayer, "S")
    with petapy.load(model, backend="numpy") as column:
        column["S"].feed(np.rec.fromarrays([[0], [17 * 10**14]], names="x,t"))
    assert "after more than a day. For a camera, see eventTimeOrigin" in caplog.text
