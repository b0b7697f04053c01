"""Plans for the delivery and gradient loops: costs, block sizes and tables of offsets, from shapes alone.

Costs are rough cycles for one batch element on one core. Nothing here imports Numba.
"""
