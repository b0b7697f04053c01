# Noise, and layers that reach across ranks. Most have margins, and some skip steps.
column: {nx: 8, ny: 4, nbatch: 4, stopTime: 6, randomSeed: 1234567890, outputPath: output}
layers:
  Noise: {type: GaussianNoiseLayer, nf: 2, InitVType: ZeroV, mu: 0.5, sigma: 2, mirrorBCflag: true}
  Everywhere: {type: GaussianNoiseLayer, broadcastFlag: true, nf: 3, InitVType: ZeroV}
  Thinned: {type: DropoutLayer, nf: 2, phase: 1, probability: 60, mirrorBCflag: true}
  Background: {type: BackgroundLayer, nf: 3, phase: 1, originalLayerName: Thinned}
  Range: {type: RescaleLayer, nf: 2, phase: 1, originalLayerName: Noise, rescaleMethod: maxmin}
  Standard: {type: RescaleLayer, nf: 2, originalLayerName: Thinned, rescaleMethod: meanstd}
  Odds: {type: RescaleLayer, nf: 2, originalLayerName: Noise, rescaleMethod: softmax, mirrorBCflag: true}
  Spread: {type: RescaleLayer, broadcastFlag: true, nf: 3, originalLayerName: Everywhere, rescaleMethod: l2}
  Winner: {type: HyPerLayer, phase: 1}
  Bins: {type: BinningLayer, nf: 4, phase: 1, originalLayerName: Winner, binMin: -2, binMax: 3, binSigma: 1, delay: 2}
  Turned: {type: RotateLayer, nf: 2, phase: 1, InitVType: UniformRandomV, angleMin: 0, angleMax: 90,
           angleUnits: degrees, writeAnglesFile: angles.txt}
  Stretched: {type: ScaleXLayer, nf: 2, phase: 1, scaleFactorMin: 0.5, scaleFactorMax: 2, mirrorBCflag: true,
              writeScaleFactorsFile: factors.txt}
  Sums: {type: HyPerLayer, phase: 1, InitVType: UniformRandomV}
connections:
  NoiseToThinned: {type: IdentConn, channelCode: 0}
  NoiseToTurned: {type: IdentConn, channelCode: 0}
  NoiseToStretched: {type: IdentConn, channelCode: 0}
  NoiseToWinner: {type: WTAConn, channelCode: 0, delay: 1}
  TurnedToSums: &patches {type: HyPerConn, channelCode: 0, nxp: 5, nyp: 3, delay: 1, plasticityFlag: false,
                          weightInitType: UniformRandomWeight, normalizeMethod: none, writeStep: -1}
  StretchedToSums: *patches
  NoiseToSums: *patches
  ThinnedToSums: *patches
  OddsToSums: *patches
  BackgroundToSums: *patches
  BinsToSums: *patches
