"""Every model for which PetaVision's own output is known, on every back end."""

import shutil

import pytest

from tests.support.backends import BACKEND_NAMES
from tests.support.running import CASES, case_settings, mismatch, petapy, petapy_process


def marked(name):
    has_ranks = any("ranks" in run for run in case_settings(name).get("runs", []))
    return pytest.param(name, marks=[pytest.mark.mpi] * has_ranks)


@pytest.mark.parametrize("name", list(map(marked, CASES)))
@pytest.mark.parametrize(
    "backend_name", [pytest.param(x, marks=[pytest.mark.slow] * (x != "numpy")) for x in BACKEND_NAMES]
)
def test_output_is_petavisions(name, backend_name, tmp_path):
    settings, work, expected = case_settings(name), tmp_path / "case", CASES[name] / "expected"
    shutil.copytree(CASES[name], work, ignore=shutil.ignore_patterns("expected"))
    for run in settings.get("runs", [{}]):
        words = ["run", "--backend", backend_name, *run.get("args", ["-p", "model.params", "-t", "2"])]
        if "ranks" in run:
            done = petapy_process(work, *words, ranks=run["ranks"])
            assert done.returncode == 0, done.stderr
        else:
            assert petapy(work, *words) == 0
    files = [path.relative_to(expected) for path in expected.rglob("*") if path.is_file()]
    problems = {
        str(file): mismatch(work / file, expected / file, settings.get("tolerance", 1e-4)) for file in files
    }
    assert problems == dict.fromkeys(map(str, files))
    assert files
    assert [name for name in settings.get("absent", []) if (work / name).exists()] == []
