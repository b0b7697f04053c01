# Every way back from pooling, with windows that overlap, reach across ranks or cover the whole image.
column: {nx: 16, ny: 8, nbatch: 2, stopTime: 5, randomSeed: 1234567890, outputPath: output}
layers:
  Source: {type: ConstantLayer, nf: 3, InitVType: UniformRandomV, minV: -1}
  Fine: {type: HyPerLayer, nf: 3, phase: 1}
  Maxima: {type: HyPerLayer, nxScale: 0.5, nyScale: 0.5, nf: 3, phase: 2}
  Index: {type: PoolingIndexLayer, nxScale: 0.5, nyScale: 0.5, nf: 3, phase: 2}
  Means: {type: HyPerLayer, nxScale: 0.25, nyScale: 0.5, nf: 3, phase: 2, mirrorBCflag: true}
  Peaks: {type: HyPerLayer, broadcastFlag: true, nf: 3, phase: 2}
  PeakIndex: {type: PoolingIndexLayer, broadcastFlag: true, nf: 3, phase: 2}
  Back: {type: HyPerLayer, nf: 3, phase: 3}
  Spread: {type: HyPerLayer, nf: 3, phase: 3}
connections:
  SourceToFine: {type: IdentConn, channelCode: 0}
  Indexed: {type: PoolingConn, pre: Fine, post: Maxima, channelCode: 0, pvpatchAccumulateType: maxpooling, nxp: 2, nyp: 3,
      needPostIndexLayer: true, postIndexLayerName: Index}
  Plain: {type: PoolingConn, pre: Fine, post: Maxima, channelCode: -1, pvpatchAccumulateType: maxpooling, nxp: 4, nyp: 2}
  FineToMeans: {type: PoolingConn, channelCode: 0, pvpatchAccumulateType: avgpooling, nxp: 2, nyp: 3}
  FineToPeaks: {type: PoolingConn, channelCode: 0, pvpatchAccumulateType: maxpooling, needPostIndexLayer: true,
      postIndexLayerName: PeakIndex}
  # It reads the index layer as the step before left it.
  MaximaToFine: {type: TransposePoolingConn, originalConnName: Indexed, pre: Maxima, post: Fine, channelCode: 1}
  MaximaToBack: {type: TransposePoolingConn, originalConnName: Plain, pre: Maxima, post: Back, channelCode: 0}
  MeansToBack: {type: TransposePoolingConn, originalConnName: FineToMeans, pre: Means, post: Back, channelCode: 0}
  PeaksToBack: {type: TransposePoolingConn, originalConnName: FineToPeaks, pre: Peaks, post: Back, channelCode: 1}
  MeansToSpread: {type: AverageUnpoolingConn, channelCode: 0, nxp: 7, nyp: 5, delay: 1}
  PeaksToSpread: {type: AverageUnpoolingConn, channelCode: 1}
