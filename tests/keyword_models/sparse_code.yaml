# Codes with and without a mask, and a dictionary at a stride of 3 that learns and replaces features.
# The tolerance is tight, since back ends and splits take different ways to the minimiser.
column: {nx: 12, ny: 12, nbatch: 2, stopTime: 6, randomSeed: 1234567890, outputPath: output}
layers:
  Source: {type: ConstantLayer, nf: 2, InitVType: UniformRandomV, minV: -1}
  Chance: {type: ConstantLayer, InitVType: UniformRandomV, minV: -0.3}
  Known: {type: ANNLayer, VThresh: 0, phase: 1}
  Code: {type: SparseCodeLayer, nxScale: 0.3333333, nyScale: 0.5, nf: 5, phase: 2, inputLayerName: Source,
      maskLayerName: Known, dictionaryName: Features, VThresh: 0.8, positive: false, tol: 1.0e-5}
  Residual: {type: ResidualLayer, nf: 2, phase: 3, originalLayerName: Code}
  Copy: {type: ReconstructionLayer, nf: 2, phase: 3, originalLayerName: Code}
connections:
  ChanceToKnown: {type: IdentConn, channelCode: 0}
  Features: {type: DictionaryConn, pre: Code, post: Residual, nxp: 5, nyp: 4, replaceAfter: 2}
probes:
  Cost: {type: L1NormLCAProbe, targetLayer: Code, probeOutputFile: Cost.txt}
