"""Loading a model, stepping it from Python, showing it data, and its checkpoints."""

import hashlib
import importlib.util
import itertools
import os
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from PIL import Image

import petapy
from interfaces import case, plain
from interfaces.plain import HEADER_BYTES, frame_type, noise

GAUSSIAN = {"weightInitType": "GaussianRandomWeight", "wGaussMean": 0, "wGaussStdev": 1}


def convolution(size, batch=1, features=32, nf=3, **weights):
    model = petapy.Model(nx=size, ny=size, nbatch=batch)
    model.add(petapy.ArrayLayer, "Input", nf=nf, displayPeriod=1)
    model.add(petapy.ANNLayer, "Output", nf=features, phase=1, VThresh=0)
    patch = {"nxp": 5, "nyp": 5, "normalizeMethod": "normalizeL2", **(weights or GAUSSIAN)}
    model.add(petapy.HyPerConn, "W", pre="Input", post="Output", channelCode=0, plasticityFlag=False, **patch)
    return model


def first_answer(model, image):
    with petapy.load(model, feed={"Input": image}) as column:
        column.step()
        return column["Output"].activity


def normalised_answer(image, patches):
    patches /= np.sqrt(np.square(patches).sum(axis=(1, 2, 3), keepdims=True))
    return np.maximum(plain.correlate(image, patches[:, ::-1, ::-1].transpose(3, 1, 2, 0), 1, 2), 0)


def load_from_file(size, scale):
    image, features = noise(1, size, size, 256), 102 * scale
    petapy.write_pvp("w.pvp", noise(1, 1, 256, 5, 5, features))
    model = convolution(size, 1, features, 256, weightInitType="FileWeight", initWeightsFile="w.pvp")
    patch = [("head", "V8"), ("values", "f4", (5, 5, features))]
    yield (
        lambda: first_answer(model, image),
        lambda: normalised_answer(image, np.fromfile("w.pvp", patch, offset=104)["values"]),
    )


def load_random(weights, draw, scale):
    model, image = convolution(8, 1, 102 * scale, 256, **weights), noise(1, 8, 8, 256)

    def by_hand():
        normalised_answer(image, draw(np.random.default_rng(0), (256, 5, 5, 102 * scale), np.float32))

    yield lambda: first_answer(model, image), by_hand


for size in (8, 32):
    work = f"6.5 million weights from a file, an image of {size}x{size}x256"
    case("`load` and the first step", work, "read, normalise and convolve")(partial(load_from_file, size))
for name, weights, draw in [
    ("Gaussian", GAUSSIAN, np.random.Generator.standard_normal),
    ("uniform", {"weightInitType": "UniformRandomWeight"}, np.random.Generator.random),
]:
    work = f"6.5 million {name} weights, an image of 8x8x256"
    case("`load` and the first step", work, "draw, normalise and convolve")(
        partial(load_random, weights, draw)
    )


@case("`load` and the first step, many layers", "200 layers in a chain")
def load_many(scale):
    def ours():
        model = petapy.Model(nx=4, ny=4)
        layers = [model.add(petapy.ANNLayer, f"L{n}", phase=n) for n in range(20 * scale)]
        for pre, post in itertools.pairwise(layers):
            model.add(petapy.IdentConn, f"To{post}", pre=pre, post=post, channelCode=0)
        with petapy.load(model) as column:
            column.step()

    yield ours, None


@case("`feed`, `step(1)` and `activity`", "10 batches of 40 images of 32x32x3", "a convolution")
def feed_and_step(scale):
    batches = noise(10, 4 * scale, 32, 32, 3)
    with petapy.load(convolution(32, 4 * scale)) as column:
        features = column["W"].weights.data[0, :, ::-1, ::-1].transpose(3, 1, 2, 0).copy()

        def answer(batch):
            column["Input"].feed(batch)
            column.step()
            return column["Output"].activity

        yield (
            lambda: [answer(batch)[-1] for batch in batches],
            lambda: [np.maximum(plain.correlate(batch, features, 1, 2), 0)[-1] for batch in batches],
        )


@case("`set`, assigning `V`, and `step(1)`", "100 times, 160,000 neurons", "a copy and a threshold")
def steer(scale):
    model, V = petapy.Model(nx=400, ny=40 * scale), noise(1, 40 * scale, 400, 1)
    model.add(petapy.LeakyIntegrator, "A", VThresh=0, AMin=0)
    with petapy.load(model) as column:

        def ours():
            for threshold in np.linspace(0, 1, 100).tolist():
                column.set({"A.VThresh": threshold})
                column["A"].V = V
                column.step()
            return column["A"].activity

        def by_hand():
            for threshold in np.linspace(0, 1, 100).tolist():
                potential = V.copy()
                activity = np.where(potential < threshold, 0, potential)
            return activity

        yield ours, by_hand


def shuffled(path, count, read_batch):
    """Thirty batches of 32 images."""
    model = petapy.Model(nx=32, ny=32, nbatch=32)
    model.add(
        petapy.PvpLayer, "Input", nf=3, inputPath=os.path.abspath(path), displayPeriod=1, batchMethod="random"
    )
    batches = np.random.default_rng(0).integers(count, size=(30, 32))

    def by_hand():
        for batch in batches:
            read_batch(batch.tolist())

    with petapy.load(model) as column:
        yield lambda: column.step(30), by_hand


@case("Shuffled input, PVP", "30 batches of 32, out of 20,000 of 32x32x3", "`np.fromfile`")
def shuffled_pvp(scale):
    petapy.write_pvp("a.pvp", np.broadcast_to(noise(32, 32, 3), (2000 * scale, 32, 32, 3)))
    kind = frame_type((32, 32, 3))

    def read(n):
        return np.fromfile("a.pvp", kind, 1, offset=HEADER_BYTES + n * kind.itemsize)["values"][0]

    yield from shuffled("a.pvp", 2000 * scale, lambda batch: np.stack(list(map(read, batch))))


