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


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize(
    ("name", "precision"),
    [(path.stem, "float32") for path in sorted(BENCHMARKS.glob("models/*.params"))]
    + [("lca_small", "tf32"), ("lca_large", "tf32")],
)
def test_the_benchmark_models_compile_without_spills(tmp_path, monkeypatch, name, precision, architecture):
    compiler, sources = nvrtc_compiler(), set()

    def load(device, launches, announce):
        sources.update(launch.specialised_source() for launch in launches)
        return launches

    # The kernels are only collected. Running them at this size would take the emulator minutes.
    monkeypatch.setattr(EmulatedDevice, "load", load)
    monkeypatch.setattr(EmulatedDevice, "prepare", lambda *given: lambda: None)
    with start(BENCHMARKS / "models" / f"{name}.params", tmp_path, precision) as column:
        column.step(402 if name.startswith("lca") else 2)

    assert len(sources) >= 5
    for source in sources:
        log = compiler.compile_source(source, architecture).log
        assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}, log
