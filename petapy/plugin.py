"""All that a plugin file needs. Each class that it derives from these bases becomes a keyword of the model."""

from petapy.layers.ann import ANNLayer
from petapy.layers.spiking.lif import LIF
from petapy.layers.spiking.neuron import Neuron
from petapy.model.random import uniform
from petapy.params.schema import REQUIRED, Choice, Flag, Integer, Real

__all__ = ["LIF", "REQUIRED", "ANNLayer", "Choice", "Flag", "Integer", "Neuron", "Real", "uniform"]
