"""All that a run writes. `RunFolder` owns it, and nothing else moves, cuts or deletes a run's files."""
