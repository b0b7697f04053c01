"""Layers. A keyword is a class in any module of this package: its parameters, its state and its equation."""