@case("Shuffled input, HDF5", "30 batches of 32, out of 20,000 of 32x32x3", "h5py")
def shuffled_hdf5(scale):
    with h5py.File("a.h5", "w") as file:
        file["x"] = np.broadcast_to(noise(32, 32, 3), (2000 * scale, 32, 32, 3))
    with h5py.File("a.h5") as file:
        images = file["x"]
        yield from shuffled("a.h5", len(images), lambda batch: np.stack([images[n] for n in batch]))


@case("Input from image files", "1,000 PNG files of 64x64x3", "Pillow")
def image_files(scale):
    paths = [Path(f"{number}.png").absolute() for number in range(100 * scale)]
    Image.fromarray((noise(64, 64, 3) * 20 + 128).astype(np.uint8)).save(paths[0])
    for path in paths[1:]:
        path.write_bytes(paths[0].read_bytes())
    model = petapy.Model(nx=64, ny=64, nbatch=10)
    model.add(petapy.ImageLayer, "Input", nf=3, inputPath=os.getcwd(), displayPeriod=1)

    def by_hand():
        for path in paths:
            np.asarray(Image.open(path), np.float32) / 255

    yield lambda: steps_of(model, len(paths) // 10), by_hand


def steps_of(model, count):
    with petapy.load(model) as column:
        column.step(count)


def video_in_parts(scale):
    import av

    texture, count = (noise(64, 164, 3) * 20 + 128).astype(np.uint8), 16 * 10 * scale
    with av.open("a.mp4", "w") as container:
        stream = container.add_stream("mpeg4", rate=25, width=64, height=64, options={"g": "100"})
        for shift in np.arange(count) % 100:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(texture[:, shift : shift + 64].copy())))
        container.mux(stream.encode())
    model, path = petapy.Model(nx=64, ny=64, nbatch=16), os.path.abspath("a.mp4")
    model.add(
        petapy.ImageLayer, "Input", nf=9, frames=3, inputPath=path, displayPeriod=1, batchMethod="byList"
    )

    def by_hand():
        with av.open(path) as container:
            frames = [
                frame.to_ndarray(format="rgb24") / np.float32(255) for frame in container.decode(video=0)
            ]
        for first in range(count - 2):
            np.concatenate(frames[first : first + 3], axis=2)

    yield lambda: steps_of(model, count // 16), by_hand


if importlib.util.find_spec("av"):
    case("Input from a video, in 16 parts", "1,600 frames of 64x64, in stacks of 3", "PyAV, in one part")(
        video_in_parts
    )


def large_state(scale):
    """The layer saves its potential, its activity and one level of delay."""
    model = petapy.Model(nx=256, ny=256, nbatch=scale)
    model.add(petapy.ANNLayer, "A", nf=8)
    return model, {name: noise(scale, 256, 256, 8) for name in ("V", "A", "Delays")}


@case("`checkpoint`", "5 million neurons", "checksums and durable files")
def write_checkpoint(scale):
    model, state = large_state(scale)

    def by_hand():
        for name, values in state.items():
            hashlib.sha256(values).digest()
            plain.write_durably(name, values.data)

    with petapy.load(model) as column:
        yield lambda: column.checkpoint("saved"), by_hand


@case("`load` with `restart`", "5 million neurons", "`np.fromfile` and checksums")
def read_checkpoint(scale):
    model, _ = large_state(scale)
    with petapy.load(model) as column:
        column.checkpoint("saved")

    def by_hand():
        for values in [np.fromfile(path, np.uint8) for path in Path("saved").iterdir()]:
            hashlib.sha256(values).digest()

    yield lambda: petapy.load(model, restart="saved").close(), by_hand


@case("`load` with `resume`", "a run with 100 checkpoints")
def resume(scale):
    checkpoints = {
        "checkpointWrite": True,
        "checkpointWriteDir": "run/saved",
        "checkpointWriteStepInterval": 1,
    }
    model = petapy.Model(nx=4, ny=4, stopTime=10 * scale, deleteOlderCheckpoints=False, **checkpoints)
    model.add(petapy.ANNLayer, "A", writeStep=1)
    with petapy.load(model, output="run") as column:
        column.run()
    yield lambda: petapy.load(model, output="run", resume=True).close(), None


def every_step(output_format, scale):
    """The defaults write every layer and connection in every step."""
    model, steps = petapy.Model(nx=8, ny=8, outputFormat=output_format), 1000 * scale
    for name in "AB":
        model.add(petapy.ANNLayer, name, nf=4, InitVType="UniformRandomV")
    patch = {"nxp": 3, "nyp": 3, "normalizeMethod": "none", **GAUSSIAN}
    model.add(petapy.HyPerConn, "AToB", channelCode=0, plasticityFlag=False, **patch)
    image, features = noise(1, 8, 8, 4), noise(4, 3, 3, 4)

    def by_hand():
        with open("frames", "wb") as file:
            for _ in range(steps):
                file.writelines(
                    x.tobytes() for x in (image, plain.correlate(image, features, 1, 1), features)
                )

    def ours():
        with petapy.load(model, output="run", overwrite=True) as column:
            column.step(steps)

    yield ours, by_hand


for name in ("PVP", "HDF5"):
    work = "two layers of 8x8x4 and their weights, 10,000 steps"
    case(f"Output in every step, {name}", work, "a loop that writes")(partial(every_step, name.lower()))
