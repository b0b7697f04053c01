import argparse
import subprocess
import sys

import numpy as np
import pytest

from petapy import shipped
from petapy.cli.run_arguments import resuming
from petapy.io.pvp import read_pvp
from tests.support.models import learning_model
from tests.support.running import ENVIRONMENT, contents, differing, petapy, sets, write_model

RUN = ["run", "model.yaml", "--backend", "numpy"]


@pytest.mark.process
def test_help_imports_nothing_heavy():
    script = (
        "import sys, contextlib\nfrom petapy.cli.main import main\n"
        "with contextlib.suppress(SystemExit): main(['run', '--help'])\n"
        "print(sorted({'numpy', 'numba', 'yaml'} & sys.modules.keys()))"
    )
    done = subprocess.run([sys.executable, "-c", script], env=ENVIRONMENT, capture_output=True, text=True)
    assert "--backend" in done.stdout
    assert done.stdout.endswith("[]\n")


def test_the_parameter_record_reproduces_the_run(tmp_path):
    first, second = (learning_model(tmp_path / name).parent for name in ("first", "second"))
    assert petapy(first, *RUN, "-s", "987654321", *sets(V1__VThresh=0.123456789)) == 0
    assert petapy(second, "-p", first / "output/pv.params", "--backend", "numpy") == 0
    assert differing(first, second) == []


def test_set_reaches_vars(tmp_path):
    learning_model(tmp_path)
    assert petapy(tmp_path, *RUN, *sets(vars__period=8)) == 0
    assert np.unique(read_pvp(tmp_path / "output/Recon.pvp").times).tolist() == [0, 8, 16, 24]


def test_set_takes_empty_text_in_quotes(tmp_path):
    learning_model(tmp_path)
    assert petapy(tmp_path, *RUN, *sets(column__lastCheckpointDir='""')) == 0
    assert not (tmp_path / "output/Last").exists()


def test_a_log_file_takes_the_messages(tmp_path, capsys):
    learning_model(tmp_path)
    assert petapy(tmp_path, *RUN, "-l", "logs/run.log", *sets(ErrorCost__textOutputFlag="true")) == 0
    assert capsys.readouterr().out == ""
    assert "24.000, 3,      128, " in (tmp_path / "logs/run.log").read_text()


def test_a_sweep_gives_each_warning_once(tmp_path, capsys):
    column = {"nx": 2, "ny": 2, "stopTime": 1}
    layers = {"A": {"type": "ANNLayer", "valueBC": 1}}
    write_model(tmp_path, {"column": column, "layers": layers, "sweeps": {"column.nx": [2, 4, 8]}})
    assert petapy(tmp_path, *RUN) == 0
    assert capsys.readouterr().err.count("valueBC has no effect") == 1


def test_a_run_of_no_steps_still_writes_time_0_and_a_checkpoint(tmp_path):
    learning_model(tmp_path)
    assert petapy(tmp_path, *RUN, *sets(column__stopTime=0)) == 0
    assert read_pvp(tmp_path / "output/V1.pvp").times.tolist() == [0] * 4
    assert (tmp_path / "output/Last/timeinfo.bin").exists()


@pytest.mark.parametrize("restart", [["-c", "Last"], ["-c=Last"], ["-cLast"]])
def test_the_command_that_resumes_drops_the_old_checkpoint(restart):
    arguments = argparse.Namespace(words=[*RUN, *restart, "-columns", "2"], checkpoint="Last")
    assert resuming(arguments) == [*RUN, "-columns", "2", "--resume"]


@pytest.mark.process
@pytest.mark.parametrize(("size", "rank", "status"), [("1", "0", 130), ("2", "0", 0), ("2", "1", 0)])
def test_no_rank_takes_the_echo_of_ctrl_c_for_a_second_one(size, rank, status):
    script = (
        "import signal\nfrom petapy.cli import signals\nsignals._ECHO_SECONDS = 60\n"
        "signals.Signals().defer(), signal.raise_signal(signal.SIGINT), signal.raise_signal(signal.SIGINT)"
    )
    environment = ENVIRONMENT | {"PMI_SIZE": size, "PMI_RANK": rank}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == status


def test_example_lists_copies_and_never_overwrites(tmp_path, capsys):
    assert petapy(tmp_path, "example") == 0
    listing = capsys.readouterr().out
    assert all(name in listing for name in shipped.models())
    assert petapy(tmp_path, "example", "lca", "here") == petapy(tmp_path, "example", "lca", "here") == 0
    assert {"lca.yaml", "data/CREDIT.md", "data/photos32/000.png"} <= contents(tmp_path / "here").keys()
    (tmp_path / "here/lca.yaml").write_text("edited")
    assert petapy(tmp_path, "example", "lca", "here") == 1
    assert (tmp_path / "here/lca.yaml").read_text() == "edited"
    assert petapy(tmp_path, "example", "lac") == 1
    assert "did you mean lca?" in capsys.readouterr().err
