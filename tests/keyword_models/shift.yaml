# ShiftConn with learning, strides, arbors and non-shared weights, and all that can follow it.
column: {nx: 12, ny: 8, nbatch: 2, stopTime: 4, randomSeed: 1234567890, outputPath: output}
layers:
  Source: {type: ConstantLayer, nf: 11, InitVType: UniformRandomV, minV: -1, mirrorBCflag: true}
  Same: {type: HyPerLayer, nf: 3, phase: 1}
  Other: {type: HyPerLayer, nf: 3, phase: 1}
  Half: {type: HyPerLayer, nxScale: 0.5, nyScale: 0.5, nf: 4, phase: 2}
  Back: {type: HyPerLayer, nf: 3, phase: 3}
  Recon: {type: HyPerLayer, nf: 11, phase: 4}
connections:
  SourceToSame: {type: ShiftConn, channelCode: 0, weightInitType: UniformRandomWeight, normalizeMethod: normalizeL2,
      weightUpdatePeriod: 1, dWMax: 0.1}
  Clone: {type: PlasticCloneConn, originalConnName: SourceToSame, pre: Source, post: Other, channelCode: 0}
  SourceToOther: {type: ShiftConn, channelCode: 1, window: 5, sharedWeights: false, normalizeMethod: none,
      weightInitType: UniformRandomWeight, weightUpdatePeriod: 2, dWMax: 0.01}
  SameToHalf: {type: ShiftConn, channelCode: 0, window: 7, shiftX: [3, -3, 0], shiftY: [-1, 3, -3], numAxonalArbors: 2,
      delay: [0, 1], weightInitType: UniformRandomWeight, normalizeMethod: none, weightUpdatePeriod: 1, dWMax: 0.01}
  HalfToBack: {type: TransposeConn, originalConnName: SameToHalf, pre: Half, post: Back, channelCode: 0}
  Copy: {type: CopyConn, originalConnName: HalfToBack, pre: Half, post: Back, channelCode: 1, normalizeMethod: normalizeL2}
  BackToRecon: {type: TransposeConn, originalConnName: SourceToSame, pre: Back, post: Recon, channelCode: 0}
  OtherToRecon: {type: TransposeConn, originalConnName: SourceToOther, pre: Other, post: Recon, channelCode: 0}
