"""Old paths and Lua scripts, through whole commands."""

import os

import numpy as np
import pytest

from petapy import read_pvp, write_pvp
from tests.support import running
from tests.support.running import petapy, petapy_process

LATIN = b"""HyPerCol "column" = { nx = 2; ny = 2; stopTime = 2; outputPath = "d\xe9j\xe0"; outputFormat = "%s"; };
PvpLayer "In" = { inputPath = "caf\xe9.pvp"; displayPeriod = 1; };
StatsProbe "Stats" = { targetLayer = "In"; message = "d\xe9but"; probeOutputFile = "r\xe9sum\xe9.txt"; };
L2NormProbe "Norm" = { targetLayer = "In"; message = "d\xe9but"; probeOutputFile = "norm.txt"; };
StatsProbe "Shown" = { targetLayer = "In"; message = "d\xe9but"; };
"""


@pytest.mark.process
@pytest.mark.parametrize("output_format", [b"pvp", b"hdf5"])
def test_bytes_that_are_not_utf8_reach_paths_records_and_messages(tmp_path, monkeypatch, output_format):
    monkeypatch.setitem(running.ENVIRONMENT, "PYTHONIOENCODING", "utf-8:strict")
    output = os.fsdecode(b"d\xe9j\xe0")
    write_pvp(tmp_path / os.fsdecode(b"caf\xe9.pvp"), np.ones((1, 2, 2, 1)))
    (tmp_path / "m.params").write_bytes(LATIN % output_format)
    run = ["run", "m.params", "--backend", "numpy"]
    for words in (
        run,
        [*run, "-r", "-l", "log", "--set", "column.stopTime=3"],
        ["info", output],
        ["report", output],
    ):
        done = petapy_process(tmp_path, *words)
        assert done.returncode == 0, done.stderr
    for record in ("pv.params", "pv.params.lua", "Last/pv.params"):
        assert b'"caf\xe9.pvp"' in (tmp_path / output / record).read_bytes()
    assert b"d\xe9but" in next((tmp_path / output).glob("r*sum*.txt")).read_bytes()


def test_run_trusts_a_script_and_check_does_not(tmp_path):
    pytest.importorskip("lupa")
    (tmp_path / "m.lua").write_text(
        """os.execute("touch ran") print('HyPerCol "c" = { nx = ' .. arg[1] .. '; ny = 1; stopTime = 1; };')
        print('ANNLayer "A" = { };')"""
    )
    assert petapy(tmp_path, "check", "m.lua", "3") == 0
    assert not (tmp_path / "ran").exists()
    assert petapy(tmp_path, "run", "m.lua", "--backend", "numpy", "3") == 0
    assert (tmp_path / "ran").exists()
    assert read_pvp(tmp_path / "output/A.pvp").values.shape[1:] == (1, 3, 1)
