# The shipped synapse types, with several delays. One reward is for each post neuron, and one for all.
column: {nx: 8, ny: 4, nbatch: 2, dt: 1, stopTime: 24, randomSeed: 1234567890}
layers:
  Source: {type: Retina, nf: 2, backgroundRate: 200, refractoryPeriod: 0, absRefractoryPeriod: 0}
  Cells: {type: LIF, nxScale: 0.5, nyScale: 0.5, nf: 3, phase: 1, sparseLayer: true, noiseAmpE: 1}
  Praise: {type: Retina, nxScale: 0.5, nyScale: 0.5, nf: 3, backgroundRate: 200, refractoryPeriod: 0, absRefractoryPeriod: 0}
  Treat: {type: Retina, broadcastFlag: true, nf: 1, backgroundRate: 300, refractoryPeriod: 0, absRefractoryPeriod: 0}
connections:
  SourceToCells: {type: DepressingConn, channelCode: 0, probability: 0.3, weight: 0.8, delay: [0, 3], tauRecovery: 10}
  CellsToCells: {type: FacilitatingConn, channelCode: 1, probability: 0.3, weight: 0.4, weightSpread: 0.2, delay: [1, 2],
       tauRecovery: 5, tauFacilitation: 10}
  Praised: {type: RewardSTDPConn, pre: Source, post: Cells, channelCode: 0, numSynapses: 300, weight: 0.3, delay: [1, 4],
       aPlus: 0.05, aMinus: 0.06, tauEligibility: 15, maxWeight: 0.6, rewardLayerName: Praise}
  Treated: {type: RewardSTDPConn, pre: Cells, post: Cells, channelCode: 0, probability: 0.3, weight: 0.2,
       aPlus: 0.05, aMinus: 0.06, reward: -0.1, rewardLayerName: Treat}
