# Learn a sparse convolutional dictionary from photographs, starting from random weights.
#
# Each batch of images is shown for one period, in which V1 settles on a sparse code. In the period's
# last step the dictionary moves so as to explain what the code left over.

vars:
  period: 150       # steps per batch of images
  updates: 400      # batches, and so dictionary updates
  threshold: 0.45   # higher gives a sparser code
  features: 96

column:
  nx: 32
  ny: 32
  nbatch: 16
  stopTime: "${period * updates}"
  randomSeed: 1
  outputPath: output/lca
  errorOnNotANumber: true
  savePictures: true

layers:
  Input:
    type: ImageLayer
    nf: 3
    phase: 0
    inputPath: data/photos32
    displayPeriod: "${period}"
    batchMethod: random
    autoResizeFlag: true
    normalizeLuminanceFlag: true
    writeStep: "${period * 10}"
    initialWriteTime: "${period}"

  Error:            # the input less the reconstruction
    type: HyPerLayer
    nf: 3
    phase: 1
    InitVType: ZeroV
    writeStep: -1

  V1:               # the sparse code
    type: HyPerLCALayer
    nxScale: 0.5
    nyScale: 0.5
    nf: "${features}"
    phase: 2
    InitVType: ZeroV
    VThresh: "${threshold}"
    AShift: "${threshold}"
    AMin: 0
    timeConstantTau: 100
    adaptiveTimeScaleProbe: TimeScale
    sparseLayer: true
    writeStep: "${period * 10}"
    initialWriteTime: "${period}"

  Recon:
    type: HyPerLayer
    nf: 3
    phase: 3
    InitVType: ZeroV
    writeStep: "${period * 10}"
    initialWriteTime: "${period}"

connections:
  InputToError: {type: IdentConn, pre: Input, post: Error, channelCode: 0}
  ReconToError: {type: IdentConn, pre: Recon, post: Error, channelCode: 1}

  Dictionary:       # delivers nothing itself: it learns, and the next two use its weights
    type: MomentumConn
    pre: V1
    post: Error
    channelCode: -1
    nxp: 8
    nyp: 8
    weightInitType: UniformRandomWeight
    wMinInit: -1
    wMaxInit: 1
    normalizeMethod: normalizeL2
    triggerLayerName: Input
    triggerOffset: 1
    dWMax: 1
    momentumMethod: viscosity
    timeConstantTau: 2
    writeStep: "${period * 10}"

  ErrorToV1: {type: TransposeConn, originalConnName: Dictionary, pre: Error, post: V1, channelCode: 0, writeStep: -1}
  V1ToRecon: {type: CloneConn, originalConnName: Dictionary, pre: V1, post: Recon, channelCode: 0}

probes:
  Energy: {type: ColumnEnergyProbe, probeOutputFile: Energy.txt}
  ErrorCost: {type: L2NormProbe, targetLayer: Error, energyProbe: Energy, coefficient: 0.5, exponent: 2, textOutputFlag: false}
  SparsityCost: {type: L1NormLCAProbe, targetLayer: V1, energyProbe: Energy, textOutputFlag: false}

  TimeScale:        # lengthens each image's step while its energy keeps falling
    type: AdaptiveTimeScaleProbe
    targetName: Energy
    triggerLayerName: Input
    baseMin: 0.5
    baseMax: 0.6
    tauFactor: 0.1
    growthFactor: 0.05
    textOutputFlag: false
