"""Whole models on the GPU back end."""

import re
from contextlib import closing

import pytest

from petapy import shipped
from petapy.backends.choice import BackendChoice
from petapy.backends.cuda.emulator import EmulatedDevice
from petapy.gpu_check.model_checks import started_simulation
from petapy.gpu_check.speed_checks import BENCHMARKS
from tests.support.gpu import count_calls, nvrtc_compiler

PERIOD = 100


def start(model, folder, precision="float32", **settings):
    settings = {"column.outputPath": str(folder), "column.lastCheckpointDir": "", **settings}
    return closing(started_simulation(model, BackendChoice("cuda-emulated", precision=precision), settings))


def test_nothing_is_copied_or_waited_for_between_two_host_events(tmp_path, monkeypatch):
    events = []

    def record(name):
        method = getattr(EmulatedDevice, name)
        monkeypatch.setattr(EmulatedDevice, name, lambda *given: events.append(name) or method(*given))

    def capture(device, waves, real=EmulatedDevice.capture):
        replay = real(device, waves)
        return lambda: events.append("graph") or replay()

    for name in ("upload", "download", "synchronize", "allocate", "clear", "load"):
        record(name)
    monkeypatch.setattr(EmulatedDevice, "capture", capture)
    tiny = {"column.nx": "8", "column.ny": "8", "column.nbatch": "2", "vars.features": "16"}
    with start(shipped.models()["lca"], tmp_path, **tiny, **{"vars.period": str(PERIOD)}) as column:
        column.step(2 * PERIOD)
        events.clear()
        launches = count_calls(monkeypatch, column.context.backend.device, "prepare")
        column.step(PERIOD)

    # New images go up, all steps are replayed, the learning step too, and the probes' records come down.
    assert re.fullmatch("(upload )*(graph )+(download )+", " ".join(events) + " "), events
    assert events.count("graph") < PERIOD / 4
    # Besides the graphs, only the clock is set and the new weights are packed.
    assert launches["prepare"] <= events.count("graph") + 4


@pytest.fixture
def loaded(monkeypatch):
    """The kernels are only collected. Running them at full size would take the emulator minutes."""
    launches = []
    monkeypatch.setattr(
        EmulatedDevice, "load", lambda device, given, announce: launches.extend(given) or given
    )
    monkeypatch.setattr(EmulatedDevice, "prepare", lambda *given: lambda: None)
    return launches


@pytest.mark.parametrize(
    ("model", "settings", "most", "written"),
    [
        (shipped.models()["coba"], {}, 4, 2),
        (BENCHMARKS / "models" / "lca_small.params", {}, 5, 0),
        (shipped.models()["microcircuit"], {"vars.scale": "0.02"}, 6, 8),
    ],
    ids=["coba", "lca_small", "microcircuit"],
)
def test_a_step_takes_few_launches(tmp_path, monkeypatch, loaded, model, settings, most, written):
    launched = []

    def prepare(device, kernel, launch, arguments):
        return lambda: launched.append(launch)

    monkeypatch.setattr(EmulatedDevice, "prepare", prepare)
    counts = []
    with start(model, tmp_path, **settings) as column:
        column.step(3)
        for steps in (8, 16):
            launched.clear()
            column.step(steps)
            counts.append(sum(launch.name != "set_clock" for launch in launched))
    assert 0 < counts[1] - counts[0] <= 8 * most
    assert sum(x.name == "log_spikes" for launch in launched for x in (launch, *launch.parts)) == 16 * written


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize(
    ("model", "precision"),
    [(path, "float32") for path in sorted(BENCHMARKS.glob("models/*.params"))]
    + [(BENCHMARKS / "models" / f"{name}.params", "tf32") for name in ("lca_small", "lca_large")]
    + [(shipped.models()[name], "float32") for name in ("coba", "microcircuit")],
    ids=lambda given: getattr(given, "stem", given),
)
def test_the_benchmark_models_compile_without_spills(tmp_path, loaded, model, precision, architecture):
    compiler = nvrtc_compiler()
    with start(model, tmp_path, precision) as column:
        column.step(402 if model.stem.startswith("lca") else 2)

    sources = {launch.specialised_source() for launch in loaded}
    assert len(sources) >= 5
    for source in sources:
        log = compiler.compile_source(source, architecture).log
        assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}, log
