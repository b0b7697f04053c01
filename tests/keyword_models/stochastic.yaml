# Both perspectives, through every kind of weights, from activity that changes and is often zero.
column: {nx: 8, ny: 4, nbatch: 4, dt: 0.5, stopTime: 2, randomSeed: 1234567890, outputPath: output}
layers:
  Steady: {type: ConstantLayer, nf: 2, InitVType: UniformRandomV, maxV: 2}
  Fine: {type: DropoutLayer, nf: 2, InitVType: ZeroV, probability: 50, mirrorBCflag: true}
  Coarse: {type: GaussianNoiseLayer, nxScale: 0.5, nyScale: 0.5, nf: 3, InitVType: ZeroV, mu: 1}
  Whole: {type: ConstantLayer, broadcastFlag: true, nf: 2, InitVType: UniformRandomV, maxV: 2}
  Down: {type: HyPerLayer, nxScale: 0.5, nyScale: 0.5, nf: 3, phase: 1}
  Up: {type: HyPerLayer, nf: 2, phase: 1}
  Total: {type: HyPerLayer, broadcastFlag: true, nf: 2, phase: 1}
connections:
  SteadyToFine: {type: IdentConn, channelCode: 0}
  Shared: {type: HyPerConn, pre: Fine, post: Down, channelCode: 0, pvpatchAccumulateType: stochastic,
           nxp: 3, nyp: 2, numAxonalArbors: 2, delay: [0, 0.5], weightInitType: UniformRandomWeight,
           normalizeMethod: none, plasticityFlag: false}
  Own: {type: HyPerConn, pre: Fine, post: Down, channelCode: 1, pvpatchAccumulateType: stochastic,
        updateGSynFromPostPerspective: true, nxp: 2, nyp: 3, sharedWeights: false,
        weightInitType: UniformRandomWeight, normalizeMethod: none, plasticityFlag: false}
  OwnClone: {type: CloneConn, pre: Steady, post: Down, channelCode: 0, originalConnName: Own,
             pvpatchAccumulateType: stochastic}
  SharedBack: {type: TransposeConn, pre: Coarse, post: Up, channelCode: 0, originalConnName: Shared,
               pvpatchAccumulateType: stochastic, updateGSynFromPostPerspective: true}
  OwnBack: {type: TransposeConn, pre: Coarse, post: Up, channelCode: 0, originalConnName: Own,
            pvpatchAccumulateType: stochastic}
  Gather: {type: HyPerConn, pre: Fine, post: Total, channelCode: 0, pvpatchAccumulateType: stochastic,
           sharedWeights: false, weightInitType: UniformRandomWeight, normalizeMethod: none, plasticityFlag: false}
  GatherClone: {type: CloneConn, pre: Fine, post: Total, channelCode: 0, originalConnName: Gather,
                pvpatchAccumulateType: stochastic, updateGSynFromPostPerspective: true}
  Scatter: {type: TransposeConn, pre: Whole, post: Up, channelCode: 0, originalConnName: Gather,
            pvpatchAccumulateType: stochastic, writeStep: -1}
