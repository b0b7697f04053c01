# The cortical microcircuit: eight populations under 1 mm² of cortex, with 300 million synapses at full scale.
#
# It is the model of Potjans and Diesmann (2014), Cerebral Cortex 24, 785-806, with the figures of NEST's example.
# Units are ms, mV, pA and pF. At full scale the layers fire at about 0.9, 3.0, 4.4, 5.9, 7.6, 8.6, 1.1 and 7.8 Hz.
#
# A smaller scale has fewer neurons, each with fewer inputs. Stronger weights then keep the variance of a neuron's
# input, and a steady current makes up for its mean.

vars:
  scale: 0.1                              # 1 is the whole circuit, which needs 3 GiB
  duration: 1000
  w: "${87.808 / sqrt(scale)}"            # at full scale, an excitatory spike raises V by 0.15 mV
  lost: "${1 - sqrt(scale)}"              # the share of the mean input that scaling takes away

column:
  nx: 1
  ny: 1
  dt: 0.1
  stopTime: "${duration}"
  progressInterval: 1000
  randomSeed: 1
  outputPath: output/microcircuit
  errorOnNotANumber: true

# Each neuron has its own Poisson drive, from some thousand outside neurons that fire at 8 Hz.
layers:
  L23E: &cell
    type: CurrentLIF
    tau: 10
    capacitance: 250
    Vrest: -65
    Vreset: -65
    Vth: -50
    refractoryPeriod: 2
    tauE: 0.5
    poissonWeight: "${w}"
    nf: "${round(20683 * scale)}"
    poissonRate: "${8 * round(1600 * scale)}"
    current: "${42.46 * lost}"
    valueV: {normal: [-68.28, 5.36]}
  L23I:
    <<: *cell
    nf: "${round(5834 * scale)}"
    poissonRate: "${8 * round(1500 * scale)}"
    current: "${164.34 * lost}"
    valueV: {normal: [-63.16, 4.57]}
  L4E:
    <<: *cell
    nf: "${round(21915 * scale)}"
    poissonRate: "${8 * round(2100 * scale)}"
    current: "${165.21 * lost}"
    valueV: {normal: [-63.33, 4.74]}
  L4I:
    <<: *cell
    nf: "${round(5479 * scale)}"
    poissonRate: "${8 * round(1900 * scale)}"
    current: "${168.17 * lost}"
    valueV: {normal: [-63.45, 4.94]}
  L5E:
    <<: *cell
    nf: "${round(4850 * scale)}"
    poissonRate: "${8 * round(2000 * scale)}"
    current: "${183.42 * lost}"
    valueV: {normal: [-63.11, 4.94]}
  L5I:
    <<: *cell
    nf: "${round(1065 * scale)}"
    poissonRate: "${8 * round(1900 * scale)}"
    current: "${221.83 * lost}"
    valueV: {normal: [-61.66, 4.55]}
  L6E:
    <<: *cell
    nf: "${round(14395 * scale)}"
    poissonRate: "${8 * round(2900 * scale)}"
    current: "${64.12 * lost}"
    valueV: {normal: [-66.72, 5.46]}
  L6I:
    <<: *cell
    nf: "${round(2948 * scale)}"
    poissonRate: "${8 * round(2100 * scale)}"
    current: "${224.80 * lost}"
    valueV: {normal: [-61.43, 4.48]}

