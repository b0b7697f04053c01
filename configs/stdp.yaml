# Spike-timing-dependent plasticity: 1,000 Poisson inputs compete for one neuron, and split into strong and weak.
#
# Depression slightly outweighs potentiation, so only inputs that help to cause spikes keep their weight.
# Times are in ms.

vars:
  duration: 500000
  rate: 10          # of each input, in Hz
  strongest: 0.012  # the upper bound of the weights

column:
  nx: 1
  ny: 1
  dt: 1
  stopTime: "${duration}"
  progressInterval: 10000
  randomSeed: 1
  outputPath: output/stdp
  errorOnNotANumber: true

layers:
  Inputs:
    type: Retina
    nf: 1000
    backgroundRate: "${rate}"
    refractoryPeriod: 0
    absRefractoryPeriod: 0
    sparseLayer: true
    writeStep: -1

  Cell:
    type: LIF
    phase: 1
    tau: 10
    tauE: 5
    VthRest: -54
    deltaVth: 0
    deltaGIB: 0
    sparseLayer: true

connections:
  InputsToCell:
    type: STDPConn
    sharedWeights: false
    channelCode: 0
    weightInitType: UniformRandomWeight
    wMinInit: 0
    wMaxInit: "${strongest}"
    maxWeight: "${strongest}"
    aPlus: "${strongest * 0.007}"
    aMinus: "${strongest * 0.007 * 1.09}"
    tauPlus: 20
    tauMinus: 20
    writeStep: "${duration / 20}"
