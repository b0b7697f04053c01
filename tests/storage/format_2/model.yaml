# Release 0.2.0 ran this to t = 20, into whole/, and left the checkpoint of t = 10. Never write them again.
column: {nx: 4, ny: 2, dt: 0.5, stopTime: 20, randomSeed: 1, checkpointWrite: true, checkpointWriteDir: saved,
         checkpointWriteStepInterval: 20, suppressNonplasticCheckpoints: true}
layers:
  Cells: {type: CurrentLIF, nf: 3, poissonRate: 9000, poissonWeight: 150, writeStep: -1}
  Sum: {type: HyPerLayer, nf: 2, phase: 1, InitVType: ZeroV}
connections:
  Total: {type: SparseConn, pre: Cells, post: Sum, channelCode: 0, numSynapses: 90, weight: {normal: [1, 0.3]},
          delay: {normal: [1.5, 1], min: 0, max: 3, redraw: true}}
  Near: {type: SparseConn, pre: Cells, post: Sum, channelCode: 1, probability: 0.8, falloff: gaussian, radius: 1, weight: 0.3}
  Tiring: {type: DepressingConn, pre: Cells, post: Sum, channelCode: 0, inDegree: 4, weight: 1, delay: [0, 2], tauRecovery: 10}
  Learning: {type: RewardSTDPConn, pre: Cells, post: Sum, channelCode: 0, outDegree: 3, weight: 0.3, delay: 1,
             aPlus: 0.005, aMinus: 0.006, tauEligibility: 15, maxWeight: 0.6, reward: 0.1}
