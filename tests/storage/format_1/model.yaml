
vars: {period: 6}
column: {nx: 8, ny: 8, nbatch: 4, stopTime: 24, randomSeed: 1234567890, outputPath: output}
layers:
  Input: {type: PvpLayer, nf: 2, inputPath: frames.pvp, displayPeriod: "${period}", batchMethod: random, writeStep: -1}
  Error: {type: HyPerLayer, nf: 2, phase: 1, InitVType: ZeroV, writeStep: -1}
  V1: {type: HyPerLCALayer, nxScale: 0.5, nyScale: 0.5, nf: 8, phase: 2, InitVType: UniformRandomV, VThresh: 0.1,
       AShift: 0.1, AMin: 0, timeConstantTau: 10, adaptiveTimeScaleProbe: TimeScale, sparseLayer: true, writeStep: 2}
  Recon: {type: HyPerLayer, nf: 2, phase: 3, InitVType: ZeroV, writeStep: "${period}"}
connections:
  InputToError: {type: IdentConn, channelCode: 0}
  ReconToError: {type: IdentConn, channelCode: 1}
  Dictionary: {type: MomentumConn, pre: V1, post: Error, channelCode: -1, nxp: 4, nyp: 4, wMinInit: -1,
       weightInitType: UniformRandomWeight, normalizeMethod: normalizeL2, triggerLayerName: Input, triggerOffset: 1,
       dWMax: 0.5, dWMaxDecayInterval: 1, dWMaxDecayFactor: 0.1, momentumMethod: viscosity, timeConstantTau: 2,
       writeStep: "${period}"}
  ErrorToV1: {type: TransposeConn, originalConnName: Dictionary, channelCode: 0, writeStep: -1}
  V1ToRecon: {type: CloneConn, originalConnName: Dictionary, channelCode: 0}
probes:
  Energy: {type: ColumnEnergyProbe, probeOutputFile: Energy.txt}
  ErrorCost: {type: L2NormProbe, targetLayer: Error, energyProbe: Energy, coefficient: 0.5, exponent: 2,
       textOutputFlag: false}
  Sparsity: {type: L1NormLCAProbe, targetLayer: V1, energyProbe: Energy, textOutputFlag: false}
  TimeScale: {type: AdaptiveTimeScaleProbe, targetName: Energy, triggerLayerName: Input, baseMin: 0.3, baseMax: 0.5,
       tauFactor: 0.1, growthFactor: 0.1, probeOutputFile: TimeScale.txt}
