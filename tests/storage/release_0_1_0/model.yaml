# The folders beside this file were written by petapy 0.1.0, on the numpy back end. They must never be written again.
# `pvp` and `hdf5` were stopped at t = 5. `whole` has the PVP files of the same run to t = 10.
column: {nx: 4, ny: 4, stopTime: 10, randomSeed: 7}
layers:
  Input: {type: ImageLayer, nf: 1, inputPath: frames, displayPeriod: 1, autoResizeFlag: true, writeStep: -1}
  Code: {type: ANNLayer, nf: 2, phase: 1, InitVType: UniformRandomV}
connections:
  Fixed: {type: HyPerConn, pre: Input, post: Code, channelCode: 0, nxp: 3, nyp: 3, weightInitType: UniformRandomWeight,
          normalizeMethod: none, plasticityFlag: false, writeStep: -1}
  Listed: {type: SparseConn, pre: Input, post: Code, channelCode: 0, probability: 0.3, weight: 0.5}
  Learn: {type: HyPerConn, pre: Input, post: Code, channelCode: 1, nxp: 1, nyp: 1, weightInitType: UniformRandomWeight,
          normalizeMethod: none, weightUpdatePeriod: 1, dWMax: 0.01}
probes:
  Norm: {type: L2NormProbe, targetLayer: Code, probeOutputFile: norm.txt}
