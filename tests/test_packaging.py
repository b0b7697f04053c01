"""What pyproject.toml promises. .ci/installed installs the packages, and runs them at the lowest versions."""

import subprocess
import sys
import tarfile
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.support.running import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.mark.process
def test_the_sdist_holds_every_shipped_model_and_photograph(tmp_path):
    pytest.importorskip("hatchling")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path], cwd=ROOT, check=True
    )
    (sdist,) = tmp_path.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        held = {member.name.partition("/")[2] for member in archive if member.isfile()}
    shipped = {str(x.relative_to(ROOT)) for x in ROOT.glob("configs/**/*.*") if x.suffix != ".pyc"}
    assert "configs/data/photos32/000.png" in shipped
    assert shipped <= held


@pytest.mark.parametrize(
    ("name", "version"),
    [("h5py", "3.10.0"), ("imagecodecs", "2024.1.1"), ("matplotlib", "3.8.3"), ("scipy", "1.12.0")],
)
def test_no_build_for_numpy_1_is_allowed(name, version):
    (requirement,) = (x for x in map(Requirement, PROJECT["dependencies"]) if x.name == name)
    assert version not in requirement.specifier


@pytest.mark.parametrize("extra", ["cuda12", "cuda13"])
def test_a_gpu_extra_brings_the_compiler_and_no_library_of_mathematics(extra):
    brought = {x.name: x.extras for x in map(Requirement, PROJECT["optional-dependencies"][extra])}
    assert brought == {f"cupy-{extra}x": set(), "cuda-toolkit": {"nvrtc", "cudart"}}
