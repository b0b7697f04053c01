"""Layers whose activity is 1 in a step with a spike and 0 otherwise. Times are in ms, rates in Hz."""
