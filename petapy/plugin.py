"""All that a plugin file needs. Each class that it derives from these bases becomes a keyword of the model."""

from petapy.connections.rules.spike_rule import Decaying
from petapy.connections.synapse import Synapse
from petapy.core.draws import normal, poisson
from petapy.core.functions import exprel
from petapy.core.quantities import exp
from petapy.core.random import uniform
from petapy.core.schema import REQUIRED, Choice, Flag, Integer, Real
from petapy.layers.ann import ANNLayer
from petapy.layers.spiking.lif import LIF
from petapy.layers.spiking.neuron import Neuron

__all__ = [
    "LIF",
    "REQUIRED",
    "ANNLayer",
    "Choice",
    "Decaying",
    "Flag",
    "Integer",
    "Neuron",
    "Real",
    "Synapse",
    "exp",
    "exprel",
    "normal",
    "poisson",
    "uniform",
]
