"""Reading and writing data files and runs."""

import struct
from pathlib import Path

import h5py
import numpy as np

import petapy
from interfaces import case, plain
from interfaces.plain import HEADER_BYTES, frame_type, noise, sparse_noise
from petapy.io.conversion import convert
from petapy.io.hdf5.codes import NamedCode, writing_codes

SMALL = (8, 8, 1)


def whole_file(frames):
    petapy.write_pvp("a.pvp", frames)
    return (
        lambda: np.asarray(petapy.read_pvp("a.pvp").values),
        lambda: np.fromfile("a.pvp", frame_type(frames.shape[1:]), offset=HEADER_BYTES)["values"].copy(),
    )


@case("`read_pvp`, small frames", "200,000 frames of 8x8", "`np.fromfile`")
def small_frames(scale):
    yield whole_file(noise(20_000 * scale, *SMALL))


@case("`read_pvp`, large frames", "50 frames of 256x256x4", "`np.fromfile`")
def large_frames(scale):
    yield whole_file(noise(5 * scale, 256, 256, 4))


@case("`read_pvp`, times", "200,000 frames of 8x8", "`np.fromfile`")
def times(scale):
    petapy.write_pvp("a.pvp", noise(20_000 * scale, *SMALL))
    yield (
        lambda: petapy.read_pvp("a.pvp").times,
        lambda: np.fromfile("a.pvp", frame_type(SMALL), offset=HEADER_BYTES)["time"].copy(),
    )


@case("`read_pvp`, slices", "500 of 10 frames, out of 200,000", "`np.fromfile`")
def slices(scale):
    petapy.write_pvp("a.pvp", noise(20_000 * scale, *SMALL))
    values, kind, starts = (
        petapy.read_pvp("a.pvp").values,
        frame_type(SMALL),
        range(0, 19_000 * scale, 38 * scale),
    )
    yield (
        lambda: [values[n : n + 10] for n in starts],
        lambda: [
            np.fromfile("a.pvp", kind, 10, offset=HEADER_BYTES + n * kind.itemsize)["values"] for n in starts
        ],
    )


@case("`read_pvp`, sparse", "50,000 frames of 16x16, 2% active", "a loop over the frames")
def sparse(scale):
    petapy.write_pvp("a.pvp", sparse_noise(5000 * scale, 16, 16, 1), kind="sparse")

    def by_hand():
        frames = np.zeros((5000 * scale, 256), np.float32)
        for frame, (_, entries) in zip(frames, plain.sparse_entries("a.pvp"), strict=True):
            frame[entries["index"]] = entries["value"]
        return frames

    yield lambda: np.asarray(petapy.read_pvp("a.pvp").values), by_hand


@case("`read_pvp`, weights", "500 dictionaries of 128x8x8x3", "`np.fromfile`")
def weights(scale):
    petapy.write_pvp("a.pvp", noise(50 * scale, 1, 128, 8, 8, 3))
    kind = [("header", "V104"), ("patches", [("head", "V8"), ("values", "f4", 192)], 128)]
    yield (
        lambda: np.asarray(petapy.read_pvp("a.pvp").values),
        lambda: np.fromfile("a.pvp", kind)["patches"]["values"].copy(),
    )


@case("`write_pvp`", "200,000 frames of 8x8", "a record array")
def write(scale):
    frames = noise(20_000 * scale, *SMALL)
    yield lambda: petapy.write_pvp("a.pvp", frames), lambda: plain.write_dense("b.pvp", frames)


@case("`write_pvp`, sparse", "20,000 frames of 32x32, 2% active", "a loop over the frames")
def write_sparse(scale):
    frames = sparse_noise(2000 * scale, 32, 32, 1)

    def encoded(time, frame):
        active = np.flatnonzero(frame != 0)
        entries = np.column_stack([active.astype("u4"), frame.flat[active].view("u4")])
        return struct.pack("<di", time, len(active)) + entries.tobytes()

    yield (
        lambda: petapy.write_pvp("a.pvp", frames, kind="sparse"),
        lambda: plain.write_durably("b.pvp", *map(encoded, range(len(frames)), frames)),
    )


def write_run(folder, steps, output_format="pvp", batch=1):
    """A layer that is written, and measured by a probe, in every step."""
    model = petapy.Model(nx=8, ny=8, nbatch=batch, stopTime=steps, outputFormat=output_format)
    model.add(petapy.ConstantLayer, "A", InitVType="UniformRandomV", writeStep=1)
    model.add(petapy.L2NormProbe, "Norm", targetLayer="A", probeOutputFile="Norm.txt")
    with petapy.load(model, output=folder) as column:
        column.run()


