# Code photographs with spikes, whose rates converge to the sparse code of a learned dictionary.
#
# Each spike of V1 takes its feature away from Error, and so inhibits the neurons that would explain the same pixels.

vars:
  period: 1000      # steps for each photograph
  threshold: 0.45   # higher gives a sparser code
  window: 100       # the time constant with which Rates averages the spikes

column: {nx: 32, ny: 32, stopTime: "${period * 3}", randomSeed: 1, outputPath: output/spiking_lca}

layers:
  Input: {type: ImageLayer, nf: 3, inputPath: data/photos32, displayPeriod: "${period}", batchMethod: random,
          autoResizeFlag: true, normalizeLuminanceFlag: true, writeStep: "${period}"}
  Error: {type: HyPerLayer, phase: 1, nf: 3, InitVType: ZeroV, writeStep: -1}
  V1: {type: SpikingLCALayer, phase: 2, nxScale: 0.5, nyScale: 0.5, nf: 48, VThresh: "${threshold}", timeConstantTau: 25}
  Rates: {type: LeakyIntegrator, phase: 3, nxScale: 0.5, nyScale: 0.5, nf: 48, InitVType: ZeroV,
          integrationTime: "${window}", writeStep: "${period}"}
  Recon: {type: HyPerLayer, phase: 4, nf: 3, InitVType: ZeroV, writeStep: "${period}"}

connections:
  InputToError: {type: IdentConn, channelCode: 0}
  V1ToError: {type: HyPerConn, channelCode: 1, nxp: 8, nyp: 8, weightInitType: FileWeight,
              initWeightsFile: data/features48.pvp, plasticityFlag: false, normalizeMethod: none, writeStep: -1}
  ErrorToV1: {type: TransposeConn, originalConnName: V1ToError, channelCode: 0, writeStep: -1}
  V1ToRates: {type: RescaleConn, channelCode: 0, scale: "${1 / (window + 0.5)}"}
  RatesToRecon: {type: CloneConn, originalConnName: V1ToError, channelCode: 0}
