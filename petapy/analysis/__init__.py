"""Reading and showing what a run wrote. Nothing here runs a model or its plugins."""

from petapy.analysis.run import Run
from petapy.analysis.sweeps import SweepRuns, open_run

__all__ = ["Run", "SweepRuns", "open_run"]
