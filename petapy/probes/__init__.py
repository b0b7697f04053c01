"""Probes. A keyword is a class in any module of this package."""
