"""The code that talks to CuPy, run against stand-ins that are held to the real CuPy's signatures."""

import inspect
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from petapy.backends.choice import BackendChoice
from petapy.backends.cuda import GpuUnusable, presence
from petapy.errors import PetapyError
from petapy.gpu_check.cases import CASES
from petapy.ir.fields import Field
from petapy.ir.ops import assign
from tests.support import fake_cupy
from tests.support.backends import open_backend

cupy = pytest.importorskip("cupy")
cupy_device = pytest.importorskip("petapy.backends.cuda.cupy_device")


@pytest.fixture
def callers_stream(monkeypatch):
    monkeypatch.setattr(presence, "driver_status", lambda: 0)
    monkeypatch.setattr(cupy_device, "cached_image", lambda source, architecture: source.encode())
    monkeypatch.setattr(cupy_device, "_LOADED_KERNELS", {})
    return fake_cupy.install(monkeypatch, cupy)


@pytest.fixture
def gpu(callers_stream):
    return BackendChoice("cuda", local_rank=3).open()


def raising(error):
    def function(*arguments):
        raise error

    return function


def parameter_names(method):
    try:
        return list(inspect.signature(method).parameters)
    except ValueError:  # Cython keeps the signature in the first line of the help
        listed = re.search(r"\((.*)\)", method.__doc__)[1]
        return [part.split("=")[0].split(":")[0].split()[-1] for part in listed.split(",")]


@pytest.mark.parametrize("stand_in", fake_cupy.CLASSES, ids=lambda stand_in: stand_in.__name__)
def test_the_stand_ins_have_only_what_cupy_has(stand_in):
    real = getattr(cupy.cuda, stand_in.__name__)
    for name, member in vars(stand_in).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            assert parameter_names(member) == parameter_names(getattr(real, name)), name
        elif not name.startswith("_"):
            assert hasattr(real, name)


@pytest.mark.parametrize(
    "name",
    [
        "rings",
        "changing weights",
        "sparse reconstruction, fused",
        "gradient",
        "side by side",
        "lists of spikes",
    ],
)
def test_kernels_with_their_shapes_compiled_in_give_the_emulators_bits(gpu, name):
    case = next(case for case in CASES if case.name == name)
    found, expected = case.run(gpu), case.run(open_backend("cuda-emulated"))
    assert gpu.description == "cuda (GPU 1, Stand-in)"
    for key in expected:
        np.testing.assert_array_equal(found[key], expected[key], key)
    gpu.close()


def test_uploads_do_not_wait_and_survive_a_change_of_the_hosts_array(gpu, monkeypatch):
    monkeypatch.setattr(cupy_device, "PIECE_BYTES", 16)
    ring = Field("ring", (1, 1, 1, 10), slots=40)
    values = np.zeros(ring.shape, np.float32)
    for step in range(ring.slots):
        gpu.write(ring.view(), values, step)
        values += 1
        assert gpu.device._stream._queue
    assert gpu.read_steps(ring, 0, 40).reshape(40, 10).tolist() == [[step] * 10 for step in range(40)]


def test_work_on_an_adopted_array_takes_its_turn_on_the_callers_stream(gpu, callers_stream, monkeypatch):
    monkeypatch.setattr(cupy, "ndarray", SimpleNamespace)
    field, memory = Field("given", (1, 1, 1, 4)), (pool := fake_cupy.MemoryPool()).malloc(16)
    values = np.zeros(4, np.float32)
    array = SimpleNamespace(
        data=memory, device=fake_cupy.Device(1), dtype=values.dtype, nbytes=16, flags=values.flags
    )
    memory.memset_async(0, 16, callers_stream)
    gpu.adopt(field, array)
    gpu.compile([assign(field.view(), 2, add=True)])(0, 3)
    memory.copy_to_host_async(values.ctypes.data, 16, callers_stream)
    callers_stream.synchronize()
    assert values.tolist() == [6] * 4
    pool.free_all_blocks()


def test_no_thread_opens_a_context_on_another_gpu(gpu, callers_stream):
    view = Field("V", (1, 1, 1, 4)).view()
    with ThreadPoolExecutor(1) as other:
        other.submit(gpu.write, view, 3).result()
    assert gpu.read(view).sum() == 12
    assert callers_stream.contexts.opened == {1}


def test_a_caller_keeps_its_own_gpu(gpu, callers_stream):
    cupy.cuda.runtime.setDevice(0)
    gpu.free_memory()
    assert callers_stream.contexts.current == 0


def test_another_card_or_driver_has_another_identity(gpu, monkeypatch, tmp_path):
    identities = {gpu.device.identity()}
    monkeypatch.setattr(cupy_device, "DRIVER_RELEASE", tmp_path / "version")
    (tmp_path / "version").write_text("580.65")
    identities.add(gpu.device.identity())
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceProperties", lambda number: {"name": b"Other"})
    identities.add(BackendChoice("cuda").open().device.identity())
    assert len(identities) == 3


def test_a_wrong_device_is_an_error(callers_stream):
    with pytest.raises(GpuUnusable, match="there is no GPU 2: this process sees GPUs 0 to 1"):
        BackendChoice("cuda", device=2).open()


def test_a_driver_that_is_too_old_is_one_clear_message(callers_stream, monkeypatch):
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", raising(cupy.cuda.runtime.CUDARuntimeError(35)))
    with pytest.raises(GpuUnusable, match=r"cudaErrorInsufficientDriver.*nvidia-smi"):
        BackendChoice("cuda").open()


def test_tf32_is_refused_on_a_gpu_without_it(callers_stream, monkeypatch):
    monkeypatch.setattr(fake_cupy.Device, "compute_capability", "75")
    with pytest.raises(GpuUnusable, match="tf32 needs compute capability 8"):
        BackendChoice("cuda", precision="tf32").open()


def test_running_out_of_memory_is_one_clear_message(gpu, monkeypatch):
    field = Field("V of Retina", (1, 1, 1, 4))
    program = gpu.compile([assign(field.view(), 1)])
    monkeypatch.setattr(fake_cupy.Stream, "end_capture", raising(cupy.cuda.runtime.CUDARuntimeError(2)))
    with pytest.raises(PetapyError, match="GPU 1 is out of memory"):
        program(0, 5)
    monkeypatch.setattr(fake_cupy.MemoryPool, "malloc", raising(cupy.cuda.memory.OutOfMemoryError(1, 1)))
    with pytest.raises(PetapyError, match="out of memory: A of Retina needs 1 MiB, 1,024 MiB are free"):
        gpu.read(Field("A of Retina", (1, 1, 1, 4)).view())
