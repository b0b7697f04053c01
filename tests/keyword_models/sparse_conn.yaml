# Listed synapses with several delays. Two connections learn, and one leads through a broadcast layer.
column: {nx: 8, ny: 4, nbatch: 2, dt: 1, stopTime: 24, randomSeed: 1234567890}
layers:
  Source: {type: Retina, nf: 2, backgroundRate: 200, refractoryPeriod: 0, absRefractoryPeriod: 0, mirrorBCflag: true}
  Cells: {type: LIF, nxScale: 0.5, nyScale: 0.5, nf: 3, phase: 1, sparseLayer: true, noiseAmpE: 1}
  Sum: {type: HyPerLayer, broadcastFlag: true, nf: 3, phase: 2, InitVType: ZeroV}
connections:
  SourceToCells: {type: SparseConn, channelCode: 0, probability: 0.3, weight: 0.8, weightSpread: 0.39, delay: [0, 3],
       plasticityFlag: true, aPlus: 0.05, aMinus: 0.06, maxWeight: 1.2}
  CellsToCells: {type: SparseConn, channelCode: 1, probability: 0.2, weight: 0.1, delay: 1, selfConnections: false}
  CellsToSum: {type: SparseConn, channelCode: 0, probability: 0.5, weight: 0.25, seed: 7}
  SumToCells: {type: SparseConn, channelCode: 0, probability: 0.5, weight: 0.1, plasticityFlag: true,
       aPlus: 0.001, aMinus: 0.002}
