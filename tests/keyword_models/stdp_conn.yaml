# Spike-timing-dependent plasticity of patches, shared and not, onto smaller, equal and larger layers.
column: {nx: 8, ny: 8, nbatch: 2, dt: 1, stopTime: 24, randomSeed: 1234567890}
layers:
  Source: {type: Retina, nf: 2, backgroundRate: 200, refractoryPeriod: 0, absRefractoryPeriod: 0, mirrorBCflag: true}
  Small: {type: LIF, nxScale: 0.5, nyScale: 0.5, nf: 2, phase: 1, sparseLayer: true, noiseAmpE: 1}
  Large: {type: LIF, phase: 1, sparseLayer: true, noiseAmpE: 6}
connections:
  SourceToSmall: {type: STDPConn, channelCode: 0, nxp: 3, nyp: 2, sharedWeights: false, numAxonalArbors: 2,
       delay: [0, 2], weightInitType: UniformRandomWeight, wMaxInit: 0.4, aPlus: 0.05, aMinus: 0.06, maxWeight: 0.5,
       writeStep: 6}
  SmallToLarge: {type: STDPConn, channelCode: 0, nxp: 4, nyp: 6, sharedWeights: false,
       weightInitType: UniformRandomWeight, aPlus: 0.05, aMinus: 0.06, normalizeMethod: normalizeSum, strength: 10,
       writeStep: 6}
  SourceToLarge: {type: STDPConn, channelCode: 0, nxp: 3, nyp: 5, delay: 1, weightInitType: UniformRandomWeight,
       wMaxInit: 0.4, aPlus: 0.001, aMinus: 0.001, maxWeight: 0.5, writeStep: 6}
