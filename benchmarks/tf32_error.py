"""How far TF32 and float32 on the GPU back end are from the CPU, after one display period of lca_small.

python benchmarks/tf32_error.py cuda|cuda-emulated
"""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from petapy.backends.choice import BackendChoice
from petapy.gpu_check.model_checks import started_simulation
from petapy.gpu_check.samples import relative_error
from petapy.io.pvp import read_pvp

MODEL = Path(__file__).resolve().parent / "models" / "lca_small.params"
STEPS, BATCH = 400, 2


def results(choice: BackendChoice) -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        settings = {"column.outputPath": folder, "column.lastCheckpointDir": "", "column.nbatch": str(BATCH)}
        with closing(started_simulation(MODEL, choice, settings)) as column:
            column.step(STEPS)
        found = {name: np.array(read_pvp(Path(folder, f"{name}.pvp")).values) for name in ("V1", "Recon")}
        last_lines = [path.read_text().splitlines()[-1] for path in sorted(Path(folder).glob("Energy*.txt"))]
        return found | {"energy": np.array([float(line.split(",")[-1]) for line in last_lines])}


if __name__ == "__main__":
    expected = results(BackendChoice("cpu"))
    for precision in ("float32", "tf32"):
        found = results(BackendChoice(sys.argv[1], precision=precision))
        print(precision, *(f"{name} {relative_error(found[name], expected[name]):.0e}" for name in expected))