# With N pairs of neurons, each joined with the probability p, a projection has ln(1 - p) / ln(1 - 1/N) synapses.
connections:
  L23EToL23E: &excitatory
    type: SparseConn
    channelCode: 0
    weight: {normal: ["${w}", "${0.1 * w}"]}
    delay: {normal: [1.5, 0.75], min: 0.05, redraw: true}
    numSynapses: "${round(45499806 * scale**2)}"
  L23EToL23I: {<<: *excitatory, numSynapses: "${round(17443694 * scale**2)}"}
  L23EToL4E:  {<<: *excitatory, numSynapses: "${round(3503670 * scale**2)}"}
  L23EToL4I:  {<<: *excitatory, numSynapses: "${round(8114254 * scale**2)}"}
  L23EToL5E:  {<<: *excitatory, numSynapses: "${round(10613575 * scale**2)}"}
  L23EToL5I:  {<<: *excitatory, numSynapses: "${round(1241436 * scale**2)}"}
  L23EToL6E:  {<<: *excitatory, numSynapses: "${round(4681225 * scale**2)}"}
  L23EToL6I:  {<<: *excitatory, numSynapses: "${round(2260836 * scale**2)}"}

  L23IToL23E: &inhibitory
    type: SparseConn
    channelCode: 0
    weight: {normal: ["${-4 * w}", "${0.4 * w}"]}
    delay: {normal: [0.75, 0.375], min: 0.05, redraw: true}
    numSynapses: "${round(22323577 * scale**2)}"
  L23IToL23I: {<<: *inhibitory, numSynapses: "${round(5018763 * scale**2)}"}
  L23IToL4E:  {<<: *inhibitory, numSynapses: "${round(756562 * scale**2)}"}
  L23IToL4I:  {<<: *inhibitory, numSynapses: "${round(92832 * scale**2)}"}
  L23IToL5E:  {<<: *inhibitory, numSynapses: "${round(1817058 * scale**2)}"}
  L23IToL5I:  {<<: *inhibitory, numSynapses: "${round(169424 * scale**2)}"}
  L23IToL6E:  {<<: *inhibitory, numSynapses: "${round(556108 * scale**2)}"}
  L23IToL6I:  {<<: *inhibitory, numSynapses: "${round(17207 * scale**2)}"}

  L4EToL23E:
    <<: *excitatory
    weight: {normal: ["${2 * w}", "${0.2 * w}"]}
    numSynapses: "${round(20253647 * scale**2)}"
  L4EToL23I:  {<<: *excitatory, numSynapses: "${round(4105338 * scale**2)}"}
  L4EToL4E:   {<<: *excitatory, numSynapses: "${round(24482849 * scale**2)}"}
  L4EToL4I:   {<<: *excitatory, numSynapses: "${round(9933538 * scale**2)}"}
  L4EToL5E:   {<<: *excitatory, numSynapses: "${round(5507804 * scale**2)}"}
  L4EToL5I:   {<<: *excitatory, numSynapses: "${round(607667 * scale**2)}"}
  L4EToL6E:   {<<: *excitatory, numSynapses: "${round(6727570 * scale**2)}"}
  L4EToL6I:   {<<: *excitatory, numSynapses: "${round(220033 * scale**2)}"}

  L4IToL23E:  {<<: *inhibitory, numSynapses: "${round(9670918 * scale**2)}"}
  L4IToL23I:  {<<: *inhibitory, numSynapses: "${round(1690074 * scale**2)}"}
  L4IToL4E:   {<<: *inhibitory, numSynapses: "${round(17413576 * scale**2)}"}
  L4IToL4I:   {<<: *inhibitory, numSynapses: "${round(5223272 * scale**2)}"}
  L4IToL5E:   {<<: *inhibitory, numSynapses: "${round(151900 * scale**2)}"}
  L4IToL5I:   {<<: *inhibitory, numSynapses: "${round(12851 * scale**2)}"}
  L4IToL6E:   {<<: *inhibitory, numSynapses: "${round(1320234 * scale**2)}"}
  L4IToL6I:   {<<: *inhibitory, numSynapses: "${round(8078 * scale**2)}"}

  L5EToL23E:  {<<: *excitatory, numSynapses: "${round(3293578 * scale**2)}"}
  L5EToL23I:  {<<: *excitatory, numSynapses: "${round(2221213 * scale**2)}"}
  L5EToL4E:   {<<: *excitatory, numSynapses: "${round(714524 * scale**2)}"}
  L5EToL4I:   {<<: *excitatory, numSynapses: "${round(87836 * scale**2)}"}
  L5EToL5E:   {<<: *excitatory, numSynapses: "${round(2040738 * scale**2)}"}
  L5EToL5I:   {<<: *excitatory, numSynapses: "${round(319602 * scale**2)}"}
  L5EToL6E:   {<<: *excitatory, numSynapses: "${round(4112225 * scale**2)}"}
  L5EToL6I:   {<<: *excitatory, numSynapses: "${round(401638 * scale**2)}"}

  L5IToL4E:   {<<: *inhibitory, numSynapses: "${round(7003 * scale**2)}"}
  L5IToL5E:   {<<: *inhibitory, numSynapses: "${round(2407889 * scale**2)}"}
  L5IToL5I:   {<<: *inhibitory, numSynapses: "${round(430444 * scale**2)}"}
  L5IToL6E:   {<<: *inhibitory, numSynapses: "${round(305029 * scale**2)}"}
  L5IToL6I:   {<<: *inhibitory, numSynapses: "${round(25218 * scale**2)}"}

  L6EToL23E:  {<<: *excitatory, numSynapses: "${round(2271404 * scale**2)}"}
  L6EToL23I:  {<<: *excitatory, numSynapses: "${round(353461 * scale**2)}"}
  L6EToL4E:   {<<: *excitatory, numSynapses: "${round(14624432 * scale**2)}"}
  L6EToL4I:   {<<: *excitatory, numSynapses: "${round(8810905 * scale**2)}"}
  L6EToL5E:   {<<: *excitatory, numSynapses: "${round(1438969 * scale**2)}"}
  L6EToL5I:   {<<: *excitatory, numSynapses: "${round(132414 * scale**2)}"}
  L6EToL6E:   {<<: *excitatory, numSynapses: "${round(8372649 * scale**2)}"}
  L6EToL6I:   {<<: *excitatory, numSynapses: "${round(2888426 * scale**2)}"}

  L6IToL6E:   {<<: *inhibitory, numSynapses: "${round(10827677 * scale**2)}"}
  L6IToL6I:   {<<: *inhibitory, numSynapses: "${round(1354320 * scale**2)}"}
