# Release 0.1.0 ran this, and left the checkpoint of t = 12, and in whole/ the weights of t = 24. Never write them again.
column: {nx: 2, ny: 2, nbatch: 2, dt: 1, stopTime: 24, randomSeed: 1234567890, lastCheckpointDir: ""}
layers:
  Pre: &poisson {type: Retina, nf: 2, backgroundRate: 300, refractoryPeriod: 0, absRefractoryPeriod: 0, writeStep: -1}
  Post: *poisson
connections:
  Drawn: {type: SparseConn, pre: Pre, post: Post, probability: 0.6, weight: 1, delay: [5, 1, 2],
       <<: &rule {channelCode: -1, plasticityFlag: true, aPlus: 0.01, aMinus: 0.006, tauPlus: 8}}
  Filed: {type: SparseConn, pre: Pre, post: Post, synapseFile: weights.npz, delayFile: delays.npz, <<: *rule}
  Patches: {type: STDPConn, pre: Post, post: Pre, sharedWeights: false, weightInitType: UniformWeight, weightInit: 1,
       delay: 1, writeStep: -1, <<: *rule}
