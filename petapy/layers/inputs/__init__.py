"""Layers that show data, and the layers that describe what those show."""
