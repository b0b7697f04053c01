# ImageCollationLayer, shuffled and shrunk, with a period that is not a whole number.
column: {nx: 4, ny: 4, nbatch: 2, dt: 0.5, stopTime: 5, randomSeed: 1234567890, outputPath: output}
layers:
  Pairs: {type: ImageCollationLayer, nf: 2, inputPath: frames, displayPeriod: 1.5, batchMethod: random}
  Small: {type: ImageCollationLayer, nf: 2, nxScale: 0.5, nyScale: 0.5, inputPath: frames, displayPeriod: 0.5, autoResizeFlag: true}
