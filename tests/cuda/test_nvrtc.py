"""The kernels compile for real GPUs. NVRTC needs neither a GPU nor a driver."""

import re
from dataclasses import replace

import pytest

from petapy.backends.cuda import GpuUnusable, code
from petapy.backends.cuda.backend import clock_launch
from petapy.backends.cuda.context import LoweringContext
from petapy.gpu_check.cases import CASES
from petapy.ir.expressions import load, multiply_add
from petapy.ir.fields import Field
from petapy.ir.ops import assign
from tests.support.gpu import nvrtc_compiler

compiler = nvrtc_compiler()
ARCHITECTURES = ["sm_80", "sm_90"]


def check(launch, architecture):
    compiled = compiler.compile_source(launch.specialised_source(), architecture)
    assert compiled.image.startswith(b"\x7fELF")
    assert f"Compiling entry function '{launch.name}' for '{architecture}'" in compiled.log
    return compiled.log


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_kernel_compiles_without_spills(case, architecture):
    for launch in case.launches():
        assert set(re.findall(r"(\d+) bytes spill", check(launch, architecture))) == {"0"}, launch.name


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_clock_compiles(architecture):
    check(clock_launch(Field("clock", (1, 1, 1, 1), "int64")), architecture)


def test_kernels_compile_with_wide_indices(monkeypatch):
    monkeypatch.setattr(code, "NARROW_INDEX_LIMIT", 0)
    one_of_each = {launch.name: launch for case in CASES for launch in case.launches()}
    for launch in one_of_each.values():
        assert "typedef long long Index" in launch.source
        check(launch, "sm_90")


def test_tf32_uses_tensor_cores_and_float32_does_not():
    case = next(case for case in CASES if case.name == "strided convolution")
    for precision, expected in [("tf32", True), ("float32", False)]:
        source = replace(case, precision=precision).launches()[-1].specialised_source()
        assert (b"mma.sync" in compiler.compile_source(source, "compute_90").image) == expected


def test_the_architecture_follows_the_gpu():
    assert compiler.architecture_for(90) == "sm_90"
    assert compiler.architecture_for(990).startswith("compute_")
    with pytest.raises(GpuUnusable, match=r"compute capability 2\.0"):
        compiler.architecture_for(20)


def test_a_compiler_error_carries_the_log():
    with pytest.raises(RuntimeError, match="undeclared_thing"):
        compiler.compile_source("__global__ void broken() { undeclared_thing = 1; }", "sm_90")


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_remainder_and_multiply_add_compile_for_all_floats(dtype):
    view = Field("x", (1, 1, 1, 4), dtype).view()
    x = load(view)
    check(*LoweringContext().lower(assign(view, multiply_add(x, x, x) % x)), "sm_90")
