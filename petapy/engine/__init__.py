"""The column: building a model, planning its steps, running them, and checkpoints."""
