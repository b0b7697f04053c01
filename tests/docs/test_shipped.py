"""Every shipped model and example runs, as a user would run it."""

import subprocess
import sys

import pytest

from petapy import shipped
from petapy.errors import Findings
from petapy.modelfile.reading import read_model
from tests.support.running import ENVIRONMENT, ROOT, contents, petapy, sets

LEARNERS = ("HyPerConn", "MomentumConn", "DictionaryConn", "STDPConn")


@pytest.mark.parametrize("name", shipped.models())
def test_a_copy_of_a_shipped_model_runs_twice_without_a_warning(name, tmp_path, capsys):
    entries = read_model(shipped.models()[name], Findings()).groups[0].entries
    shorter = sets(column__stopTime=min(entries["stopTime"].value, 400))
    assert petapy(tmp_path, "example", name) == 0
    for _ in range(2):
        assert petapy(tmp_path, "run", f"{name}/{name}.yaml", "--backend", "cpu", *shorter) == 0
    assert capsys.readouterr().err == ""
    assert any(file.endswith(".pvp") for file in contents(tmp_path / "output"))


@pytest.mark.parametrize("name", shipped.models())
def test_a_shipped_model_draws_no_warning_with_learning_switched_off(name, tmp_path, capsys):
    groups = read_model(shipped.models()[name], Findings()).groups
    learners = [x.name for x in groups if x.keyword in LEARNERS or "plasticityFlag" in x.entries]
    switches = [word for learner in learners for word in ("--set", f"{learner}.plasticityFlag=false")]
    assert petapy(tmp_path, "check", shipped.models()[name], "--plugins", *switches) == 0
    assert capsys.readouterr().err == ""


# Other tests run these, and judge their results.
JUDGED = ("denoise", "inpaint", "pipeline", "signals", "torch_classifier", "video")
JUDGED += ("depressing_synapse", "rewarded_synapse")


@pytest.mark.parametrize(
    "script",
    [
        *sorted(x for x in (ROOT / "examples").glob("*.py") if x.stem not in JUDGED),
        *sorted(ROOT.glob("tests/docs/release_*/*.py")),
    ],
    ids=lambda x: f"{x.parent.name}/{x.stem}",
)
def test_an_example_runs(script, tmp_path):
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout
