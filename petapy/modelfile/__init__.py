"""Model files: their readers and writers, and the declaration of parameters."""
