# Given spikes, two of them in one step, and probes of the cells that they drive.
column: {nx: 4, ny: 2, nbatch: 2, dt: 0.5, stopTime: 12, randomSeed: 1234567890}
layers:
  Given: {type: SpikeLayer, nf: 2, mirrorBCflag: true, times: [9, 0, 3.2, 3.4, 5.5, 6, 6.5, 11],
       neurons: [15, 0, 7, 7, 9, 2, 12, 4]}
  Cells: {type: CurrentLIF, nf: 2, phase: 1, valueV: {uniform: [-65, -55]}}
connections:
  GivenToCells: {type: HyPerConn, channelCode: 0, nxp: 3, nyp: 3, delay: 1, weightInitType: UniformWeight,
       weightInit: 500, normalizeMethod: none, plasticityFlag: false, writeStep: -1}
probes:
  Voltage: {type: StateProbe, targetLayer: Cells, neurons: [14, 1, 6], every: 5}
  Input: {type: StateProbe, targetLayer: Given, variable: activity, neurons: [7]}
