"""Weights: their geometry, their storage, their files, and how they start and are normalised."""
