"""A model whose every frame says which run wrote it, and when."""

import numpy as np

from petapy import open_run
from tests.support.running import petapy, sets, write_model

# In each step, Sum grows by Gain's scale.
COUNTING = """
column: {nx: 2, ny: 2, stopTime: 6, outputPath: out}
layers:
  One: {type: ConstantLayer, InitVType: ConstantV, valueV: 1, writeStep: -1}
  Sum: {type: LeakyIntegrator, phase: 1, InitVType: ZeroV}
connections:
  Gain: {type: RescaleConn, pre: One, post: Sum, channelCode: 0, scale: 1}
probes:
  Norm: {type: L1NormProbe, targetLayer: Sum, probeOutputFile: probes/norm.txt}
"""
RUN = ["run", "model.yaml", "--backend", "numpy"]


def counting_model(folder, more=""):
    return write_model(folder, COUNTING + more).parent


def count(folder, *words, **settings):
    """Run the model, and give the exit status. Settings without a group are the column's."""
    named = {name if "__" in name else f"column__{name}": value for name, value in settings.items()}
    return petapy(folder, *RUN, *words, *sets(**named))


def numbered(place="out/saved", interval=2):
    return {"checkpointWrite": True, "checkpointWriteDir": place, "checkpointWriteStepInterval": interval}


def sums(folder):
    """The value of each frame."""
    return np.asarray(open_run(folder)["Sum"].values)[:, 0, 0, 0].tolist()


def saved_times(folder):
    return [checkpoint.time for checkpoint in open_run(folder).checkpoints]


def shelves(folder):
    """The earlier runs in a folder, the oldest first."""
    return sorted((folder / "earlier").glob("*"))
