# Release 0.1.0 ran this to t = 20, into whole/, and left the checkpoints of t = 10. Never write them again.
column: {nx: 4, ny: 2, dt: 1, stopTime: 20, randomSeed: 1234567890, lastCheckpointDir: ""}
layers:
  Pre: {type: Retina, nf: 3, backgroundRate: 300, refractoryPeriod: 0, absRefractoryPeriod: 0, writeStep: -1}
  Post: {type: HyPerLayer, nf: 2, phase: 1, InitVType: ZeroV}
connections:
  PreToPost: {type: SparseConn, channelCode: 0, probability: 0.3, weight: 1, weightSpread: 0.5, delay: [0, 2, 5]}
  PostToPost: {type: SparseConn, channelCode: 1, probability: 0.2, weight: 0.1, delay: [3, 1], selfConnections: false, seed: 7}
  Filed: {type: SparseConn, pre: Pre, post: Post, channelCode: 0, synapseFile: weights.npz, delay: [1, 4]}
