"""Reading and showing what a run wrote. Nothing here runs a model or its plugins."""

from petapy.analysis.run import Run, open_run

__all__ = ["Run", "open_run"]
