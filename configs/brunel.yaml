# Brunel's network: 12,500 neurons with 16 million synapses, in a balance of excitation and inhibition.
#
# It is model A of Brunel (2000), Journal of Computational Neuroscience 8, 183-208. Units are ms and mV.
# With g 5 and eta 2 the neurons fire irregularly at about 37 Hz. With g 3 they fire regularly and together,
# and with g 6 and eta 4 the whole population oscillates fast.

vars:
  duration: 1000
  g: 5            # the strength of an inhibitory synapse, over that of an excitatory one
  eta: 2          # the outside drive, over the drive that would just reach the threshold
  J: 0.1          # the step in V from an excitatory spike
  delay: 1.5

column:
  nx: 1
  ny: 1
  dt: 0.1
  stopTime: "${duration}"
  progressInterval: 1000
  randomSeed: 1
  outputPath: output/brunel
  errorOnNotANumber: true

layers:
  E: &cell
    type: CurrentLIF
    nf: 10000
    synapseType: instant
    tau: 20
    Vrest: 0
    Vreset: 10
    Vth: 20
    refractoryPeriod: 2
    poissonRate: "${eta * 1000 / J}"   # in Hz: Vth / (J * tau) is 1 / J in each ms
    poissonWeight: "${J}"

  I: {<<: *cell, nf: 2500}

connections:
  EToE: &excitatory {type: SparseConn, channelCode: 0, inDegree: 1000, weight: "${J}", delay: "${delay}"}
  EToI: *excitatory
  IToE: &inhibitory {type: SparseConn, channelCode: 0, inDegree: 250, weight: "${-g * J}", delay: "${delay}"}
  IToI: *inhibitory
