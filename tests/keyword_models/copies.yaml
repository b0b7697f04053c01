# Copies of learning, transposed and rescaled weights, before and after their originals.
column: {nx: 8, ny: 4, nbatch: 2, stopTime: 6, randomSeed: 1234567890, outputPath: output}
layers:
  Fine: {type: GaussianNoiseLayer, nf: 2, InitVType: ZeroV}
  Coarse: {type: GaussianNoiseLayer, nxScale: 0.5, nyScale: 0.5, nf: 4, InitVType: ZeroV}
  Down: {type: HyPerLayer, nxScale: 0.5, nyScale: 0.5, nf: 4, phase: 1}
  Up: {type: HyPerLayer, nf: 2, phase: 1}
  Whole: {type: GaussianNoiseLayer, broadcastFlag: true, nf: 3, InitVType: ZeroV}
connections:
  Second: {type: CopyConn, pre: Fine, post: Down, channelCode: 0, originalConnName: First, normalizeMethod: none}
  First: {type: CopyConn, pre: Fine, post: Down, channelCode: 0, originalConnName: Head, normalizeMethod: normalizeMax}
  Head: {type: HyPerConn, pre: Fine, post: Coarse, channelCode: -1, nxp: 3, nyp: 3, weightInitType: Gauss2DWeight,
         rMax: 3, normalizeMethod: normalizeL2, dWMax: 0.1, weightUpdatePeriod: 3}
  Member: {type: HyPerConn, pre: Fine, post: Coarse, channelCode: -1, nxp: 2, nyp: 2, weightInitType: CoCircWeight,
           normalizeMethod: normalizeGroup, normalizeGroupName: Head, plasticityFlag: false}
  Late: {type: CopyConn, pre: Fine, post: Down, channelCode: 0, originalConnName: Member, normalizeMethod: none}
  Own: {type: HyPerConn, pre: Fine, post: Coarse, channelCode: -1, nxp: 3, nyp: 2, sharedWeights: false,
        numAxonalArbors: 3, weightInitType: SpreadOverArborsWeight, numOrientationsPre: 3, numOrientationsPost: 1,
        normalizeMethod: none, dWMax: 0.1, weightUpdatePeriod: 2, weightL1Decay: 0.01, weightL2Decay: 0.1}
  Back: {type: FeedbackConn, channelCode: -1, originalConnName: Own, writeStep: -1}
  BackCopy: {type: CopyConn, pre: Coarse, post: Up, channelCode: 0, originalConnName: Back,
             normalizeMethod: normalizeL2}
  Again: {type: FeedbackConn, channelCode: -1, originalConnName: Back}
  AgainCopy: {type: CopyConn, pre: Fine, post: Down, channelCode: 0, originalConnName: Again, normalizeMethod: none}
  Gather: {type: HyPerConn, pre: Fine, post: Whole, channelCode: -1, sharedWeights: false,
           weightInitType: UniformRandomWeight, normalizeMethod: none, dWMax: 0.1, weightUpdatePeriod: 2}
  Scatter: {type: FeedbackConn, channelCode: -1, originalConnName: Gather}
  ScatterCopy: {type: CopyConn, pre: Whole, post: Up, channelCode: 0, originalConnName: Scatter,
                normalizeMethod: normalizeL2}
