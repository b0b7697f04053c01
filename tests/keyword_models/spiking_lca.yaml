# Spikes that code a fixed pattern.
column: {nx: 8, ny: 8, nbatch: 2, stopTime: 24, randomSeed: 1234567890}
layers:
  Input: {type: ConstantLayer, valueV: {normal: [0, 2]}}
  Error: {type: HyPerLayer, phase: 1, InitVType: ZeroV}
  Code: {type: SpikingLCALayer, phase: 2, nxScale: 0.5, nyScale: 0.5, nf: 3, VThresh: 0.1, timeConstantTau: 4}
connections:
  InputToError: {type: IdentConn, channelCode: 0}
  CodeToError: {type: HyPerConn, channelCode: 1, nxp: 4, nyp: 4, weightInitType: UniformRandomWeight, wMinInit: -1,
       normalizeMethod: normalizeL2, plasticityFlag: false}
  ErrorToCode: {type: TransposeConn, originalConnName: CodeToError, channelCode: 0}
