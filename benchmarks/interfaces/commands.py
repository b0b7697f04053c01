"""Each command as a whole process, beside a script that does its job."""

from pathlib import Path

import numpy as np

import petapy
from interfaces import case
from interfaces.files import SMALL, write_run
from interfaces.plain import dictionary, noise
from interfaces.processes import command, python

MODELS = Path(__file__).resolve().parents[1] / "models"
PLAIN = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import numpy as np, plain\n"
READ = "frames = np.fromfile('{}', plain.frame_type((8, 8, 1)), offset=80)\n"
FIGURE = "from matplotlib.figure import Figure\n"


def chain(scale):
    model = petapy.Model(nx=8, ny=8, stopTime=1)
    for n in range(5 * scale):
        model.add(petapy.ANNLayer, f"L{n}", phase=n, VThresh=0.1, AMin=0)
        if n:
            model.add(petapy.IdentConn, f"C{n}", pre=f"L{n - 1}", post=f"L{n}", channelCode=0)
    model.save("model.yaml")
    return "import numpy, yaml; model = yaml.safe_load(open('model.yaml'))\n"


@case("`petapy run`", "a leaky layer of 64x64, 50,000 steps, with a probe", "a loop that prints")
def run(scale):
    model = petapy.Model(nx=64, ny=64, stopTime=5000 * scale)
    model.add(petapy.LeakyIntegrator, "A", InitVType="UniformRandomV", integrationTime=1e5, writeStep=-1)
    model.add(petapy.L1NormProbe, "Sum", targetLayer="A", probeOutputFile="Sum.txt")
    model.save("model.yaml")
    loop = f"for t in range({5000 * scale}): V *= 0.99999; print(t, abs(V).sum(), file=file)"
    yield (
        command("run model.yaml -o out --overwrite"),
        python(f"{PLAIN}V, file = plain.noise(64, 64), open('sums.txt', 'w')\n{loop}"),
    )


@case("`petapy check`", "a model of 99 objects", "import NumPy, and parse the YAML")
def check(scale):
    yield command("check model.yaml"), python(chain(scale))


@case("`petapy convert`, a model", "a model of 99 objects", "import NumPy, parse the YAML and write it")
def convert_model(scale):
    script = f"{chain(scale)}yaml.safe_dump(model, open('b.yaml', 'w'))"
    yield command("convert model.yaml model.params --overwrite"), python(script)


@case("`petapy convert`, .npy to PVP", "500,000 frames of 8x8", "`np.load` and a record array")
def convert_npy(scale):
    np.save("a.npy", noise(50_000 * scale, *SMALL))
    yield (
        command("convert a.npy a.pvp --overwrite"),
        python(f"{PLAIN}plain.write_dense('b.pvp', np.load('a.npy'))"),
    )


@case("`petapy convert`, PVP to HDF5", "50,000 frames of 8x8", "h5py, compressed alike")
def convert_to_hdf5(scale):
    petapy.write_pvp("a.pvp", noise(5000 * scale, *SMALL))
    write = "file.create_dataset('x', data=frames['values'], shuffle=True, compression=1)"
    script = f"{PLAIN}{READ.format('a.pvp')}import h5py\nwith h5py.File('b.h5', 'w') as file: {write}"
    yield command("convert a.pvp a.h5 --overwrite"), python(script)


@case("`petapy info`", "200,000 frames of 8x8", "`np.fromfile` and extremes")
def info(scale):
    petapy.write_pvp("a.pvp", noise(20_000 * scale, *SMALL))
    summary = "print(frames['time'][[0, -1]], frames['values'].min(), frames['values'].max())"
    yield command("info a.pvp"), python(PLAIN + READ.format("a.pvp") + summary)


@case("`petapy plot`", "200,000 frames of 8x8", "Matplotlib")
def plot(scale):
    petapy.write_pvp("a.pvp", noise(20_000 * scale, *SMALL))
    draw = "figure = Figure(); figure.add_subplot().imshow(frames['values'][-1]); figure.savefig('b.png')"
    yield command("plot a.pvp"), python(PLAIN + FIGURE + READ.format("a.pvp") + draw)


@case("`petapy report`", "a layer and a probe, 100,000 steps", "three figures of Matplotlib")
def report(scale):
    write_run("run", 10_000 * scale)
    draw = """
norms, values = np.loadtxt('run/Norm_batchElement_0.txt', delimiter=','), frames['values']
for kind, shown in ('plot', norms[:, 3]), ('plot', (values != 0).mean(axis=(1, 2, 3))), ('imshow', values[-1]):
    figure = Figure(); getattr(figure.add_subplot(), kind)(shown); figure.savefig('b.png')
"""
    yield command("report run"), python(PLAIN + FIGURE + READ.format("run/A.pvp") + draw)


@case("`petapy encode`", "30 images of 32x32x3", "30 iterations of FISTA, and h5py")
def encode(scale):
    np.save("images.npy", np.random.default_rng(0).integers(256, size=(3 * scale, 32, 32, 3), dtype=np.uint8))
    settings = {"column.stopTime": 1, "column.nbatch": 1, "column.lastCheckpointDir": "run/Last"}
    with petapy.load(MODELS / "lca_small.params", set=settings, output="run") as column:
        column.run()
    np.save("features.npy", dictionary(128))
    script = f"""{PLAIN}import h5py
codes = plain.fista(np.load('images.npy') / np.float32(255), np.load('features.npy'), 0.55)
with h5py.File('b.h5', 'w') as file: file['data'], file['indices'] = codes[codes != 0], np.flatnonzero(codes)
"""
    yield command("encode run images.npy -o codes.h5"), python(script)


@case(
    "`petapy example`, `schema` and `kernels`",
    "no input",
    "import NumPy and PyYAML, three times",
)
def listings(scale):
    calls, bare = [command(line) for line in ("example", "schema", "kernels")], python("import numpy, yaml")
    yield lambda: max(call() for call in calls), lambda: max(bare() for _ in calls)


@case("`petapy gpu-check`", "the check of `lca_small`, on the emulator; it takes no input")
def gpu_check(scale):
    yield command("gpu-check --backend cuda-emulated --only lca_small"), None


def first_run():
    return command(
        "run --set column.stopTime=400", str(MODELS / "lca_small.params"), PETAPY_CACHE_DIR="cache"
    )
