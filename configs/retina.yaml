# A photograph drives a spiking Retina, which drives a sheet of excitatory and inhibitory LIF neurons.
#
# Bright regions fire fastest, and the inhibition that they recruit sharpens their edges. Times are in ms.

vars:
  duration: 1000

column:
  nx: 128
  ny: 128
  dt: 0.5
  stopTime: "${duration}"
  progressInterval: 100
  randomSeed: 1
  outputPath: output/retina
  errorOnNotANumber: true

layers:
  Photograph:       # brightness from 0 to 1
    type: ImageLayer
    inputPath: data/photos128/000.png
    displayPeriod: 0
    writeStep: "${duration}"

  Retina:
    type: Retina
    phase: 1
    foregroundRate: 150
    backgroundRate: 2
    mirrorBCflag: true
    sparseLayer: true

  E:
    type: LIF
    phase: 2
    InitVType: UniformRandomV
    minV: -70
    maxV: -55
    noiseAmpE: 0.3
    mirrorBCflag: true
    sparseLayer: true

  I:
    type: LIF
    nxScale: 0.5
    nyScale: 0.5
    phase: 2
    InitVType: UniformRandomV
    minV: -70
    maxV: -55
    noiseAmpE: 0.3
    mirrorBCflag: true
    sparseLayer: true

connections:        # `strength` is the sum of the weights that leave one neuron
  PhotographToRetina: {type: IdentConn, channelCode: 0}

  RetinaToE:
    type: HyPerConn
    channelCode: 0
    nxp: 3
    nyp: 3
    weightInitType: UniformWeight
    weightInit: 1
    normalizeMethod: normalizeSum
    strength: 20
    plasticityFlag: false
    writeStep: -1

  EToI:
    type: HyPerConn
    channelCode: 0
    nxp: 5
    nyp: 5
    delay: 1
    weightInitType: UniformWeight
    weightInit: 1
    normalizeMethod: normalizeSum
    strength: 5
    plasticityFlag: false
    writeStep: -1

  IToE:
    type: HyPerConn
    channelCode: 1
    nxp: 14
    nyp: 14
    delay: 1
    weightInitType: UniformWeight
    weightInit: 1
    normalizeMethod: normalizeSum
    strength: 40
    plasticityFlag: false
    writeStep: -1
