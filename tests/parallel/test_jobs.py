"""Whole MPI jobs: equal bytes, errors, signals and kills."""

import os
import signal
import subprocess
import sys

import pytest

from petapy import open_run
from petapy.errors import PetapyError
from petapy.parallel.grid import Grid
from petapy.parallel.layout import LayoutRequest, choose_grid
from petapy.storage.checkpoints.folders import numbered
from tests.support.live import live_run, rank_processes, wait_for
from tests.support.models import every, learning_model
from tests.support.running import (
    ENVIRONMENT,
    MPIEXEC,
    PETAPY,
    contents,
    differing,
    petapy,
    petapy_process,
    sets,
    write_model,
)

RUN = ["run", "model.yaml", "--backend", "cpu", "-t", "1"]
LONG = sets(column__stopTime=999_999, column__checkpointIndexWidth=6)


@pytest.mark.mpi
@pytest.mark.parametrize("shared", [True, False])
def test_learning_writes_the_same_bytes_on_1_2_and_4_ranks(shared, tmp_path):
    for ranks in (1, 2, 4):
        folder = learning_model(tmp_path / str(ranks)).parent
        done = petapy_process(folder, *RUN, *every(10), *sets(Dictionary__sharedWeights=shared), ranks=ranks)
        assert done.returncode == 0, done.stderr
        assert done.stdout.count("Back end") == 1
        assert (f"-batchwidth {ranks}), split by batch" in done.stdout) == (ranks > 1)
        assert differing(folder, tmp_path / "1") == []


def finish_and_compare(work, whole, ranks):
    latest = int(numbered(work / "output/checkpoints")[0].name.removeprefix("Checkpoint"))
    words = [*RUN, *every(50), *LONG, *sets(column__stopTime=latest + 120)]
    assert petapy_process(work, *words, "--resume", ranks=ranks).returncode == 0
    assert petapy(learning_model(whole).parent, *words) == 0
    assert [name for name in differing(work, whole) if "checkpoints" not in name] == []
    assert differing(*(numbered(folder / "output/checkpoints")[0] for folder in (work, whole))) == []


@pytest.mark.mpi
def test_a_killed_rank_ends_the_job_and_another_rank_count_resumes_it(tmp_path):
    work = learning_model(tmp_path / "work").parent
    with live_run(work, *RUN, *every(50), *LONG, ranks=2) as job:
        wait_for((work / "output/checkpoints/Checkpoint000100").exists)
        os.kill(rank_processes(job)[1], signal.SIGKILL)
        job.communicate(timeout=60)
        assert job.returncode != 0
    finish_and_compare(work, tmp_path / "whole", ranks=4)


@pytest.mark.mpi
def test_a_signal_to_any_rank_checkpoints_all_at_one_step(tmp_path):
    work = learning_model(tmp_path / "work").parent
    with live_run(work, *RUN, *every(50), *LONG, ranks=2) as job:
        os.kill(rank_processes(job)[1], signal.SIGUSR2)
        printed, _ = job.communicate(timeout=120)
        assert job.returncode == 0
    assert printed.count("mpiexec -n 2 petapy run") == 1
    finish_and_compare(work, tmp_path / "whole", ranks=1)


def assert_one_error(done, text):
    assert done.returncode != 0
    assert done.stderr.count("error: ") == 1, done.stderr
    assert text in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.mpi
def test_a_mistake_that_all_ranks_share_is_reported_once(tmp_path):
    learning_model(tmp_path)
    assert_one_error(petapy_process(tmp_path, *RUN, *sets(V1__VTresh=1), ranks=2), "did you mean VThresh?")
    done = petapy_process(tmp_path, *RUN, "-batchwidth", "4", *sets(column__nbatch=2), ranks=4)
    assert_one_error(done, "These layouts would work: -rows 1 -columns 2 -batchwidth 2")
    assert not (tmp_path / "output").exists()


