# Learn a sparse convolutional dictionary from photographs, in seconds.
#
# In each step, V1 solves for the sparse codes of a new batch of images, and the dictionary turns
# so as to explain what those codes left over.

vars:
  updates: 400      # batches, and so dictionary updates
  threshold: 0.45   # higher gives a sparser code
  features: 96

column: {nx: 32, ny: 32, nbatch: 8, stopTime: "${updates}", randomSeed: 3, outputPath: output/dictionary, savePictures: true}

layers:
  Input: {type: ImageLayer, nf: 3, inputPath: data/photos32, displayPeriod: 1, batchMethod: random,
          autoResizeFlag: true, normalizeLuminanceFlag: true, writeStep: 20}
  V1:               # the sparse code. A rough one, with a loose tol, is enough to learn from
    {type: SparseCodeLayer, phase: 1, nxScale: 0.5, nyScale: 0.5, nf: "${features}", inputLayerName: Input,
     dictionaryName: Dictionary, VThresh: "${threshold}", tol: 0.5, writeStep: 20}
  Error: {type: ResidualLayer, phase: 2, nf: 3, originalLayerName: V1, writeStep: -1}
  Recon: {type: ReconstructionLayer, phase: 2, nf: 3, originalLayerName: V1, writeStep: 20}

connections:
  Dictionary: {type: DictionaryConn, pre: V1, post: Error, nxp: 8, nyp: 8, writeStep: 20}

probes:
  Energy: {type: ColumnEnergyProbe, probeOutputFile: Energy.txt}
  ErrorCost: {type: L2NormProbe, targetLayer: Error, energyProbe: Energy, coefficient: 0.5, exponent: 2, textOutputFlag: false}
  SparsityCost: {type: L1NormLCAProbe, targetLayer: V1, energyProbe: Energy, textOutputFlag: false}
