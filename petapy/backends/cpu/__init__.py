"""The tuned CPU back end: compiled loops and equations, run by native threads."""