@pytest.mark.mpi
def test_an_error_on_some_ranks_ends_the_job_with_one_message(tmp_path):
    from PIL import Image

    Image.new("L", (4, 4)).save(tmp_path / "good.png")
    (tmp_path / "list.txt").write_text("good.png\n" * 5 + "gone.png\ngood.png\ngone.png\n")
    layer = {"type": "ImageLayer", "inputPath": "list.txt", "displayPeriod": 2}
    write_model(
        tmp_path, {"column": {"nx": 4, "ny": 4, "nbatch": 4, "stopTime": 9}, "layers": {"Input": layer}}
    )
    assert_one_error(petapy_process(tmp_path, *RUN, ranks=4), "gone.png")
    assert open_run(tmp_path / "output").checkpoints[-1].time == 2
    Image.new("L", (4, 4), 9).save(tmp_path / "gone.png")
    assert petapy_process(tmp_path, *RUN, "--resume", ranks=2).returncode == 0
    assert petapy(tmp_path, *RUN, "-o", "whole") == 0
    assert (tmp_path / "output/Input.pvp").read_bytes() == (tmp_path / "whole/Input.pvp").read_bytes()


@pytest.mark.mpi
def test_hydra_over_a_port_starts_one_run(tmp_path):
    learning_model(tmp_path)
    command = [MPIEXEC, "-pmi-port", "-n", "2", *PETAPY, *RUN]
    done = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("each of 2 ranks")) == (0, 1), done.stderr


@pytest.mark.mpi
def test_ranks_keep_an_earlier_run_branch_and_refuse_together(tmp_path):
    words = [*RUN, *sets(column__outputFormat="hdf5")]
    learning_model(tmp_path)
    assert petapy_process(tmp_path, *words, *every(10), ranks=2).returncode == 0
    finished = contents(tmp_path / "output")
    assert_one_error(petapy_process(tmp_path, *words, *every(10), ranks=2), "checkpoints of an earlier run")
    branch = ["-c", "output/checkpoints/Checkpoint10", *sets(column__stopTime=12)]
    assert petapy_process(tmp_path, *RUN, *every(10), *branch, ranks=2).returncode == 0
    (shelf,) = (tmp_path / "output/earlier").iterdir()
    for name in ("run.h5", "Energy_batchElement_3.txt", "checkpoints/Checkpoint24/V1_V.pvp"):
        assert (shelf / name).read_bytes() == finished[name]
    assert open_run(tmp_path / "output")["V1"].times[-1] == 12


@pytest.mark.process
def test_a_launcher_of_another_mpi_never_starts_separate_runs(tmp_path):
    learning_model(tmp_path)
    before, environment = (
        contents(tmp_path),
        {**ENVIRONMENT, "SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"},
    )
    done = subprocess.run([*PETAPY, *RUN], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert_one_error(done, "launcher does not match")
    assert "--mpi=pmix" in done.stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("request_", "ranks", "nbatch", "grid"),
    [
        (LayoutRequest(), 4, 8, Grid(4, 1, 1)),
        (LayoutRequest(), 4, 2, Grid(2, 1, 2)),
        (LayoutRequest(), 4, 1, Grid(1, 2, 2)),
        (LayoutRequest(batch_width=1), 2, 8, Grid(1, 1, 2)),
        (LayoutRequest(rows=4), 8, 8, Grid(1, 4, 2)),
        (LayoutRequest(batch_width=2, columns=1), 8, 8, Grid(2, 4, 1)),
    ],
)
def test_the_choice_of_grid(request_, ranks, nbatch, grid):
    assert choose_grid(request_, ranks, nbatch, {"V1": (8, 8)}) == grid


@pytest.mark.parametrize(
    ("request_", "ranks", "message"),
    [(LayoutRequest(), 3, "No layout of 3 ranks"), (LayoutRequest(rows=2), 1, "start petapy with mpiexec")],
)
def test_an_impossible_grid_says_what_would_work(request_, ranks, message):
    with pytest.raises(PetapyError, match=message):
        choose_grid(request_, ranks, 4, {"V1": (8, 8)})


@pytest.mark.mpi
def test_a_rank_that_cannot_even_print_its_error_still_ends_the_job():
    program = """
from petapy.parallel.joining import join_world

def unable_to_print(error):
    raise BrokenPipeError

world = join_world()
with world.failing_together(unable_to_print):
    world.broadcast(1 / world.rank)
"""
    command = [MPIEXEC, "-n", "2", sys.executable, "-c", program]
    assert subprocess.run(command, env=ENVIRONMENT, capture_output=True, timeout=60).returncode != 0
