# The Vogels-Abbott network: 4,000 randomly wired neurons that fire irregularly.
#
# Units are ms, mV, pA, pF and nS. Expect 15 to 20 Hz.

vars:
  duration: 1000
  probability: 0.02
  excitation: 4     # nS
  inhibition: 51    # nS

column:
  nx: 80
  ny: 40
  dt: 0.1
  stopTime: "${duration}"
  progressInterval: 1000
  randomSeed: 1
  outputPath: output/coba
  errorOnNotANumber: true

layers:
  E: &cell          # 3,200 excitatory neurons
    type: ConductanceLIF
    tau: 20
    capacitance: 200
    Vrest: -60
    Vth: -50
    refractoryPeriod: 5
    tauE: 5
    tauI: 10
    current: 200
    valueV: {uniform: [-60, -50]}

  I:                # 800 inhibitory neurons
    <<: *cell
    nxScale: 0.5
    nyScale: 0.5

connections:
  EToE: {type: SparseConn, channelCode: 0, probability: "${probability}", weight: "${excitation}", delay: 0.1}
  EToI: {type: SparseConn, channelCode: 0, probability: "${probability}", weight: "${excitation}", delay: 0.1}
  IToE: {type: SparseConn, channelCode: 1, probability: "${probability}", weight: "${inhibition}", delay: 0.1}
  IToI: {type: SparseConn, channelCode: 1, probability: "${probability}", weight: "${inhibition}", delay: 0.1}
