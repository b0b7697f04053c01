# The Vogels-Abbott network: 4,000 randomly wired neurons, of a type from a plugin, that fire irregularly.
#
# Times are in ms. Weights are in units of the leak conductance, 10 nS. Expect 15 to 20 Hz.

plugins: [coba_neuron.py]

vars:
  duration: 1000
  probability: 0.02
  excitation: 0.4   # 4 nS
  inhibition: 5.1   # 51 nS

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
  E:                # 3,200 excitatory neurons
    type: COBA
    InitVType: UniformRandomV
    minV: -60
    maxV: -50
    sparseLayer: true

  I:                # 800 inhibitory neurons
    type: COBA
    nxScale: 0.5
    nyScale: 0.5
    InitVType: UniformRandomV
    minV: -60
    maxV: -50
    sparseLayer: true

connections:
  EToE: {type: SparseConn, channelCode: 0, probability: "${probability}", weight: "${excitation}", delay: 0.1}
  EToI: {type: SparseConn, channelCode: 0, probability: "${probability}", weight: "${excitation}", delay: 0.1}
  IToE: {type: SparseConn, channelCode: 1, probability: "${probability}", weight: "${inhibition}", delay: 0.1}
  IToI: {type: SparseConn, channelCode: 1, probability: "${probability}", weight: "${inhibition}", delay: 0.1}
