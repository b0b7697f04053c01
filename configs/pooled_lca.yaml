# Learn two levels of sparse code, joined by max pooling and feedback, and redraw photographs from the top one.
#
# V1 explains the image, and V2 explains V1's maxima. V2's account is unpooled to the places of the maxima,
# and V1 is pulled towards that, so it settles on a code that survives pooling. TopRecon is the image drawn
# from that account alone. Compare it with Input, and with Recon, which is drawn from V1.

vars:
  period: 200         # steps per batch of images
  updates: 150        # batches, and so dictionary updates
  threshold1: 0.4     # higher gives a sparser code
  threshold2: 0.15
  features1: 32
  features2: 64
  feedback: 5         # how hard V1 is pulled towards V2's account

column:
  nx: 32
  ny: 32
  nbatch: 8
  stopTime: "${period * updates}"
  randomSeed: 1
  outputPath: output/pooled_lca
  errorOnNotANumber: true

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
    initialWriteTime: "${period * 10}"

  Error: {type: HyPerLayer, nf: 3, phase: 1, InitVType: ZeroV, writeStep: -1}

  V1:
    type: HyPerLCALayer
    nxScale: 0.5
    nyScale: 0.5
    nf: "${features1}"
    phase: 2
    InitVType: ZeroV
    VThresh: "${threshold1}"
    AShift: "${threshold1}"
    AMin: 0
    timeConstantTau: 30
    channelIndices: [1, 2]
    channelCoefficients: ["${-feedback}", "${feedback}"]
    sparseLayer: true
    writeStep: "${period * 10}"
    initialWriteTime: "${period * 10}"

  Recon: {type: HyPerLayer, nf: 3, phase: 3, InitVType: ZeroV, writeStep: "${period * 10}", initialWriteTime: "${period * 10}"}

  # V1's maxima less V2's account of them, and where the maxima were
  PoolError: {type: HyPerLayer, nxScale: 0.25, nyScale: 0.25, nf: "${features1}", phase: 3, InitVType: ZeroV, writeStep: -1}
  Places: {type: PoolingIndexLayer, nxScale: 0.25, nyScale: 0.25, nf: "${features1}", phase: 3, InitVType: ZeroV, writeStep: -1}

  V2:
    type: HyPerLCALayer
    nxScale: 0.25
    nyScale: 0.25
    nf: "${features2}"
    phase: 4
    InitVType: ZeroV
    VThresh: "${threshold2}"
    AMin: 0
    timeConstantTau: 12
    sparseLayer: true
    writeStep: "${period * 10}"
    initialWriteTime: "${period * 10}"

  PoolRecon: {type: HyPerLayer, nxScale: 0.25, nyScale: 0.25, nf: "${features1}", phase: 5, InitVType: ZeroV, writeStep: -1}

  V1FromTop: {type: HyPerLayer, nxScale: 0.5, nyScale: 0.5, nf: "${features1}", phase: 6, InitVType: ZeroV, writeStep: -1}

  # It only shows the result, so it updates once an image has settled.
  TopRecon: {type: HyPerLayer, nf: 3, phase: 7, InitVType: ZeroV, triggerLayerName: Input, triggerOffset: 1,
             writeStep: "${period * 10}", initialWriteTime: "${period * 10}"}

connections:
  # The first level
  InputToError: {type: IdentConn, pre: Input, post: Error, channelCode: 0}
  ReconToError: {type: IdentConn, pre: Recon, post: Error, channelCode: 1}
  Dictionary1:
    type: MomentumConn
    pre: V1
    post: Error
    channelCode: -1
    nxp: 6
    nyp: 6
    weightInitType: UniformRandomWeight
    wMinInit: -1
    normalizeMethod: normalizeL2
    triggerLayerName: Input
    triggerOffset: 1
    dWMax: 3
    momentumMethod: viscosity
    timeConstantTau: 2
    writeStep: "${period * 10}"
  ErrorToV1: {type: TransposeConn, originalConnName: Dictionary1, pre: Error, post: V1, channelCode: 0, writeStep: -1}
  V1ToRecon: {type: CloneConn, originalConnName: Dictionary1, pre: V1, post: Recon, channelCode: 0}

  # Up, by pooling
  Pool: {type: PoolingConn, pre: V1, post: PoolError, channelCode: 0, pvpatchAccumulateType: maxpooling,
         needPostIndexLayer: true, postIndexLayerName: Places}

  # The second level
  PoolReconToPoolError: {type: IdentConn, pre: PoolRecon, post: PoolError, channelCode: 1}
  Dictionary2:
    type: MomentumConn
    pre: V2
    post: PoolError
    channelCode: -1
    nxp: 3
    nyp: 3
    weightInitType: UniformRandomWeight
    sparseFraction: 0.99
    minNNZ: 1
    normalizeMethod: normalizeL2
    triggerLayerName: Input
    triggerOffset: 1
    dWMax: 1
    momentumMethod: viscosity
    timeConstantTau: 2
    writeStep: "${period * 10}"
  PoolErrorToV2: {type: TransposeConn, originalConnName: Dictionary2, pre: PoolError, post: V2, channelCode: 0, writeStep: -1}
  V2ToPoolRecon: {type: CloneConn, originalConnName: Dictionary2, pre: V2, post: PoolRecon, channelCode: 0}

  # Down, by unpooling: as feedback, and on to an image
  Unpool: {type: TransposePoolingConn, originalConnName: Pool, pre: PoolRecon, post: V1FromTop, channelCode: 0}
  Feedback: {type: IdentConn, pre: V1FromTop, post: V1, channelCode: 2}
  Leak: {type: IdentConn, pre: V1, post: V1, channelCode: 1}
  Draw: {type: CloneConn, originalConnName: Dictionary1, pre: V1FromTop, post: TopRecon, channelCode: 0}

probes:
  ImageError: {type: L2NormProbe, targetLayer: Error, exponent: 2, probeOutputFile: ImageError.txt,
               triggerLayerName: Input, triggerOffset: 1}
