"""Writes the LLVM IR of equations and of the entries to loops, and turns it into machine code."""
