"""A neuron type from a user's file."""

import zlib

import numpy as np
import pytest

from petapy.core.random import IndependentGenerators, uniform
from petapy.io.pvp import read_pvp
from tests.support.running import MPIEXEC, differing, petapy, petapy_process, sets, write_model

PLUGIN = """\
import numpy as np
from petapy.plugin import Neuron, Real, uniform

class Leaky(Neuron):
    leak = Real(0.1, "The part of V that a step takes away.", at_least=0)
    first = Real(2, "The first threshold.")
    extra_state = {"threshold": "first"}

    def equation(self, s):
        s.V = s.V * (1 - self.leak) + s.G2 + uniform(s) * np.minimum(s.t, 2)
        s.A = s.V > s.threshold
        s.V = np.where(s.A, 0, s.V)
        s.threshold = s.threshold + s.A * s.dt
"""
MODEL = """
plugins: [leaky.py]
column: {nx: 4, ny: 2, nbatch: 2, dt: 0.5, stopTime: 10, randomSeed: 1234567890}
layers:
  Cells: {type: Leaky, nf: 3, leak: 0.25, InitVType: ZeroV}
connections:
  CellsToCells: {type: IdentConn, channelCode: 2}
"""
RUN = ["run", "model.yaml", "--backend"]


@pytest.fixture
def folder(tmp_path):
    write_model(tmp_path, MODEL)
    (tmp_path / "leaky.py").write_text(PLUGIN)
    return tmp_path


def expected_spikes():
    generators = IndependentGenerators(
        np.uint32([1234567890, zlib.crc32(b"Cells")]), np.arange(48).reshape(2, 2, 4, 3)
    )
    potential, threshold, frames = 0, 2, [np.zeros((2, 2, 4, 3))]
    for step in range(1, 21):
        potential = potential * 0.75 + frames[-1] + uniform(generators) * min(step / 2, 2)
        frames.append(potential > threshold)
        potential, threshold = np.where(frames[-1], 0, potential), threshold + frames[-1] / 2
    return np.concatenate(frames)


def assert_right(folder):
    assert expected_spikes().sum() > 50
    np.testing.assert_array_equal(read_pvp(folder / "output/Cells.pvp").values, expected_spikes())


def test_it_runs_and_is_listed(folder, backend_name, capsys):
    assert petapy(folder, *RUN, backend_name) == 0
    assert_right(folder)
    printed = "".join(capsys.readouterr())
    assert "leaky.py defines Leaky" in printed
    assert "warning" not in printed


def test_it_restarts(folder, backend_name):
    assert petapy(folder, *RUN, backend_name, *sets(column__stopTime=4.5)) == 0
    assert petapy(folder, *RUN, backend_name, "-c", "output/Last") == 0
    assert_right(folder)


@pytest.mark.mpi
@pytest.mark.skipif(not MPIEXEC, reason="needs mpiexec")
@pytest.mark.parametrize("split", ["-batchwidth", "-columns"])
def test_it_runs_on_two_ranks(folder, split):
    assert petapy(folder, *RUN, "cpu") == 0
    (folder / "output").rename(folder / "alone")
    done = petapy_process(folder, *RUN, "cpu", split, 2, ranks=2)
    assert done.returncode == 0, done.stderr
    assert differing(folder / "output", folder / "alone") == []


def test_check_runs_no_plugin_unless_asked(folder):
    (folder / "leaky.py").write_text(PLUGIN + "open('ran', 'w').close()\n")
    assert petapy(folder, "check", "model.yaml") == 0
    assert not (folder / "ran").exists()
    assert petapy(folder, "check", "model.yaml", "--plugins") == 0
    assert (folder / "ran").exists()


@pytest.mark.parametrize(
    "command", [[*RUN, "numpy"], ["check", "model.yaml", "--plugins"]], ids=["run", "check"]
)
@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("import numpy as np", "import nothing_like_it", 1, "No module named"),
        ("(self, s):", "(self, s)", 9, "SyntaxError"),
        ("(self, s):", "(s):", 4, "needs a method equation(self, s)"),
        ("def equation", "def equations", 4, "needs a method equation(self, s)"),
        ("s.V > s.threshold", "s.V > s.treshold", 11, "reads treshold, but its variables are"),
        ("s.V > s.threshold", "1 if s.V > 2 else 0", 11, "use np.where"),
        ("np.minimum(s.t, 2)", "np.sum(s.V)", 10, "np.sum cannot be used"),
        ("s.threshold = ", "s.other = ", 13, "assigns other"),
        ("s.threshold = ", "s.t = ", 13, "assigns t"),
        ("self.leak", "self.leek", 10, "leek"),
        ('"first"}', '"frist"}', 4, "no such parameter"),
        ('{"threshold"', '{"dt"', 4, "extra_state cannot hold dt"),
        ('{"threshold": "first"}', '["threshold"]', 4, "extra_state must be a dict"),
        ("leak = ", "size = ", 4, "cannot be called size"),
    ],
)
def test_a_mistake_names_its_file_and_line(command, old, new, line, message, folder, capsys):
    (folder / "leaky.py").write_text(PLUGIN.replace(old, new))
    assert petapy(folder, *command) != 0
    error = capsys.readouterr().err
    assert f"leaky.py:{line}:" in error or f"leaky.py, line {line}" in error
    assert message in error
    assert "Traceback" not in error


def test_the_other_bases(folder):
    (folder / "leaky.py").write_text(
        """
from petapy.plugin import LIF, ANNLayer

class Counting(LIF):
    extra_state = {**LIF.extra_state, "count": 0}

    def equation(self, s):
        super().equation(s)
        s.count += s.A

class Summing(ANNLayer):
    def dynamics(self, s):
        s.V += s.G
"""
    )
    layers = "Cells: {type: Counting, noiseAmpE: 9}\n  Sums: {type: Summing, phase: 1, valueV: 0}\n"
    connections = "connections:\n  CellsToSums: {type: IdentConn, channelCode: 0}"
    write_model(folder, MODEL[: MODEL.index("Cells:")] + layers + connections)
    assert petapy(folder, *RUN, "numpy") == 0
    counts = np.reshape(read_pvp(folder / "output/Cells.pvp").values, (21, 2, 2, 4, 1)).sum(0)
    assert counts.any()
    for name in ("Cells_count", "Sums_A"):
        np.testing.assert_array_equal(read_pvp(folder / f"output/Last/{name}.pvp").values, counts)


def test_a_class_may_take_a_built_in_name(folder, capsys):
    (folder / "leaky.py").write_text(PLUGIN.replace("Leaky", "Izhikevich"))
    write_model(folder, MODEL.replace("Leaky", "Izhikevich"))
    assert petapy(folder, "check", "model.yaml") == 0
    assert "not checked" in "".join(capsys.readouterr())
    assert petapy(folder, *RUN, "numpy") == 0
    assert_right(folder)
