"""Build a model from classes, feed it arrays, watch it learn, and save it as YAML.

With a Hebbian rule and weights of fixed length, one neuron finds the principal component of its input.
"""

import numpy as np

import petapy

model = petapy.Model(nx=1, ny=1, nbatch=32, stopTime=200, randomSeed=1234567890)
points = model.add(petapy.ArrayLayer, "Points", nf=2, displayPeriod=1)
neuron = model.add(petapy.HyPerLayer, "Neuron", phase=1)
model.add(
    petapy.HyPerConn,
    "Direction",
    pre=neuron,
    post=points,
    channelCode=-1,  # it only learns, and its transpose drives the neuron
    weightInitType="UniformRandomWeight",
    weightUpdatePeriod=1,
    dWMax=0.005,
    normalizeMethod="normalizeL2",
)
model.add(petapy.TransposeConn, "Drive", pre=points, post=neuron, channelCode=0, originalConnName="Direction")
model.save("principal_component.yaml")


def batches():
    """Points of a cloud whose long axis is at 30 degrees."""
    random, angle = np.random.default_rng(0), np.radians(30)
    while True:
        yield random.normal(0, 2, (32, 1)) * [np.cos(angle), np.sin(angle)] + random.normal(0, 0.5, (32, 2))


def show_direction(column):
    x, y = column["Direction"].weights.data.ravel()
    print(f"t = {column.time:3.0f}: the weights point at {np.degrees(np.arctan2(y, x)):.0f} degrees")


with petapy.load(model, feed={points: batches()}) as column:
    column.every(40, show_direction)
    column.run()
