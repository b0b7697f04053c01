"""Run under MPI: a model with every form, which a program steers. Each rank saves its part."""

import sys

import numpy as np

import petapy
from tests.parameters.cells import SIZE, cells


def steered(folder, nbatch, mpi):
    model = cells(
        nbatch=nbatch,
        tau={"lognormal": [1, 0.3]},
        current={"ramp": {0: 0, 4: 2}},
        gain=np.linspace(1, 2, 48).reshape(SIZE),
        valueV={"uniform": [0, 1]},
    )
    model.add(petapy.ANNLayer, "Out", nf=2, phase=1, VThresh={"file": f"{folder}/thresholds.npy"}, AMin=0)
    model.add(petapy.RescaleConn, "Copy", pre="N", post="Out", channelCode=0, scale={"steps": {0: 1, 2: 3}})
    learning = {"plasticityFlag": False, "sharedWeights": False, "weightInitType": "UniformWeight"}
    model.add(petapy.STDPConn, "NToOut", channelCode=1, nxp=3, nyp=3, aPlus=1e-4, aMinus=2e-5, **learning)
    with petapy.load(model, backend="numpy", mpi=mpi) as column:
        column.step(3)
        column.set({"N.gain": column["N"].gain[::-1], "Out.AMin": -1, "NToOut.plasticityFlag": True})
        column.step(3)
        column.checkpoint(f"{folder}/saved{mpi}")
    with petapy.load(model, backend="numpy", mpi=mpi, restart=f"{folder}/saved{mpi}") as column:
        column.step(3)
        column.checkpoint(f"{folder}/end{mpi}")


if __name__ == "__main__":
    steered(sys.argv[1], int(sys.argv[2]), mpi=True)