@case("`open_run`, HDF5 output", "50,000 frames of 8x8", "h5py")
def run_in_hdf5(scale):
    write_run("run", 5000 * scale, "hdf5")

    def by_hand():
        with h5py.File("run/run.h5") as file:
            return file["A/values"][:]

    yield lambda: np.asarray(petapy.open_run("run")["A"].values), by_hand


@case("`open_run`, a probe", "2 files of 100,000 lines", "`np.loadtxt`")
def probe(scale):
    write_run("run", 10_000 * scale, batch=2)
    paths = sorted(Path("run").glob("Norm_batchElement_*.txt"))
    yield (
        lambda: petapy.open_run("run")["Norm"].values,
        lambda: np.stack([np.loadtxt(path, delimiter=",")[:, 3] for path in paths], axis=1),
    )


@case("`open_run`, every output by name", "200 layers")
def outputs_by_name(scale):
    model = petapy.Model(nx=4, ny=4, stopTime=1)
    names = [model.add(petapy.ConstantLayer, f"L{n}", writeStep=1) for n in range(20 * scale)]
    with petapy.load(model, output="run", backend="numpy") as column:
        column.run()

    def look_up():
        run = petapy.open_run("run")
        for name in names:
            run[name].values[-1]

    yield look_up, None


def spike_file(scale):
    frames = (frame for _ in range(10 * scale) for frame in sparse_noise(1000, 1, 1, 1000, share=0.01))
    petapy.write_pvp("a.pvp", frames, np.arange(1, 10_000 * scale + 1), kind="sparse")


@case("`read_spikes`, PVP", "a million spikes in 100,000 steps", "a loop over the frames")
def spikes_in_pvp(scale):
    spike_file(scale)

    def by_hand():
        times, frames = zip(*plain.sparse_entries("a.pvp"), strict=True)
        neurons = np.concatenate([entries["index"] for entries in frames])
        return np.repeat(times, list(map(len, frames))), neurons

    yield lambda: ((spikes := petapy.read_spikes("a.pvp")).times, spikes.neurons), by_hand


@case("`read_spikes`, HDF5", "a million spikes in 100,000 steps", "h5py")
def spikes_in_hdf5(scale):
    spike_file(scale)
    convert(Path("a.pvp"), Path("a.h5"))

    def by_hand():
        with h5py.File("a.h5") as file:
            is_spike = file["a/data"][:] != 0
            return np.repeat(file["a/times"], np.diff(file["a/indptr"]))[is_spike], file["a/indices"][:][
                is_spike
            ]

    yield lambda: ((spikes := petapy.read_spikes("a.h5:a")).times, spikes.neurons), by_hand


@case("`Spikes.train` of every neuron", "5,000 neurons with 100 spikes each", "`argsort` and `split`")
def trains(scale):
    neurons = 500 * scale
    petapy.write_pvp("a.pvp", sparse_noise(1000, 1, 1, neurons, share=0.1), np.arange(1, 1001), kind="sparse")

    def by_hand():
        spikes = petapy.read_spikes("a.pvp")
        ends = np.cumsum(np.bincount(spikes.neurons, minlength=neurons))
        return np.concatenate(np.split(spikes.times[np.argsort(spikes.neurons, kind="stable")], ends))

    yield lambda: np.concatenate(list(map(petapy.read_spikes("a.pvp").train, range(neurons)))), by_hand


@case("`open_codes`, one code after another", "2,000 codes of 16x16x64", "h5py")
def codes(scale):
    code = sparse_noise(16, 16, 64)
    with writing_codes(Path("codes.h5"), {"run": "", "coder": ""}) as add:
        add([NamedCode.of(str(n), code * n) for n in range(200 * scale)])

    def by_hand():
        with h5py.File("codes.h5") as file:
            bounds, data, indices, sums = file["indptr"][:], file["data"], file["indices"], []
            for part in map(slice, bounds, bounds[1:]):
                dense = np.zeros(code.size, np.float32)
                dense[indices[part]] = data[part]
                sums.append(dense.sum())
        return sums

    yield lambda: [code.sum() for code in petapy.open_codes("codes.h5")], by_hand
