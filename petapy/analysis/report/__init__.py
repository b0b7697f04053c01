"""One HTML page about a run. It holds its pictures, and needs no script and no network."""

from petapy.analysis.report.page import report_page, sweep_page

__all__ = ["report_page", "sweep_page"]
