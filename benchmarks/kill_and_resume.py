"""Kill a learning run with SIGKILL again and again, resume it each time, and compare it with an undisturbed one.

Half of the kills wait until a checkpoint is being written. Exits with 1 unless all the bytes agree.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
STEPS_PER_CHECKPOINT = 7


def command(options):
    settings = {
        "vars.period": 10,
        "vars.updates": 4 * options.kills + 10,
        "vars.features": 8,
        "column.nbatch": 2,
        "column.savePictures": "false",
        "column.outputPath": "output",
        "column.checkpointWrite": "true",
        "column.checkpointWriteDir": "output/checkpoints",
        "column.checkpointWriteStepInterval": STEPS_PER_CHECKPOINT,
    }
    words = [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]
    model = ROOT / "configs" / "lca.yaml"
    return [
        sys.executable,
        "-m",
        "petapy",
        "run",
        model,
        "--resume",
        "--backend",
        options.backend,
        "-t",
        "1",
        *words,
    ]


def start(options, folder):
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    return subprocess.Popen(command(options), cwd=folder, env=environment, stdout=subprocess.PIPE)


def kill_once(options, folder, chance):
    """Whether the kill left a checkpoint half written. None if the run ended first."""
    draft = folder / "output/checkpoints/.checkpoints.writing/draft"
    began = time.time()

    def is_writing():
        """An earlier kill may have left a draft too."""
        try:
            return draft.stat().st_mtime > began
        except FileNotFoundError:
            return False

    with start(options, folder) as run:
        if chance.random() < 0.1:
            time.sleep(chance.uniform(0, 0.5))  # during start-up
        else:
            run.stdout.readline()
            time.sleep(chance.uniform(0, 0.03))
            waits_for_checkpoint = chance.random() < 0.5
            while waits_for_checkpoint and not is_writing() and run.poll() is None:
                time.sleep(0.0002)
        if run.poll():
            sys.exit("a resumed run failed")
        if run.poll() == 0:
            return None
        run.kill()
    return is_writing()


def finish(options, folder):
    with start(options, folder) as run:
        run.communicate()
    if run.returncode:
        sys.exit("a run failed")
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "timers.txt")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--backend", default="cpu")
    options = parser.parse_args()
    chance = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as calm, tempfile.TemporaryDirectory() as troubled:
        wanted = finish(options, Path(calm))
        kills = [kill_once(options, Path(troubled), chance) for _ in range(options.kills)]
        got = finish(options, Path(troubled))
    wrong = sorted(name for name in wanted.keys() | got.keys() if wanted.get(name) != got.get(name))
    print(f"{len(kills) - kills.count(None)} kills, {kills.count(True)} inside a checkpoint")
    print(f"{len(wanted)} files, {len(wrong)} differ", *wrong[:10])
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
