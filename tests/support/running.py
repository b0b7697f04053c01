"""Running petapy from a test, and comparing what it wrote."""

import contextlib
import importlib.machinery
import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from petapy.backends.choice import BackendChoice
from petapy.cli.main import main
from petapy.engine.options import RunOptions
from petapy.engine.simulation import Simulation
from petapy.errors import Findings
from petapy.modelfile.reading import read_model

ROOT = Path(__file__).resolve().parents[2]
CONFORMANCE = ROOT / "tests" / "conformance"
CASES = {
    f"{p.parent.parent.name}/{p.parent.name}": p.parent
    for p in sorted(CONFORMANCE.glob("cases/*/*/case.json"))
}
PETAPY = [sys.executable, "-m", "petapy"]
# Tests run side by side, so MPICH's ranks should sleep while they wait.
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT), "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1"}
MPIEXEC = shutil.which(
    "mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
)


def _load_checker():
    sys.path.insert(0, str(CONFORMANCE))
    loader = importlib.machinery.SourceFileLoader("conformance_check", str(CONFORMANCE / "check"))
    module = importlib.util.module_from_spec(importlib.util.spec_from_loader(loader.name, loader))
    writes_bytecode = sys.dont_write_bytecode
    loader.exec_module(module)
    sys.dont_write_bytecode = writes_bytecode
    return module


# Its PVP reader and comparisons are independent of petapy's own.
checker = _load_checker()


def case_settings(name):
    return json.loads((CASES[name] / "case.json").read_text())


def petapy(folder, *words):
    """Run the command in this process, and give its exit status."""
    with contextlib.chdir(folder):
        return main([str(word) for word in words])


def petapy_process(folder, *words, ranks=1, **options):
    launcher = [MPIEXEC, "-n", str(ranks)] if ranks > 1 else []
    command = [*launcher, *PETAPY, *map(str, words)]
    return subprocess.run(
        command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, timeout=600, **options
    )


def petapy_jobs(folder, jobs, ranks):
    """Run (folder, arguments) after (folder, arguments) on ranks that start once."""
    (folder / "jobs.json").write_text(json.dumps([(str(at), list(map(str, words))) for at, words in jobs]))
    command = [MPIEXEC, "-n", str(ranks), sys.executable, ROOT / "tests/parallel/many_runs.py"]
    done = subprocess.run(
        [*command, folder / "jobs.json"], env=ENVIRONMENT, capture_output=True, text=True, timeout=1500
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done


def sets(**settings):
    """--set flags. A double underscore stands for the dot."""
    return [
        word for name, value in settings.items() for word in ("--set", f"{name.replace('__', '.')}={value}")
    ]


def write_model(folder, model, name="model.yaml"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(model if isinstance(model, str) else yaml.safe_dump(model, sort_keys=False))
    return folder / name


def open_column(path, backend="numpy", threads=2, overrides=None, **options):
    """A started column that writes nothing."""
    findings = Findings()
    options = RunOptions(backend=BackendChoice(backend, threads), writes_output=False, **options)
    return contextlib.closing(Simulation(read_model(path, findings, overrides), findings, options).start())


def contents(folder):
    """Every file under a folder, but for timings."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.name != "timers.txt")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def differing(a, b):
    """The names of the files whose bytes differ between two folders, apart from earlier runs."""
    first, second = (
        {name: x for name, x in contents(f).items() if "earlier" not in Path(name).parts} for f in (a, b)
    )
    assert first
    return [name for name in sorted(first.keys() | second.keys()) if first.get(name) != second.get(name)]


def mismatch(got, want, tolerance=1e-4):
    """What is wrong with a file, by the rules of the conformance cases, or None."""
    if not got.is_file():
        return "it was not written"
    compare = {".pvp": checker.compare_pvp, ".bin": checker.compare_bytes}.get(
        want.suffix, checker.compare_text
    )
    return compare(got, want, tolerance)
