# Each standard cell, with each kind of synapse and Poisson drives of small and large means.
column: {nx: 8, ny: 4, nbatch: 2, dt: 0.1, stopTime: 2.4, randomSeed: 1234567890}
layers:
  Instant: {type: CurrentLIF, synapseType: instant, poissonRate: 20000, poissonWeight: 1.5, refractoryPeriod: 0.2}
  Current: {type: CurrentLIF, nf: 3, valueV: -52, poissonRate: 2000, poissonWeight: 900, tauE: 0.5, tauI: 1}
  Conductance: {type: ConductanceLIF, poissonRate: 400000, poissonWeight: 0.5}
  Adapting: {type: AdEx, valueV: -44, poissonRate: 9000, poissonWeight: 10, refractoryPeriod: 0.3}
  Quadratic: {type: Izhikevich, poissonRate: 50000, current: 10}
  Axon: {type: HodgkinHuxley, poissonRate: 30000, poissonWeight: 5}
connections:
  InstantToCurrent: {type: HyPerConn, channelCode: 1, nxp: 3, nyp: 3, weightInitType: UniformWeight, weightInit: 100,
       plasticityFlag: false, normalizeMethod: none}
  InstantToConductance: {type: IdentConn, channelCode: 1}
  InstantToAdapting: {type: IdentConn, channelCode: 0}
  QuadraticToAxon: {type: IdentConn, channelCode: 1, delay: 0.2}
  QuadraticToInstant: {type: IdentConn, channelCode: 1}
